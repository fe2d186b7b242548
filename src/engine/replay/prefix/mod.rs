//! A long single command is judged as its output comes. A quick replay ends it early, and has only that to go by.

mod beginning;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use beginning::{Beginning, Written};
use watch::{Cut, Watch};

use super::first_run::First;
use super::{Replay, ReplayOptions, ReplayReport};
use crate::error::Result;
use crate::model::judgement::Note;
use crate::model::notice::{Notice, Reach};
use crate::model::{Bundle, FailureCause, Outcome, Verdict, World};
use crate::session::Workspace;
use crate::session::runner::Job;
use crate::session::stage::Stage;

/// In seconds. A shorter run is over before a look at it could help.
const WORTH_FOLLOWING: f64 = 2.0;
/// Of the budget, for ending the run and keeping the replay.
const MOST_RESERVED: Duration = Duration::from_secs(5);

pub struct Following<'a> {
    workspace: &'a Workspace,
    beginning: Arc<Beginning>,
    deadline: Option<Instant>,
}

/// What there is of runs that were ended early.
pub struct Prefix {
    outcomes: Vec<Outcome>,
    reach: Reach,
    runs: usize,
}

fn differs(outcome: &Outcome) -> bool {
    outcome.counts && outcome.verdict == Verdict::Diverged
}

impl<'a> Following<'a> {
    /// `start` is that of the whole replay.
    pub fn of(
        workspace: &'a Workspace,
        recorded: &Bundle,
        options: &ReplayOptions,
        stage: &Stage,
        start: Instant,
    ) -> Result<Option<Self>> {
        let is_single = !recorded.evaluation_or_command().is_matrix();
        let Some(run) = recorded.runs.first().filter(|run| is_single && run.usage.time >= WORTH_FOLLOWING) else {
            return Ok(None);
        };
        let beginning = Beginning {
            recorded: Written::by(run, &workspace.staging)?,
            world: World {
                project: stage.world.project.clone(),
                process: stage.world.process.clone(),
                ..World::default()
            },
            rules: recorded.rules.clone(),
            world_changed: stage.is_changed,
        };
        let budget = options.budget.filter(|_| options.quick);
        let deadline = budget.and_then(|budget| start.checked_add(budget - (budget / 10).min(MOST_RESERVED)));
        Ok(Some(Self { workspace, beginning: beginning.into(), deadline }))
    }

    pub fn may_cut(&self) -> bool {
        self.deadline.is_some()
    }

    /// One run cannot tell a change from chance, so a run that is ended at a difference is started once more.
    pub fn run(&self, job: &Job, run: impl Fn(Job) -> Result<First>) -> Result<(First, Option<Prefix>)> {
        let mut earlier = None;
        loop {
            let watcher = self.workspace.watcher.clone();
            let watch = Watch::new(self.beginning.clone(), watcher, self.deadline, earlier.clone());
            let mut job = Job { follower: Some(watch.clone()), ..job.clone() };
            if self.may_cut() && job.process.variable("PYTHONUNBUFFERED").is_none() {
                // Python would hold its lines back for as long as the run takes.
                job.process.set_variable("PYTHONUNBUFFERED", "1");
            }
            let first = run(job)?;
            let Some(cut) = watch.cut().filter(|_| first.ran.failure_cause() == Some(FailureCause::Interrupted)) else {
                return Ok((First { discarded: first.discarded + usize::from(earlier.is_some()), ..first }, None));
            };
            let written = Written::by(&first.ran.run, &self.workspace.staging)?;
            if cut == Cut::AtDeadline || earlier.is_some() {
                return Ok((first, Some(self.judge(&written, earlier.as_ref())?)));
            }
            earlier = Some(written);
        }
    }

    fn judge(&self, last: &Written, earlier: Option<&Written>) -> Result<Prefix> {
        let mut outcomes = self.beginning.judge(&[last])?;
        let of_both = earlier.map(|earlier| self.beginning.judge(&[last, earlier])).transpose()?.unwrap_or_default();
        for outcome in &mut outcomes {
            match of_both.iter().find(|it| it.id == outcome.id && it.counts && it.verdict >= Verdict::Inconclusive) {
                Some(repeated) => *outcome = repeated.clone(),
                None if differs(outcome) => outcome.verdict = Verdict::Inconclusive,
                None => {}
            }
        }
        Ok(Prefix { outcomes, reach: self.beginning.reach(last), runs: 1 + usize::from(earlier.is_some()) })
    }
}

impl Replay<'_> {
    pub(super) fn judge_prefix(&self, mut report: ReplayReport, prefix: Prefix, had_chance: bool) -> ReplayReport {
        let Prefix { mut outcomes, reach, runs } = prefix;
        let worst =
            |outcomes: &[Outcome]| Verdict::overall(outcomes.iter().filter(|it| it.counts).map(|it| it.verdict));
        let mut notices = Vec::new();
        if worst(&outcomes) >= Verdict::Inconclusive {
            let lacks = self.setting.lacks();
            for outcome in outcomes.iter_mut().filter(|outcome| differs(outcome) && !lacks.is_empty()) {
                outcome.verdict = Verdict::Inconclusive;
            }
            notices.extend(lacks.into_iter().chain(self.setting.suspects()));
            notices.push(Notice::EndedAtDifference { reach, is_settled: worst(&outcomes) == Verdict::Diverged });
        } else if reach.done == 0 {
            outcomes
                .iter_mut()
                .take(1)
                .for_each(|it| it.overrule(Verdict::Inconclusive, Some("has not come far".into())));
            notices.push(Notice::NothingSoFar(self.options.budget.unwrap_or_default()));
        } else {
            notices.extend([Notice::EndedInAgreement].into_iter().chain(had_chance.then_some(Notice::HadChance)));
        }
        report.scope.unconfirmed = outcomes.iter().filter(|it| it.counts).map(|it| it.measurements).sum();
        (report.verdict, report.scope.prefix) = (worst(&outcomes).max(Verdict::Consistent), Some(reach));
        report.notes.extend(notices.into_iter().map(Note::from));
        ReplayReport { outcomes, runs, ..report }
    }
}
