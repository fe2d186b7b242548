//! SPEC CPU reports, as CSV or text. `base` and `peak` are the subjects, and each run in the first table a trial.

use std::sync::LazyLock;

use regex::Regex;

use super::trial::{Figure, Report, Trial};
use crate::error::{Error, Result};
use crate::model::fact;
use crate::model::{Direction, Hardware};

const TUNINGS: [&str; 2] = ["base", "peak"];
const MACHINE: [(&str, &str); 5] = [
    ("CPU Name", fact::CPU_MODEL),
    ("Enabled", fact::CPU_COUNT),
    ("Memory", "memory"),
    ("OS", "os"),
    ("Compiler", "compiler"),
];

/// One half of a row.
#[derive(Default)]
struct Run<'a> {
    copies: Option<&'a str>,
    time: Option<f64>,
    score: Option<f64>,
    status: &'a str,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is sound")
}

fn is_benchmark(word: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[0-9]{3}\.[A-Za-z0-9_]*[A-Za-z][A-Za-z0-9_]*$"));
    NAME.is_match(word)
}

pub fn read(text: &str) -> Option<Result<Report>> {
    static TITLE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?m)^[ "]*SPEC(\(R\)|®)? ?(CPU|CINT|CFP).*(Result|Summary)[ ",;\t]*$"#));
    let is_csv = text.lines().any(|line| line.trim_matches([' ', '"', ',', ';', '\t']) == "Full Results Table");
    // In CSV the title comes after the tables, and so is not in a file that is cut off.
    (is_csv || TITLE.is_match(text) && text.contains("\nBenchmarks ")).then(|| {
        let mut report = Report::new("spec-cpu");
        let is_whole = if is_csv { read_csv(text, &mut report) } else { read_text(text, &mut report) };
        if !is_whole {
            return Err(Error::new("it is a SPEC CPU report, but is cut off before the end of its first table"));
        }
        // What is lost may be the machine, or the reasons why the run is invalid.
        if !text.ends_with('\n') && !text.contains("Report generated on") {
            return Err(Error::new("it is a SPEC CPU report, but is cut off in the middle of a line"));
        }
        if text.contains("INVALID RUN") || text.lines().take(5).any(|line| line.starts_with("valid,0")) {
            report.notes.push("SPEC's tools mark this as an INVALID RUN".into());
        }
        let machine = machine(text);
        report.trials.iter_mut().for_each(|trial| trial.machine.extend(machine.clone()));
        Ok(report)
    })
}

/// False where the table has no end.
fn read_csv(text: &str, report: &mut Report) -> bool {
    // A spreadsheet may have saved it again, with its own delimiter and decimal mark.
    let after_name = |line: &str| line.strip_prefix("Benchmark").or(line.strip_prefix("\"Benchmark\""))?.bytes().next();
    let delimiter = text.lines().filter_map(after_name).find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).trim(csv::Trim::All);
    let rows = builder.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    let mut rows = rows.filter(|row| !row.as_slice().is_empty());
    let Some(header) = rows.find(|row| row.get(0) == Some("Benchmark")) else { return false };
    for row in rows {
        if !is_benchmark(&row[0]) {
            return row[0].starts_with("Selected Results");
        }
        for tuning in TUNINGS {
            let field = |endings: &[&str]| {
                let is_wanted =
                    |name: &str| name.to_lowercase().contains(tuning) && endings.iter().any(|end| name.ends_with(end));
                row.get(header.iter().position(is_wanted)?).filter(|field| !field.is_empty())
            };
            let number = |endings: &[&str]| field(endings)?.replace(',', ".").parse().ok();
            let (copies, status) = (field(&["Copies", "Threads"]), field(&["Status"]).unwrap_or_default());
            let run = Run { copies, time: number(&["Run Time"]), score: number(&["Rate", "Ratio"]), status };
            report.trials.extend(trial(&row[0], tuning, run));
        }
    }
    false
}

/// The ruler under the headers tells where the peak columns begin.
fn read_text(text: &str, report: &mut Report) -> bool {
    let mut lines = text.lines().skip_while(|line| !line.starts_with("Benchmarks "));
    let (Some(header), Some(ruler)) = (lines.next(), lines.next()) else { return false };
    let starts: Vec<usize> = ruler.match_indices(" -").map(|(place, _)| place).collect();
    let middle = starts.get(starts.len() / 2).copied().unwrap_or(ruler.len());
    let has_copies = header.contains("Copies") || header.contains("Threads");
    for line in lines {
        let Some(name) = line.split_whitespace().next() else { continue };
        if !is_benchmark(name) {
            return name.starts_with("====");
        }
        let gap = line.bytes().enumerate().skip(middle).find(|(_, byte)| *byte == b' ');
        let (base, peak) = line.split_at(gap.map_or(line.len(), |(place, _)| place));
        for (tuning, half) in TUNINGS.into_iter().zip([base.trim_start().trim_start_matches(name), peak]) {
            let (values, marks): (Vec<&str>, Vec<&str>) =
                half.split_whitespace().partition(|word| *word == "--" || word.parse::<f64>().is_ok());
            let number = |place: usize| values.get(place)?.parse().ok();
            let (copies, status) = (values.first().copied().filter(|_| has_copies), marks.last().copied());
            let run = Run { copies, time: number(1), score: number(2), status: status.unwrap_or_default() };
            report.trials.extend(trial(name, tuning, run));
        }
    }
    false
}

fn trial(name: &str, tuning: &str, run: Run) -> Option<Trial> {
    let failure = match run.status {
        "" | "NR" if run.time.is_none() => return None,
        "" | "S" | "*" => None,
        "CE" => Some("CE, a compile error".into()),
        "RE" => Some("RE, a run-time error".into()),
        "VE" => Some("VE, wrong output".into()),
        other => Some(format!("status {other}")),
    };
    Some(Trial {
        subject: tuning.into(),
        instance: Some(name.into()),
        machine: run.copies.map(|copies| (format!("{tuning}_copies"), copies.into())).into_iter().collect(),
        figures: vec![
            Figure::new("time", "s", run.time),
            Figure::new("score", "", run.score).better(Direction::Higher),
        ],
        failure,
        ..Trial::default()
    })
}

/// The lines are `CPU Name: X` in text, and `"CPU Name","X"` in CSV.
fn machine(text: &str) -> Hardware {
    let value = |label: &str| {
        let rests = text.lines().filter_map(|line| line.trim_start_matches([' ', '"']).strip_prefix(label));
        let mut values = rests.filter_map(|rest| rest.trim_start_matches('"').strip_prefix([':', ',', ';', '\t']));
        Some(values.next()?.trim_matches([' ', '"', ',', ';', '\t']).to_owned()).filter(|value| !value.is_empty())
    };
    MACHINE.into_iter().filter_map(|(label, name)| Some((name.into(), value(label)?))).collect()
}
