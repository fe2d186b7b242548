//! Formulas, evarc.toml and files of results.

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::bundles::look_at;
use super::members::Members;
use crate::formats::results::{self, Results};
use crate::formats::spec::{Extractor, Placeholders, read_spec};
use crate::formula;
use crate::model::{Bundle, Evaluation, Kind, Rules, Sample, World};
use crate::session::workspace::new_bundle;

pub const RESULTS: &[u8] = b"results";

pub fn expression(input: &[u8]) -> bool {
    static STUDY: LazyLock<(Evaluation, Vec<Sample>)> = LazyLock::new(|| {
        let spec = Members::of(include_bytes!("../../fuzz/seeds/spec/matrix")).first;
        let evaluation = read_spec("evarc.toml", spec).unwrap().evaluation;
        let samples = three_rounds(&evaluation);
        (evaluation, samples)
    });
    formula::score(&STUDY.0, &STUDY.1, &String::from_utf8_lossy(input)).is_ok()
}

fn three_rounds(evaluation: &Evaluation) -> Vec<Sample> {
    let sample = |cell: u32, round: u32| {
        let number = |place: u32| f64::from(1 + cell + place) + f64::from((round * (cell + 1)) % 3 * (place % 2)) / 8.0;
        let values = (1..).zip(&evaluation.quantities).map(|(place, own)| (own.name.clone(), number(place)));
        Sample { cell, round, values: values.collect(), ..Sample::default() }
    };
    (0..3).flat_map(|round| (0..evaluation.cells.len() as u32).map(move |cell| sample(cell, round))).collect()
}

/// The other members are what trials printed.
pub fn spec(input: &[u8]) -> bool {
    let members = Members::of(input);
    let Ok(spec) = read_spec("evarc.toml", members.first) else { return false };
    let evaluation = &spec.evaluation;
    for cell in &evaluation.cells {
        let run = &evaluation.subjects[cell.subject as usize].run;
        run.iter().for_each(|line| drop(Placeholders { evaluation, cell, round: 0 }.command(line)));
    }
    for extractor in evaluation.quantities.iter().filter_map(|quantity| Extractor::new(quantity).unwrap()) {
        for (_, printed) in &members.named {
            drop((extractor.extract(&[printed]), extractor.blank(printed)));
        }
    }
    true
}

/// A member `layout` has the flags for tables, as JSON.
pub fn results(input: &[u8]) -> bool {
    read_results(&Members::of(input))
}

/// The members are those of the zip file.
pub fn workbook(input: &[u8]) -> bool {
    let Members { named, .. } = Members::of(input);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, content) in &named {
        if zip.start_file(String::from_utf8_lossy(name), stored).is_ok() {
            zip.write_all(content).unwrap();
        }
    }
    zip.finish().is_ok_and(|file| read_results(&Members { first: file.get_ref(), named }))
}

fn read_results(members: &Members) -> bool {
    let layout = members.get(b"layout").and_then(|flags| serde_json::from_slice(flags).ok()).unwrap_or_default();
    let Ok(Results { evaluation, samples, .. }) = results::read(members, RESULTS, &layout) else { return false };
    let empty = new_bundle("results".into(), Kind::Measurements, World::default(), Rules::default());
    look_at(Bundle { world: None, evaluation: Some(evaluation), samples, ..empty });
    true
}

pub fn image(json: &[u8]) -> bool {
    use crate::formats::image::{Configuration, Manifest, Saved, parse};
    let is_index =
        parse::<Manifest>("manifest", json).is_ok_and(|index| index.chosen().is_ok_and(|it| it.digest().is_ok()));
    let is_saved = parse::<Vec<Saved>>("manifest", json).is_ok();
    Configuration::read(json).is_ok_and(|it| it.layer_digests().is_ok()) || is_index || is_saved
}
