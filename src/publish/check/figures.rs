//! A figure is in order if some bundle produced exactly its bytes, under whatever name. So is a table that a run wrote.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use globset::GlobSet;

use super::candidates::Candidates;
use super::macros::is_computed;
use super::paper::{Figure, Paper};
use super::{Place, Problem, Report};
use crate::error::{Context, Result};
use crate::model::{Bundle, Digest, path};
use crate::store::{Found, Link};

/// Of the store's bundles that made one figure, the newest that are looked at.
const LEADS: u32 = 50;

/// A figure that was found.
struct File<'a> {
    at: &'a Place,
    path: &'a Path,
    digest: Digest,
    /// It is LaTeX, and the author's own unless a run wrote such a file.
    is_input: bool,
}

/// What the bundles that were looked at produced.
#[derive(Default)]
struct Products {
    digests: HashSet<Digest>,
    /// By a file's name: the first bundle that wrote such a file.
    writers: HashMap<Vec<u8>, String>,
}

/// `current` are the bundles that the paper's numbers are from.
pub fn check(
    paper: &Paper,
    candidates: &Candidates,
    current: &[Found],
    ignored: &GlobSet,
    report: &mut Report,
) -> Result<()> {
    let files = files(paper, ignored, report)?;
    let products = products(&files, candidates, current, report)?;
    for File { at, path, digest, is_input } in files {
        let writer = products.writers.get(path.file_name().unwrap_or_default().as_bytes());
        report.figures += usize::from(is_input && writer.is_some());
        let detail = match writer {
            _ if products.digests.contains(&digest) => continue,
            None if is_input => continue,
            Some(writer) => format!("{} differs from the file of that name which {writer} produced", path.display()),
            None => format!("no bundle produced {}", path.display()),
        };
        report.find(at.clone(), Problem::Figure, detail);
    }
    Ok(())
}

/// Counts the figures, and reports those without a file.
fn files<'a>(paper: &'a Paper, ignored: &GlobSet, report: &mut Report) -> Result<Vec<File<'a>>> {
    let mut files = Vec::new();
    let figures = paper.figures.iter().map(|figure| (figure, false));
    for (Figure { at, name, path }, is_input) in figures.chain(paper.inputs.iter().map(|input| (input, true))) {
        let own_path = path.as_deref().map(|path| path.strip_prefix(&paper.folder).unwrap_or(path));
        let names = [Some(Path::new(name)), own_path, own_path.and_then(Path::file_name).map(Path::new)];
        if names.into_iter().flatten().any(|name| ignored.is_match(name)) {
            report.exempt += usize::from(!is_input);
            continue;
        }
        report.figures += usize::from(!is_input);
        match path {
            Some(path) => {
                let digest = std::fs::read(path).map(Digest::of);
                files.push(File {
                    at,
                    path,
                    is_input,
                    digest: digest.with_context(|| format!("cannot read {}", path.display()))?,
                });
            }
            None if is_computed(name) => {
                report.find(at.clone(), Problem::Figure, format!("only TeX can tell which figure {name} is"))
            }
            None => report.find(at.clone(), Problem::MissingFile, format!("there is no figure {name}")),
        }
    }
    Ok(files)
}

/// Of the store's bundles, only those that may have made one of the `files` are loaded.
fn products(files: &[File], candidates: &Candidates, current: &[Found], report: &mut Report) -> Result<Products> {
    let mut products = Products::default();
    current.iter().for_each(|found| products.add(found));
    // An earlier recording does not vouch for a figure beside the numbers of a later one.
    let is_superseded = |Found { bundle, .. }: &Found| {
        current.iter().any(|later| {
            later.bundle.name == bundle.name && later.bundle.created > bundle.created && redraws(&later.bundle, bundle)
        })
    };
    candidates.named.iter().for_each(|found| products.add(found));
    candidates.beside.iter().filter(|found| !is_superseded(found)).for_each(|found| products.add(found));
    let staging = &candidates.workspace.staging;
    for id in staging.complete_links()? {
        report.note(format!("the bundle {} is damaged, and was not searched for figures", id.short()));
    }
    for &File { path: file, digest, .. } in files {
        // The last of these only names the bundle that wrote another figure there.
        let place = file.canonicalize()?;
        for link in [Link::Made(digest), Link::Copied(digest), Link::Replayed(digest), Link::Wrote(path::of(&place))] {
            for id in staging.linked(link, i64::MIN..=i64::MAX, LEADS)? {
                if products.digests.contains(&digest) {
                    break;
                }
                match staging.kept(id) {
                    Ok(found) => found.iter().filter(|it| !is_superseded(it)).for_each(|it| products.add(it)),
                    Err(error) => report.note(error.to_string()),
                }
            }
        }
    }
    Ok(products)
}

fn written(bundle: &Bundle) -> impl Iterator<Item = (&[u8], Digest)> {
    let files = bundle.runs.iter().flat_map(|run| &run.outputs);
    files.filter_map(|(file, entry)| Some((&**path::name(file), entry.content()?.digest)))
}

/// Whether it writes every file that the earlier one did. Unrelated recordings often share their program's name.
fn redraws(later: &Bundle, earlier: &Bundle) -> bool {
    let names: HashSet<_> = written(later).map(|(name, _)| name).collect();
    written(earlier).next().is_some() && written(earlier).all(|(name, _)| names.contains(name))
}

impl Products {
    fn add(&mut self, Found { id, bundle }: &Found) {
        // As in `evarc record -- gnuplot plot.gp > figure.png`.
        self.digests.extend(bundle.runs.iter().map(|run| run.stdout).filter(|it| it.size > 0).map(|it| it.digest));
        for (name, digest) in written(bundle) {
            self.digests.insert(digest);
            self.writers.entry(name.into()).or_insert_with(|| format!("{} ({})", bundle.name, id.short()));
        }
    }
}
