//! The numbers that a paper uses, against those that its bundles give today.

use std::collections::HashMap;
use std::path::Path;

use super::candidates::Candidates;
use super::paper::{Paper, Use};
use super::source::Cursor;
use super::{Place, Problem, Report};
use crate::error::Result;
use crate::publish::numbers::Numbers;
use crate::publish::numbers::latex::{self, DEFINE, Entry, key, meaning};
use crate::publish::numbers::origin::Header;
use crate::store::Found;
use crate::text::{short_id, shortened};

/// By kind and key, each with the number of its file.
type Index = HashMap<(String, String), Vec<(usize, Entry)>>;

#[derive(Default)]
struct Entries {
    written: Index,
    current: Index,
    /// For each file: its path, and its bundle as it is today, if that was found.
    files: Vec<(String, Option<String>)>,
}

/// Returns the bundles that the numbers ought to be from.
pub fn check(paper: &Paper, candidates: &Candidates, report: &mut Report) -> Result<Vec<Found>> {
    let (mut entries, mut bundles) = (Entries::default(), Vec::new());
    for (number, (path, text)) in paper.numbers_files.iter().enumerate() {
        add(&mut entries.written, number, parse(text));
        let current = current(path, text, candidates, paper.numbers_files.len() == 1, report)?;
        let label = current.as_ref().map(|(found, _)| format!("{} ({})", found.bundle.name, found.id.short()));
        entries.files.push((path.display().to_string(), label));
        if let Some((found, header)) = current {
            // Written and read back, so that both sides have passed through the same hands.
            add(
                &mut entries.current,
                number,
                parse(&latex::write(&Numbers::of(&found, header.origin.style)?, &header.origin)),
            );
            bundles.push(found);
        }
    }
    for Use { at, command, name } in &paper.uses {
        let Some((kind, form)) = meaning(command) else { continue };
        let fault = match name {
            Some(name) => {
                entries.fault(kind, form, &key(&name.replace(['\n', '\t'], ""))).map(|fault| (name.as_str(), fault))
            }
            // Any name may be meant, so none may have changed.
            None => {
                let mut names: Vec<_> =
                    entries.written.keys().filter(|it| it.0 == kind).map(|it| it.1.as_str()).collect();
                names.sort_unstable();
                let faults = names.into_iter().filter_map(|name| Some((name, entries.fault(kind, form, name)?)));
                faults.into_iter().find(|(_, (problem, _))| matches!(problem, Problem::Gone | Problem::Stale))
            }
        };
        if let Some((name, (problem, detail))) = fault {
            report.find(at.clone(), problem, format!("\\{command}{{{}}} {detail}", shortened(name, 100)));
        }
    }
    report.numbers = paper.uses.len();
    Ok(bundles)
}

fn current(
    path: &Path,
    text: &str,
    candidates: &Candidates,
    is_only: bool,
    report: &mut Report,
) -> Result<Option<(Found, Header)>> {
    let (at, header) = (Place { file: path.display().to_string(), line: 1 }, Header::of(text));
    if !header.as_ref().is_some_and(|(_, is_intact)| *is_intact) {
        report.find(at.clone(), Problem::Edited, "the file was changed after `evarc latex` wrote it".into());
    }
    let Some((header, _)) = header else { return Ok(None) };
    let (name, id) = (&header.name, short_id(&header.id));
    let found = candidates.current(path, &header, is_only)?;
    match &found {
        None => report.find(
            at,
            Problem::NoBundle,
            format!("its bundle {name} ({id}) is neither beside the paper nor in the store"),
        ),
        Some(found) if found.id.to_string() != header.id => {
            let (new_name, new_id) = (&found.bundle.name, found.id.short());
            report.note(format!("{} is from {name} ({id}), and was compared with {new_name} ({new_id})", at.file));
        }
        Some(_) => {}
    }
    Ok(found.map(|found| (found, header)))
}

impl Entries {
    fn fault(&self, kind: &str, form: usize, key: &str) -> Option<(Problem, String)> {
        let key = (kind.to_owned(), key.to_owned());
        let Some([(file, written), others @ ..]) = self.written.get(&key).map(Vec::as_slice) else {
            return Some((Problem::Gone, self.unknown(&key)));
        };
        if others.iter().any(|(_, other)| other.forms != written.forms) {
            return Some((Problem::Ambiguous, format!("has several meanings, such as {}", written.names[1])));
        }
        let (path, bundle) = &self.files[*file];
        let text_of = |entry: &Entry| entry.forms.get(form).cloned().filter(|text| !text.is_empty());
        let Some(old) = text_of(written) else { return Some((Problem::Gone, "has no such form, or no value".into())) };
        let bundle = bundle.as_ref()?;
        let current = self.current.get(&key).into_iter().flatten().find(|(own, _)| own == file);
        match current.and_then(|(_, entry)| text_of(entry)) {
            None => Some((Problem::Gone, format!("is gone from {bundle}"))),
            Some(new) if new == old => None,
            Some(new) if kind == "number" => Some((
                Problem::Stale,
                format!("is stale: {path} has {}, and {bundle} gives {}", plain(&old), plain(&new)),
            )),
            Some(_) => Some((Problem::Stale, format!("is stale: {path} differs from {bundle}"))),
        }
    }

    fn unknown(&self, key @ (kind, name): &(String, String)) -> String {
        let names = self.written.iter().filter(|((own, _), _)| own == kind);
        let nearest =
            names.map(|((_, known), _)| (strsim::damerau_levenshtein(&shortened(name, 100), known), known)).min();
        match nearest {
            _ if self.files.is_empty() => "is not defined: the paper inputs no file of `evarc latex`".into(),
            _ if self.current.contains_key(key) => "is in the bundle, but not yet in the numbers file".into(),
            Some((distance, known)) if distance <= name.len().div_ceil(3) => {
                format!("names no {kind}; did you mean {known}?")
            }
            _ => format!("names no {kind} of the paper's bundles"),
        }
    }
}

fn parse(text: &str) -> Vec<Entry> {
    let entry = |definition: &str| {
        let mut cursor = Cursor::new(definition);
        let (kind, names) = (cursor.group()?.into(), [cursor.group()?.into(), cursor.group()?.into()]);
        let mut forms = Cursor::new(cursor.group()?);
        let forms = std::iter::from_fn(|| forms.group()).map(|form| form.lines().map(str::trim_end).collect());
        Some(Entry { kind, names, forms: forms.collect() })
    };
    text.split(&format!("\n{DEFINE}")).skip(1).filter_map(entry).collect()
}

fn add(index: &mut Index, file: usize, entries: Vec<Entry>) {
    for entry in entries {
        for name in &entry.names {
            index.entry((entry.kind.clone(), key(name))).or_default().push((file, entry.clone()));
        }
    }
}

/// A figure without its markup.
fn plain(form: &str) -> String {
    let marks =
        [(r"\ensuremath", ""), (r"\textup", ""), (r"\times10^", "e"), (r"\evarcthin", " "), (r"\mu", "µ"), ("\\", "")];
    marks.iter().fold(form.to_owned(), |text, (mark, sign)| text.replace(mark, sign)).replace(['{', '}'], "")
}
