//! `--network` on a recording of HTTP exchanges: asks the real servers once, and keeps what they say.
//!
//! All later runs are served those new replies. So a reader pays for one run, and the replies are a component like any
//! other, which can be swapped.

use super::Replay;
use crate::error::Result;
use crate::model::http::Traffic;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Bundle, FailureCause, Outcome, OutcomeId, Verdict};
use crate::session::runner::{Job, Observation, Probe};
use crate::session::stage::Stage;
use crate::session::{Meter, Slot, Workspace};

/// A run that computes for this many seconds is not made again just to be served.
const LONG_RUN: f64 = 60.0;

/// Returns each cell's run where it has to stand as the first: it is long, or its requests differ each time.
pub fn ask_servers(
    workspace: &Workspace,
    recorded: &Bundle,
    stage: &mut Stage,
    meter: &Meter,
    cells: &[u32],
    probe: Probe,
) -> Result<Vec<(u32, Observation)>> {
    let Some(before) = stage.world.http.clone().filter(|_| stage.runner.answering.is_live) else {
        return Ok(Vec::new());
    };
    let writes = before.by_key().into_iter().filter(|(_, exchanges)| exchanges[0].request.is_write());
    let writes = Vec::from_iter(writes.map(|(key, exchanges)| (key.bare(), exchanges.len())));
    if !writes.is_empty() {
        workspace.watcher.remark(&Note::from(Notice::RepeatsWrites(writes)).to_string());
    }
    let mut traffic = Traffic { trust: before.trust, spared: before.spared, keys: before.keys, ..Traffic::default() };
    let mut runs = Vec::new();
    for &cell in cells {
        workspace.watcher.step(&recorded.outcome_name("asking the servers", Some(cell)));
        let mut ran = stage.runner.run_job(&stage.world, &stage.job(meter, Slot::warm_up(cell)), probe, 0)?;
        traffic.extend(std::mem::take(&mut ran.passed.traffic));
        runs.push((cell, ran));
    }
    (stage.world.http, stage.runner.answering.is_live) = (Some(traffic), false);
    let mut standing = Vec::new();
    for (cell, live) in runs {
        let job = Job { keeps_outputs: false, ..stage.job(meter, Slot::warm_up(cell)) };
        let is_long = live.run.usage.cpu_time >= LONG_RUN;
        let misses = || stage.runner.run_job(&stage.world, &job, Probe::Plain, 0).map(|it| it.passed.miss.is_some());
        let is_new_each_time = !is_long && misses()?;
        stage.runner.answering.is_live |= is_new_each_time || meter.changes_by_round(&stage.world, cell);
        standing.extend((is_long || is_new_each_time).then_some((cell, live)));
    }
    Ok(standing)
}

impl Replay<'_> {
    /// A run that was ended for a miss has no results, so that is its one outcome.
    pub(super) fn note_miss(&self, outcomes: &mut Vec<Outcome>, failures: &[Notice]) {
        if failures.iter().any(|failure| matches!(failure, Notice::Missed { .. })) {
            outcomes.retain(|outcome| outcome.verdict == Verdict::Diverged && self.meter.evaluation.is_matrix());
            let detail = Some("has no recorded reply to a request, so the run was ended".into());
            outcomes
                .insert(0, Outcome { detail, ..Outcome::new(OutcomeId::Figure("http".into()), Verdict::Inconclusive) });
        }
    }
}

pub fn has_missed(ran: &Observation) -> bool {
    ran.failure_cause() == Some(FailureCause::Miss)
}
