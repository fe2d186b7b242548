//! Judges as much output as a run has written against as much of the recorded one.

use std::collections::{BTreeMap, HashMap};
use std::io::{Cursor, Read};
use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use crate::error::{Error, Result};
use crate::judge::outputs::{self, Case, Replayed, Side};
use crate::model::notice::Reach;
use crate::model::{Blob, Entry, Exit, Node, Outcome, OutcomeId, Rules, Run, Usage, World, path};
use crate::store::Staging;

/// Of each output. What comes after it is not judged until the run has ended.
pub const LONGEST: u64 = 16 << 20;
/// Files that grow line by line, so that a part of one says something.
const LOG_ENDINGS: [&str; 7] = ["log", "out", "txt", "csv", "tsv", "jsonl", "dat"];
/// What a program may count its progress in, the coarsest first.
const UNITS: [&str; 6] = ["epoch", "generation", "round", "iteration", "iter", "step"];

static COUNTER: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(&format!(r"(?i-u)\b({})s?\W{{1,4}}(\d+)", UNITS.join("|"))));

/// What a run has written so far.
#[derive(Clone)]
pub struct Written {
    started: i64,
    seconds: f64,
    streams: [Vec<u8>; 2],
    logs: BTreeMap<BString, Vec<u8>>,
}

impl Written {
    pub fn so_far(started: i64, seconds: f64, streams: [Vec<u8>; 2]) -> Self {
        Self { started, seconds, streams, logs: BTreeMap::new() }
    }

    pub fn by(run: &Run, staging: &Staging) -> Result<Self> {
        let read = |content: Blob| {
            let mut text = Vec::new();
            staging.open(content)?.take(LONGEST).read_to_end(&mut text)?;
            Result::<_>::Ok(text)
        };
        let is_log = |file: &BString| LOG_ENDINGS.iter().any(|ending| path::extension(file) == *ending);
        let logs = run.outputs.iter().filter(|(file, _)| is_log(file));
        let logs = logs.filter_map(|(file, entry)| Some((file.clone(), entry.held_content()?)));
        let (mut written, mut room) =
            (Self::so_far(run.started, run.usage.time, [read(run.stdout)?, read(run.stderr)?]), 4 * LONGEST);
        for (file, content) in logs {
            if let Some(rest) = room.checked_sub(content.size.min(LONGEST)) {
                room = rest;
                written.logs.insert(file, read(content)?);
            }
        }
        Ok(written)
    }

    fn texts(&self) -> impl Iterator<Item = (Output<'_>, &[u8])> {
        let streams = self.streams.iter().enumerate().map(|(stream, text)| (Output::Stream(stream), &text[..]));
        streams.chain(self.logs.iter().map(|(file, text)| (Output::Log(file), &text[..])))
    }

    fn text(&self, output: Output) -> &[u8] {
        match output {
            Output::Stream(stream) => &self.streams[stream],
            Output::Log(file) => self.logs.get(file).map_or(&[], Vec::as_slice),
        }
    }
}

#[derive(Clone, Copy)]
enum Output<'a> {
    Stream(usize),
    Log(&'a BString),
}

pub struct Beginning {
    pub recorded: Written,
    /// Without its files.
    pub world: World,
    pub rules: Rules,
    pub world_changed: bool,
}

