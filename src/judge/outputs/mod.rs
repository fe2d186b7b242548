//! Decides whether replays agree with a recorded run. `docs/verdicts.md` has the main rules.
//!
//! All versions of an output are read side by side, once, so that one pass shows both how the replay
//! differs from the recording and how the replays differ from each other.

mod arrays;
mod behaviour;
mod columns;
mod content;
mod decide;
mod files;
mod findings;
mod packed;
mod pairing;
pub mod pictures;
mod places;
mod rounds;
mod setting;
mod sides;
#[cfg(test)]
mod tests;
mod text;

use std::io::Read;

pub use behaviour::{MOST_SLOWED_RUNS, is_precise};
use decide::Examined;
use findings::{Change, Findings, Leniency};
use pairing::Row;
use places::Place;
pub use rounds::{MARGIN, Round, judge_rounds};
use setting::Setting;
use sides::Sides;
pub use text::printed_numbers;

use crate::error::{Context, Result};
use crate::model::{Blob, Outcome, OutcomeId, Rules, Run, World};

/// A run, and the world as it was before it.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub run: &'a Run,
    pub world: &'a World,
}

#[derive(Clone, Copy)]
pub struct Replayed<'a> {
    pub side: Side<'a>,
    /// Its clocks ran fast, and it was paused at intervals. That shows which fields are measurements.
    pub slowed: bool,
    /// Its process ids in order, if they are known and did not follow `pid_shift`.
    pub pids: &'a [u32],
}

impl Replayed<'_> {
    /// A run that does not survive being slowed shows nothing.
    fn is_usable(&self, first: &Self) -> bool {
        !self.slowed || self.side.run.exit == first.side.run.exit
    }
}

pub struct Case<'a> {
    pub recorded: Side<'a>,
    /// At least one. The first is not slowed, and is the one that is reported.
    pub replays: &'a [Replayed<'a>],
    pub rules: &'a Rules,
    pub world_changed: bool,
    pub open: &'a dyn Fn(Blob) -> Result<Box<dyn Read + Send>>,
}

#[derive(Clone, Debug)]
pub struct Judgement {
    /// `exit`, `stdout`, `stderr`, then the files by name.
    pub outcomes: Vec<Outcome>,
    pub wants: Wants,
}

/// The run that could still change a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wants {
    Nothing,
    Rerun,
    SlowedRerun,
    /// One that is slowed in a gentler way, since an earlier one failed.
    PausedRerun,
}

pub fn check_rules(rules: &Rules) -> Result<()> {
    setting::Ignored::new(rules).map(drop)
}

pub fn judge(case: &Case) -> Result<Judgement> {
    let sides = Sides::of(case)?;
    let mut setting = Setting::new(case, &sides)?;
    let rows = pairing::rows(&sides, &mut setting);
    let is_hidden = |row: &Row| places::of(*sides.first(), row.name) >= Place::Cache || row.is_withheld();
    let has_results = rows.iter().all(|row| !is_hidden(row)) || !rows.iter().all(is_hidden) || prints_a_number(case)?;

    let (stdout, stderr) = (sides.map(|side| side.run.stdout), sides.map(|side| side.run.stderr));
    let mut examined = vec![
        exit(&sides, &setting),
        stream(OutcomeId::Stdout, stdout, Findings::default(), &setting, case.rules)?,
        stream(OutcomeId::Stderr, stderr, Findings::with(Leniency::OnlyNumbers), &setting, case.rules)?,
    ];
    for row in rows {
        examined.push(files::examine(row, &setting, has_results)?);
    }
    Ok(decide::decide(examined, setting.evidence))
}

/// A few words without a number, such as `done`, are no result.
fn prints_a_number(case: &Case) -> Result<bool> {
    const FEW_WORDS: u64 = 200;
    let stdout = case.recorded.run.stdout;
    if stdout.size == 0 || stdout.size > FEW_WORDS {
        return Ok(stdout.size > 0);
    }
    Ok(content::read_up_to(&mut (case.open)(stdout)?, FEW_WORDS)?.iter().any(u8::is_ascii_digit))
}

fn exit(sides: &Sides<Side>, setting: &Setting) -> Examined {
    let mut findings = Findings::default();
    sides.map(|side| side.run.exit).align(&mut findings, |a, b| (a != b).then(|| Change::new("", "status", a, b)));
    Examined::new(OutcomeId::Exit, findings, setting)
}

fn stream(
    id: OutcomeId,
    contents: Sides<Blob>,
    findings: Findings,
    setting: &Setting,
    rules: &Rules,
) -> Result<Examined> {
    if rules.ignore_stdout && !contents.agree() {
        return Ok(Examined::unjudged(id, "differs; it is the harness's report"));
    }
    let findings =
        content::examine(contents, b"", setting, findings).with_context(|| format!("cannot compare {id}"))?;
    Ok(Examined::new(id, findings, setting))
}
