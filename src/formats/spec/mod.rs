//! `evarc.toml`: reading it, filling in its commands, and finding its quantities in what a trial wrote.

mod duration;
mod extract;
mod limits;
mod matrix;
mod node;
mod number;
mod sections;
mod slurm;
mod template;
#[cfg(test)]
mod tests;
mod write;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use duration::parse_seconds;
pub use extract::{Extractor, parse_metric, tail};
pub use slurm::{SlurmSettings, read_slurm, sbatch_option};
pub use template::Placeholders;
pub use write::write_spec;

use toml::de::DeTable;

use node::{Checked, Node, Table};

use crate::Result;
use crate::error::Context;
use crate::formula::{self, Mistake, Owner};
use crate::model::thin::LargeData;
use crate::model::{Evaluation, Rules};
use crate::text::decode_lines;

/// What `evarc init` writes.
pub const STARTER: &str = include_str!("starter.toml");

pub const FILE_NAME: &str = "evarc.toml";
pub const MAX_SIZE: usize = 16 << 20;

const KEYS: [&str; 21] = [
    "name",
    "problem",
    "authors",
    "license",
    "prepare",
    "seed",
    "http",
    "image",
    "requirements",
    "instances",
    "subjects",
    "factors",
    "quantities",
    "constants",
    "values",
    "claims",
    "slurm",
    "layers",
    "ignore",
    "secrets",
    "data",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: Option<String>,
    pub evaluation: Evaluation,
    pub rules: Rules,
    pub slurm: SlurmSettings,
    /// Patterns, as `--withhold` takes them.
    pub withhold: Vec<String>,
    /// Patterns, as `--reveal` takes them.
    pub reveal: Vec<String>,
    pub large: LargeData,
    pub http: bool,
    pub image: Option<String>,
}

/// Reads and checks everything that can be checked without running. `file` names it in messages.
pub fn read_spec(file: &str, content: &[u8]) -> Result<Spec> {
    let spec = read_document(file, content, read)?;
    formula::validate(&spec.evaluation, &[]).map_err(|error| error.during(file))?;
    Ok(spec)
}

/// `license` and `authors` alone. The file need describe no evaluation.
pub fn read_credit(file: &str, content: &[u8]) -> Result<(Option<String>, Vec<String>)> {
    read_document(file, content, |root| credit(&root.table(&KEYS)?))
}

fn read_document<T>(file: &str, content: &[u8], read: impl FnOnce(Node) -> Checked<T>) -> Result<T> {
    if content.len() > MAX_SIZE {
        return Err(crate::Error::new(format!("{file} is larger than {} MiB", MAX_SIZE >> 20)));
    }
    let text = decode_lines(content).map_err(|error| error.during(file))?;
    let parse = |text| DeTable::parse(text).map_err(|error| syntax_mistake(text, &error));
    let document = limits::within_limits(&text).and_then(parse);
    let document = document.map(|table| toml::Spanned::new(0..0, toml::de::DeValue::Table(table.into_inner())));
    let read = document.and_then(|document| read(Node::root(&text, &document)));
    read.map_err(|mistake| mistake.pointing_at(&text, Some(file)))
}

fn credit(root: &Table) -> Checked<(Option<String>, Vec<String>)> {
    let authors = root.get("authors").map_or(Ok(Vec::new()), |authors| authors.each(Node::text))?;
    Ok((root.get("license").map(Node::text).transpose()?, authors))
}

fn read(root: Node) -> Checked<Spec> {
    let root = root.table(&KEYS)?;
    let (license, authors) = credit(&root)?;
    let optional = |key| root.get(key).map(Node::text).transpose();
    let mut evaluation = Evaluation {
        problem: optional("problem")?,
        license,
        authors,
        prepare: root.get("prepare").map(Node::command).transpose()?,
        seed: root.get("seed").map_or(Ok(0), Node::whole)?,
        requirements: root.get("requirements").map(sections::requirements).transpose()?.unwrap_or_default(),
        instances: root.section("instances", sections::instance)?,
        subjects: root.section("subjects", sections::subject)?,
        factors: root.section("factors", sections::factor)?,
        quantities: sections::with_usage(root.section("quantities", sections::quantity)?),
        constants: root.section("constants", sections::constant)?,
        values: root.section("values", sections::definition)?,
        claims: root.section("claims", sections::definition)?,
        ..Evaluation::default()
    };
    let mut rules = Rules { layers: root.section("layers", sections::layer)?, ..Rules::default() };
    [rules.ignore_text, rules.ignore_files, rules.ignore_fields] = sections::ignore(root.get("ignore"))?;
    let [withhold, reveal] = sections::secrets(root.get("secrets"))?;
    if evaluation.subjects.is_empty() {
        let place = root.get("subjects").map_or(0..0, |subjects| subjects.key_span());
        return Err(Mistake::new(place, "there is no subject to evaluate")
            .with_hint("add a [subjects] table with a line such as `mine = { run = \"./my-program\" }`"));
    }
    let slurm = slurm::read(root.get("slurm"))?;
    sections::check_distinct(&root)?;
    evaluation.cells = matrix::expand(&evaluation, &root)?;
    if let Err((owner, mistake)) = formula::check_formulas(&evaluation) {
        let (section, index) = match owner {
            Owner::Value(index) => ("values", index),
            Owner::Claim(index) => ("claims", index),
        };
        return Err(root.section(section, Ok)?[index].within(mistake));
    }
    Ok(Spec {
        name: optional("name")?,
        evaluation,
        rules,
        slurm,
        withhold,
        reveal,
        http: root.get("http").map_or(Ok(false), Node::switch)?,
        image: optional("image")?,
        large: sections::data(root.get("data"))?,
    })
}

fn syntax_mistake(text: &str, error: &toml::de::Error) -> Mistake {
    let span = error.span().unwrap_or(0..0);
    let (before, after) = text.split_at_checked(span.start).unwrap_or_default();
    let line = [before.rsplit('\n').next(), after.lines().next()].map(Option::unwrap_or_default).concat();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "use straight quotes, \" or ', in place of typographic ones"
    } else if line.contains('\u{a0}') {
        "this line has a no-break space; type a plain one"
    } else if line.contains('\\') && line.contains('"') {
        "a backslash stays as it is only between single quotes, as in '(\\d+)'"
    } else {
        "the file is TOML: text goes in quotes, numbers have a decimal point, and a key appears once in its table"
    };
    Mistake::new(span, error.message()).with_hint(hint)
}

pub fn read_file(file: &Path) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let read = File::open(file).and_then(|file| file.take(MAX_SIZE as u64 + 1).read_to_end(&mut content));
    read.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(content)
}