impl Beginning {
    /// Each output with the number of whole lines that all these runs have. A file that is as long as it was in
    /// the end is one that is written anew each time, and no log.
    fn shared<'s>(&'s self, runs: &[&Written]) -> Vec<(Output<'s>, usize)> {
        let share = |(output, whole): (Output<'s>, &[u8])| {
            let lines = runs.iter().map(|run| count_lines(run.text(output))).min().unwrap_or(0);
            (matches!(output, Output::Stream(_)) || (1..count_lines(whole)).contains(&lines)).then_some((output, lines))
        };
        self.recorded.texts().filter_map(share).collect()
    }

    /// The first of the runs is the one that is reported.
    pub fn judge(&self, runs: &[&Written]) -> Result<Vec<Outcome>> {
        let (shared, mut contents) = (self.shared(runs), HashMap::new());
        let mut cut = |written: &Written| {
            let (usage, nothing) = (Usage { time: written.seconds, ..Usage::default() }, Blob::of(b""));
            let (mut streams, mut outputs) = ([nothing; 2], BTreeMap::new());
            for (output, lines) in &shared {
                let text = first_lines(written.text(*output), *lines);
                let content = Blob::of(text);
                contents.insert(content, text.to_vec());
                match output {
                    Output::Stream(stream) => streams[*stream] = content,
                    Output::Log(file) => {
                        drop(outputs.insert((*file).clone(), Entry::new(Node::File(content), 0o644, 0)))
                    }
                }
            }
            let [stdout, stderr] = streams;
            Run { cell: None, started: written.started, exit: Exit::Code(0), usage, stdout, stderr, outputs }
        };
        let (recorded, runs) = (cut(&self.recorded), Vec::from_iter(runs.iter().map(|run| cut(run))));
        let side = |run| Side { run, world: &self.world };
        let replays = Vec::from_iter(runs.iter().map(|run| Replayed { side: side(run), slowed: false, pids: &[] }));
        let open = |content: Blob| -> Result<Box<dyn Read + Send>> {
            let text = contents.get(&content).ok_or_else(|| Error::new("an output is not at hand"))?;
            Ok(Box::new(Cursor::new(text.clone())))
        };
        let (rules, world_changed) = (&self.rules, self.world_changed);
        let case = Case { recorded: side(&recorded), replays: &replays, rules, world_changed, open: &open };
        let mut outcomes = outputs::judge(&case)?.outcomes;
        outcomes.retain(|outcome| outcome.id != OutcomeId::Exit);
        Ok(outcomes)
    }

    /// How far the run has come: in the program's own unit if it prints one, else in lines.
    pub fn reach(&self, run: &Written) -> Reach {
        let shared = self.shared(&[run]);
        let counted = shared.iter().flat_map(|(output, lines)| counts(self.recorded.text(*output), *lines));
        let in_lines = || {
            let of = self.recorded.streams.iter().map(|text| count_lines(text));
            let logs = shared.iter().skip(2).map(|(output, _)| count_lines(self.recorded.text(*output)));
            Reach { done: shared.iter().map(|(_, lines)| lines).sum(), of: of.chain(logs).sum(), unit: "line" }
        };
        counted.min_by_key(|(rank, reach)| (*rank, std::cmp::Reverse(reach.done))).map_or_else(in_lines, |it| it.1)
    }
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

fn first_lines(text: &[u8], lines: usize) -> &[u8] {
    &text[..text.lines_with_terminator().take(lines).map(<[u8]>::len).sum()]
}

/// For each unit that the text counts in, its rank and how many of them end within the first lines.
fn counts(text: &[u8], lines: usize) -> Vec<(usize, Reach)> {
    let Ok(counter) = &*COUNTER else { return Vec::new() };
    let mut last_lines: [HashMap<&[u8], usize>; UNITS.len()] = Default::default();
    for (index, line) in text.lines().enumerate() {
        for (_, [unit, number]) in counter.captures_iter(line).map(|found| found.extract()) {
            if let Some(rank) = UNITS.iter().position(|known| unit.eq_ignore_ascii_case(known.as_bytes())) {
                last_lines[rank].insert(number, index);
            }
        }
    }
    let reach = |(rank, last_lines): (usize, &HashMap<_, usize>)| {
        let done = last_lines.values().filter(|last| **last < lines).count();
        let unit = if UNITS[rank] == "iter" { "iteration" } else { UNITS[rank] };
        (rank, Reach { done, of: last_lines.len(), unit })
    };
    last_lines.iter().enumerate().filter(|(_, numbers)| numbers.len() > 2).map(reach).collect()
}
