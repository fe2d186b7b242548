//! The output of `go test -bench`, plain or with `-json`. The lines that one process printed for a benchmark are
//! iterations of one trial.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::limits::{MAX_COLUMNS, check_cells};
use super::trial::{Figure, Report, Trial};
use crate::error::{Error, Result};
use crate::model::fact;
use crate::model::{Direction, Hardware};

/// `None` where no line is a benchmark's.
pub fn read(text: &str) -> Option<Result<Report>> {
    let mut reader = Reader { report: Report::new("go"), ..Reader::default() };
    let mut damaged = None;
    for (line, number) in text.lines().zip(1..) {
        if !reader.line(line.trim()) {
            damaged.get_or_insert(number);
        }
        if let Err(error) = check_cells(reader.open.len()) {
            return Some(Err(error));
        }
    }
    if reader.report.trials.is_empty()
        && !(reader.machine.contains_key("os") && reader.machine.contains_key(fact::ARCH))
    {
        return None;
    }
    let last = text.lines().last().filter(|_| !text.ends_with('\n'));
    let is_cut = last.is_some_and(|line| (is_name(line) || reader.has_header) && !is_whole(line));
    Some(match damaged.or(is_cut.then(|| text.lines().count())) {
        Some(line) => Err(Error::new(format!("it is Go's benchmark text, but line {line} is cut off or damaged"))),
        None => Ok(reader.finish()),
    })
}

/// The events of `go test -json` hold the same text, in pieces.
pub fn read_events(events: &[Value]) -> Option<Result<Report>> {
    let mut packages: BTreeMap<&str, String> = BTreeMap::new();
    for event in events {
        event["Action"].as_str()?;
        let output = packages.entry(event["Package"].as_str().unwrap_or_default()).or_default();
        output.push_str(event["Output"].as_str().unwrap_or_default());
    }
    read(&packages.into_values().collect::<String>())
}

fn is_name(word: &str) -> bool {
    word.strip_prefix("Benchmark").is_some_and(|rest| !rest.starts_with(char::is_lowercase))
}

/// Whether a last line without a line end stops after a unit that cannot be the beginning of another.
fn is_whole(line: &str) -> bool {
    line.ends_with("/op") || line.ends_with("/s")
}

#[derive(Default)]
struct Reader {
    report: Report,
    machine: Hardware,
    package: Option<String>,
    /// The trials of the present process, by benchmark.
    open: HashMap<String, usize>,
    /// A name whose figures have not come yet, since the benchmark printed something.
    waiting: Option<String>,
    /// The present process began with the header of `go test`, and so should end with its verdict.
    has_header: bool,
}

impl Reader {
    /// False where it is a result that lacks something.
    fn line(&mut self, line: &str) -> bool {
        let words: Vec<&str> = line.split_whitespace().take(2 * MAX_COLUMNS).collect();
        let is_count = |word: &str| word.parse::<u64>().is_ok();
        match words[..] {
            [name, count, ref rest @ ..] if is_name(name) && is_count(count) && figures(rest).is_some() => {
                self.result(name, rest)
            }
            [name, count, ref rest @ ..] if is_name(name) && is_count(count) && rest.len() % 2 == 1 => {
                return rest[0].parse::<f64>().is_err();
            }
            [count, _, "ns/op", ..] if is_count(count) => {
                if let Some(name) = self.waiting.take() {
                    self.result(&name, &words[1..]);
                }
            }
            [.., "---", "FAIL:", name] | ["---", "FAIL:", name, _] if is_name(name) => self.lose(name, "it failed"),
            [.., "---", "SKIP:", name] | ["---", "SKIP:", name, _] if is_name(name) => self.lose(name, "skipped"),
            ["PASS"] | ["FAIL" | "ok", ..] => {
                if let Some(name) = self.waiting.take().filter(|_| words[0] == "FAIL") {
                    self.lose(&name, "the process ended before its result");
                }
                self.report.notes.extend((words[0] == "FAIL" && words.len() > 1).then(|| words.join(" ")));
                self.has_header = false;
                self.open.clear();
            }
            [name, ..] if is_name(name) => self.waiting = Some(name.into()),
            [key, ref value @ ..] => self.configure(key, value.join(" ")),
            [] => {}
        }
        true
    }

