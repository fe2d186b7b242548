//! Keeps a bundle file, or makes a bundle of the results that a harness wrote.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use bstr::BString;
use globset::{Glob, GlobSet};

use crate::error::{Context, Error, Result};
use crate::formats::pdf;
use crate::formats::results::{self, Files, Results};
use crate::model::component::Key;
use crate::model::{Bundle, Digest, Kind, Origin, Process, Rules, TableLayout, Variable, World, path};
use crate::privacy::Secrets;
use crate::remote::Link;
use crate::session::workspace::{Workspace, new_bundle};
use crate::store::{Found, looks_like_bundle};

const MOST_FILES: usize = 1_000_000;

#[derive(Default)]
pub struct ImportOptions {
    pub name: Option<String>,
    pub layout: TableLayout,
    /// Globs for the texts in the results that are kept although they look like secrets.
    pub reveal: Vec<String>,
}

pub fn import(workspace: &Workspace, file: &Path, options: &ImportOptions) -> Result<Found> {
    let (shown, source) = match Link::parse(file.as_os_str())? {
        Some(link) => (link.to_string(), file.to_owned()),
        None => {
            let (holder, _) = pdf::split_choice(file);
            holder.metadata().with_context(|| format!("cannot read {}", file.display()))?;
            if !is_bundle(holder) {
                return workspace.commit(measurements(file, options)?, &Secrets::default());
            }
            // An absolute path cannot be taken for the name of a kept bundle.
            (file.display().to_string(), std::path::absolute(file)?)
        }
    };
    if options.layout != TableLayout::default() {
        return Err(Error::new(format!("{shown} is a bundle, and has no columns to choose"))
            .with_hint("leave out the flags for tables"));
    }
    let found = workspace.resolve(source.as_os_str())?;
    workspace.staging.keep(&found, options.name.as_deref())?;
    Ok(found)
}

/// A damaged one is still known by its name.
fn is_bundle(file: &Path) -> bool {
    let is_named = file.extension().is_some_and(|extension| extension == "evarc");
    is_named || looks_like_bundle(file) || file.is_file() && pdf::is_at(file)
}

fn measurements(file: &Path, options: &ImportOptions) -> Result<Bundle> {
    let (disk, overruled) = (Disk { main: file, digest: Cell::new(None) }, revealed(&options.reveal)?);
    let (mut name, mut has_secret) = (path::text(path::of(file.file_name().unwrap_or("results".as_ref()))), false);
    let results = results::read_masked(&disk, path::of(file), &options.layout, |texts| {
        let mask = masker(texts, overruled)?;
        (name, has_secret) = (mask(&name), texts.iter().any(|text| mask(text) != *text));
        Ok(mask)
    })?;
    let Results { mut evaluation, mut samples, hardware, notes, .. } = results;
    if !hardware.is_empty() {
        evaluation.machines = vec![hardware];
        samples.iter_mut().for_each(|sample| sample.machine = Some(0));
    }
    // The digest of a file that is known but for a short secret would give that secret away.
    let content = disk.digest.get().filter(|_| !has_secret);
    let stem = Path::new(name.trim_end_matches(".gz")).file_stem().unwrap_or("results".as_ref());
    let stem = stem.to_string_lossy().into_owned();
    let subjects = evaluation.subjects.iter().map(|subject| Key::Subject(subject.name.clone()).to_string());
    let instances = evaluation.instances.iter().map(|instance| Key::Instance(instance.name.clone()).to_string());
    let mut withheld: Vec<String> = subjects.chain(instances).filter(|own| own.contains("[withheld")).collect();
    if has_secret && withheld.is_empty() {
        withheld.push(Key::File(name.as_str().into()).to_string());
    }
    evaluation.origin = Some(Origin { file: name, content, notes });
    let empty =
        new_bundle(options.name.clone().unwrap_or(stem), Kind::Measurements, World::default(), Rules::default());
    Ok(Bundle { world: None, evaluation: Some(evaluation), samples, withheld, ..empty })
}

fn revealed(patterns: &[String]) -> Result<GlobSet> {
    let globs = patterns.iter().map(|pattern| Glob::new(pattern)).collect::<Result<Vec<_>, _>>();
    globs.and_then(GlobSet::new).map_err(|error| Error::new(format!("--reveal: {error}")))
}

/// It knows the secrets of this environment, and those that the texts show as a command line would.
fn masker(texts: &BTreeSet<String>, revealed: GlobSet) -> Result<impl Fn(&str) -> String + use<>> {
    let secrets = Secrets::default();
    let env = std::env::vars_os().map(|(name, value)| Variable(path::of(&name).into(), path::of(&value).into()));
    secrets.learn_process(&Process { env: env.collect(), ..Process::default() });
    for text in texts.iter().filter(|text| !revealed.is_match(text)) {
        secrets.learn_process(&Process { args: vec![text.as_str().into()], ..Process::default() });
    }
    let mask = secrets.text_masker();
    Ok(move |text: &str| if revealed.is_match(text) { text.into() } else { mask(text) })
}

struct Disk<'a> {
    main: &'a Path,
    /// That of `main`, once it is read.
    digest: Cell<Option<Digest>>,
}

impl Files for Disk<'_> {
    fn read(&self, file: &[u8]) -> Result<Option<Vec<u8>>> {
        let file = path::as_path(file);
        let is_main = file == self.main;
        if file.is_dir() || !is_main && !file.is_file() {
            return Ok(None);
        }
        let opened = File::open(file)?;
        results::check_size(opened.metadata()?.len())?;
        let mut content = Vec::new();
        opened.take(results::MAX_BYTES + 1).read_to_end(&mut content)?;
        results::check_size(content.len() as u64)?;
        if is_main {
            self.digest.set(Some(Digest::of(&content)));
        }
        Ok(Some(content))
    }

    fn below(&self, folder: &[u8]) -> Result<Vec<BString>> {
        let (mut files, mut folders) = (Vec::new(), vec![path::as_path(folder).to_owned()]);
        while let Some(folder) = folders.pop() {
            let entries = match fs::read_dir(&folder) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
                entries => entries.with_context(|| folder.display().to_string())?,
            };
            for entry in entries {
                let entry = entry?;
                match entry.file_type()?.is_dir() {
                    true => folders.push(entry.path()),
                    false => files.push(path::of(&entry.path()).into()),
                }
            }
            if files.len() > MOST_FILES {
                return Err(Error::new(format!("it holds more than {MOST_FILES} files"))
                    .with_hint("name the folder of the results itself, such as target/criterion"));
            }
        }
        Ok(files)
    }
}
