//! Whether a cell's first run draws anew or has the recorded chance.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{ReplayOptions, live};
use crate::error::{ErrorKind, Result};
use crate::formula;
use crate::model::chance::{Chance, Pinning};
use crate::model::component::Key;
use crate::model::{Bundle, SampleKind};
use crate::session::runner::{Job, Observation, Probe};
use crate::session::stage::Stage;
use crate::session::{Meter, Slot};

/// From this many seconds, no run is spent on finding out that the recorded chance is needed.
const LONG_RUN: f64 = 20.0;

/// What the runs of a replay may be served. A real server must not see keys that anyone can compute.
pub fn offered(recorded: &Bundle, options: &ReplayOptions) -> Option<Arc<Chance>> {
    let chance = &recorded.world.as_ref()?.chance;
    (!chance.is_empty() && !options.fresh && !options.network).then(|| chance.pinning(Pinning::Seeds).into())
}

pub struct First {
    pub ran: Observation,
    /// The recorded chance, if it had that.
    pub held: Option<Arc<Chance>>,
    /// The runs that it took to learn that a declared result needs it.
    pub discarded: usize,
}

/// The first run of a cell. Where the recorded run is its own only trial, the declared results decide how it is run.
pub fn run(
    recorded: &Bundle,
    offered: Option<Arc<Chance>>,
    stage: &Stage,
    meter: &Meter,
    job: Job,
    probe: Probe,
    is_only_run: bool,
) -> Result<First> {
    let run = |chance: &Option<Arc<Chance>>| {
        let job = Job { chance: chance.clone(), ..job.clone() };
        let ran = match stage.runner.run_job(&stage.world, &job, probe, 0) {
            Err(error) if error.kind() == ErrorKind::TracingForbidden && !stage.takes_host_software => {
                stage.runner.run_job(&stage.world, &job, Probe::Plain, 0)?
            }
            result => result?,
        };
        Ok(First { held: chance.clone().filter(|_| ran.dealt.is_some()), ran, discarded: 0 })
    };
    let trials = Vec::from_iter(recorded.samples.iter().filter(|sample| sample.kind == SampleKind::Trial));
    let has_timed_trials = trials.iter().any(|trial| !trial.traced);
    if offered.is_none() || has_timed_trials && !is_only_run {
        return run(&None);
    } else if is_only_run || recorded.runs.iter().any(|run| run.usage.time >= LONG_RUN) {
        return run(&offered);
    }
    let fresh: First = run(&None)?;
    if live::has_missed(&fresh.ran) && !recorded.withholds(&Key::Entropy) {
        // What it asks may be drawn at random.
        return Ok(First { discarded: 1, ..run(&offered)? });
    }
    let ([trial], quantities) = (&trials[..], &meter.evaluation.quantities) else { return Ok(fresh) };
    let results = |values: &BTreeMap<String, f64>| -> Vec<_> {
        let results = quantities.iter().filter(|it| !it.source.is_usage() && !formula::is_performance(it));
        results.map(|quantity| values.get(&quantity.name).map(|value| value.to_bits())).collect()
    };
    let of =
        |first: &First| meter.measure(&stage.world, Slot::warm_up(0), &first.ran).map(|it| results(&it.sample.values));
    let (then, now) = (results(&trial.values), of(&fresh)?);
    if then == now {
        return Ok(fresh);
    }
    let held = run(&offered)?;
    let with_chance = of(&held)?;
    Ok(if with_chance == then {
        First { discarded: 1, ..held }
    } else if with_chance == now || !stage.is_changed || !held.ran.dealt.is_some_and(|dealt| dealt.is_in_step) {
        First { discarded: 1, ..fresh }
    } else {
        First { discarded: 2, ..if of(&run(&offered)?)? == with_chance { held } else { fresh } }
    })
}