    fn configure(&mut self, key: &str, value: String) {
        let value = match (key, value.as_str()) {
            ("goarch:", "amd64") => "x86_64".into(),
            ("goarch:", "arm64") => "aarch64".into(),
            _ => value,
        };
        let name = match key {
            "goos:" => {
                self.note_unfinished();
                self.has_header = true;
                self.open.clear();
                "os"
            }
            "pkg:" => {
                self.open.clear();
                self.package = Some(value);
                return;
            }
            "goarch:" => fact::ARCH,
            "cpu:" => fact::CPU_MODEL,
            "commit:" => "commit",
            "toolchain:" | "go:" => "toolchain",
            _ => return,
        };
        if self.machine.insert(name.into(), value.clone()) != Some(value) {
            self.open.clear();
        }
    }

    fn trial(&mut self, name: &str) -> &mut Trial {
        self.waiting = None;
        let place = *self.open.entry(name.into()).or_insert_with(|| {
            let mut trial = self.report.benchmark(name, &self.machine);
            trial.settings.extend(self.package.clone().map(|package| ("pkg".into(), package)));
            self.report.trials.push(trial);
            self.report.trials.len() - 1
        });
        &mut self.report.trials[place]
    }

    fn result(&mut self, name: &str, words: &[&str]) {
        let trial = self.trial(name);
        figures(words).into_iter().flatten().for_each(|figure| trial.add(figure));
    }

    /// The parent of a failed benchmark is named too, and is no benchmark itself.
    fn lose(&mut self, name: &str, why: &str) {
        let is_parent = self.open.keys().any(|own| own.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')));
        if !is_parent {
            let trial = self.trial(name);
            trial.failure = Some(why.into());
            trial.add(Figure::new("time", "ns", []));
        }
    }

    fn note_unfinished(&mut self) {
        if self.has_header && !self.open.is_empty() {
            self.report.notes.push("the output of a process stops before its PASS or FAIL: it may be cut off".into());
        }
    }

    /// A name that two packages have gets its package in front.
    fn finish(mut self) -> Report {
        self.note_unfinished();
        let mut packages: HashMap<Option<String>, BTreeSet<String>> = HashMap::new();
        for trial in &self.report.trials {
            packages.entry(trial.instance.clone()).or_default().extend(trial.settings.get("pkg").cloned());
        }
        for trial in &mut self.report.trials {
            if let (true, Some(package)) = (packages[&trial.instance].len() > 1, trial.settings.get("pkg")) {
                trial.instance = trial.instance.take().map(|name| format!("{package}.{name}"));
            }
        }
        self.report
    }
}

/// Pairs of a value and its unit; at least one.
fn figures(words: &[&str]) -> Option<Vec<Figure>> {
    let (pairs @ [_, ..], []) = words.as_chunks::<2>() else { return None };
    let figure = |[value, unit]: &[&str; 2]| {
        let value = [value.parse().ok()?];
        Some(match *unit {
            "ns/op" => Figure::new("time", "ns", value),
            "sec/op" => Figure::new("time", "s", value),
            "MB/s" => Figure::new("throughput", unit, value),
            "B/op" => Figure::new("allocated", unit, value),
            "allocs/op" => Figure::new("allocations", unit, value).better(Direction::Lower),
            _ => {
                // By convention a metric such as `p99-ns` ends in its unit.
                let last = unit.rsplit('-').next().unwrap_or(unit);
                let figure = Figure::new(&unit.replace('/', "_per_"), last, value);
                if unit.ends_with("/op") { figure.better(Direction::Lower) } else { figure }
            }
        })
    };
    pairs.iter().map(figure).collect()
}
