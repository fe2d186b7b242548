//! Finds the recorded data files that instances and commands name.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

use crate::audit::FixedInputs;
use crate::formats::spec::Placeholders;
use crate::model::{Blob, Cell, CommandLine, Digest, Evaluation, Layer, Subject, World, layer, path};

/// Such a file sets a subject up, and is no input to it.
const SETTINGS: [&[u8]; 6] = [b"toml", b"yaml", b"yml", b"ini", b"cfg", b"conf"];

/// By their names in the project.
pub type Files = BTreeMap<String, Blob>;

/// The words of a command, with their placeholders still in them.
fn words(subject: &Subject) -> impl Iterator<Item = &str> {
    let parts = match &subject.run {
        Some(CommandLine::Shell(line)) => std::slice::from_ref(line),
        Some(CommandLine::Args(args)) => args,
        None => &[],
    };
    let ends_word = |letter: char| letter.is_whitespace() || "\"'`=<>|;&(),".contains(letter);
    parts.iter().flat_map(move |part| part.split(ends_word)).filter(|word| !word.is_empty())
}

/// The data that a word stands for: a file, what was read below a folder, or what a pattern matches.
fn named(world: &World, word: &str) -> Files {
    let whole = path::absolute(&world.process.cwd, word.as_bytes());
    let pattern = word.contains(['*', '?']).then(|| globset::Glob::new(&path::text(&whole)).ok()).flatten();
    let found: Vec<(&BString, _)> = match (pattern.map(|glob| glob.compile_matcher()), world.resolve(&whole)) {
        (Some(pattern), _) => world.files.iter().filter(|(file, _)| pattern.is_match(path::as_path(file))).collect(),
        (None, Some(place)) if !path::is_within(&world.process.cwd, &place) => {
            let below = path::range_below(&world.files, &place).filter(|(file, _)| !is_aside(path::name(file)));
            world.files.get_key_value(&place).into_iter().chain(below).collect()
        }
        _ => Vec::new(),
    };
    let data = found.into_iter().filter_map(|(file, _)| {
        let (target, entry) = world.files.get_key_value(&world.resolve(file)?)?;
        let is_data = layer::of_file(target, entry, &world.project) != Layer::Support;
        let content = entry.content().filter(|content| is_data && content.size > 0)?;
        Some((path::shown(file, &world.project), content)).filter(|(name, _)| !is_settings(name))
    });
    data.collect()
}

/// What lies in a folder of data and is none.
fn is_aside(name: &[u8]) -> bool {
    [&b"."[..], b"readme", b"license", b"licence"].iter().any(|start| name.to_ascii_lowercase().starts_with(start))
}

fn is_settings(name: &str) -> bool {
    let (file, name) = (name.as_bytes(), path::text(path::name(name.as_bytes())).to_lowercase());
    SETTINGS.contains(&&**path::extension(file))
        || name.ends_with(".json") && ["config", "cfg", "settings", "params"].iter().any(|word| name.contains(word))
}

pub fn is_code(world: &World, name: &str) -> bool {
    let file = path::absolute(&world.project, name.as_bytes());
    world.files.get(&file).is_some_and(|it| layer::of_file(&file, it, &world.project) == Layer::Implementation)
}

/// The files of an instance, by the key or the word of a command that names them.
pub fn of_instance(evaluation: &Evaluation, world: &World, instance: u32) -> BTreeMap<String, Files> {
    let cell = Cell { instance: Some(instance), ..Cell::default() };
    let fill = |word: &str, cell: &Cell| Placeholders { evaluation, cell, round: 0 }.text(word);
    let keys = evaluation.instances[instance as usize].placeholders.keys().map(|key| format!("{{{key}}}"));
    let templates: BTreeSet<String> =
        keys.chain(evaluation.subjects.iter().flat_map(words).map(String::from)).collect();
    let own = templates.into_iter().filter(|word| fill(word, &cell) != fill(word, &Cell::default()));
    let files = own.map(|word| (named(world, &fill(&word, &cell)), word));
    files.filter(|(files, _)| !files.is_empty()).map(|(files, word)| (word, files)).collect()
}

/// Two files with the same content go by one name.
pub fn fixed(evaluation: &Evaluation, world: &World) -> FixedInputs {
    let mut names: BTreeMap<Digest, String> = BTreeMap::new();
    let mut inputs = FixedInputs::new();
    for (subject, index) in evaluation.subjects.iter().zip(0..) {
        for (name, content) in
            words(subject).flat_map(|word| named(world, word)).filter(|(name, _)| !is_code(world, name))
        {
            inputs.entry(index).or_default().insert(names.entry(content.digest).or_insert(name).clone());
        }
    }
    inputs
}
