//! Decides whether replays agree with a recorded run. `docs/verdicts.md` states the rules.
//!
//! All versions of an output are read side by side, once, so that one pass shows both how the replay
//! differs from the recording and how the replays differ from each other.

mod content;
mod decide;
mod files;
mod findings;
mod packed;
mod pairing;
mod setting;
mod sides;
#[cfg(test)]
mod tests;
mod text;

use std::io::Read;

use decide::{Evidence, Examined};
use findings::{Change, Findings};
use setting::Setting;
use sides::Sides;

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
    /// It was paused at intervals. That can show a field to be volatile, but never a run to be nondeterministic.
    pub slowed: bool,
    /// Its process ids in order, if they are known and did not follow `pid_shift`.
    pub pids: &'a [u32],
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
}

pub fn check_rules(rules: &Rules) -> Result<()> {
    setting::Ignored::new(rules).map(drop)
}

pub fn judge(case: &Case) -> Result<Judgement> {
    let sides = Sides::of(case)?;
    let mut setting = Setting::new(case, &sides)?;
    let evidence = Evidence::of(case);
    let rows = pairing::rows(&sides, &mut setting, evidence);

    let mut examined = vec![exit(&sides), stdout(&sides, &setting, case.rules)?, stderr(&sides)];
    for row in rows {
        examined.push(files::examine(row, &setting)?);
    }
    Ok(decide::decide(examined, evidence))
}

fn exit(sides: &Sides<Side>) -> Examined {
    let mut findings = Findings::default();
    sides.map(|side| side.run.exit).align(&mut findings, |a, b| (a != b).then(|| Change::new("", "status", a, b)));
    Examined::new(OutcomeId::Exit, findings)
}

fn stdout(sides: &Sides<Side>, setting: &Setting, rules: &Rules) -> Result<Examined> {
    let contents = sides.map(|side| side.run.stdout);
    if rules.ignore_stdout && !contents.agree() {
        return Ok(Examined::unjudged(OutcomeId::Stdout, "differs; it is the harness's report"));
    }
    let findings = content::examine(contents, b"", setting, Findings::default());
    Ok(Examined::new(OutcomeId::Stdout, findings.context("cannot compare stdout")?))
}

fn stderr(sides: &Sides<Side>) -> Examined {
    let (recorded, replayed) = (sides.recorded().map(|side| side.run.stderr), sides.first().run.stderr);
    if recorded == Some(replayed) {
        Examined::same(OutcomeId::Stderr)
    } else {
        Examined::unjudged(OutcomeId::Stderr, "differs")
    }
}
