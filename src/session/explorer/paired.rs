//! Two of a search's worlds side by side, in a session of their own that logs one figure.

use super::FigureWatch;
use crate::error::{Error, Result};
use crate::model::{Evaluation, Sample, SampleKind};
use crate::search::{Age, PairedRounds, Set, Stopped, Wants};
use crate::session::{Assessment, Executor, Meter, RunLog, RunSpec, Session, Slot, Unwatched};

const FIGURE: &str = "figure";

struct Sides<'w, 'b, 'a> {
    watch: &'w mut FigureWatch<'b, 'a>,
    /// The first is the control.
    worlds: [&'w Set; 2],
}

impl Executor for Sides<'_, '_, '_> {
    fn run(&mut self, spec: RunSpec, log: &mut RunLog) -> Result<()> {
        let Slot { kind, round, .. } = spec.slot;
        let seen = self.watch.see(self.worlds[side_of(kind)], Age::Fresh);
        let number = seen.map_err(|Stopped| Error::new("the search was stopped"))?.and_then(|seen| seen.number);
        let values = [(FIGURE.into(), number.unwrap_or(f64::NAN))].into();
        log.samples.push(Sample { kind, round, values, ..Sample::default() });
        Ok(())
    }
}

fn side_of(kind: SampleKind) -> usize {
    usize::from(kind == SampleKind::Trial)
}

impl PairedRounds for &mut FigureWatch<'_, '_> {
    fn works(&mut self, world: &Set) -> Result<bool, Stopped> {
        Ok(self.see(world, Age::Any)?.is_some())
    }

    /// The explorer keeps the budget, reports progress, and knows why a run failed.
    fn pair(&mut self, worlds: [&Set; 2], seed: u64, first: u32, wants: Wants) -> Result<(), Stopped> {
        let evaluation = Evaluation::of_command(1, Vec::new(), seed);
        let meter = Meter::new(&evaluation, self.explorer.workspace).map_err(|_| Stopped)?;
        let mut session = Session::new(Sides { watch: self, worlds }, &meter, &Unwatched);
        (session.schedule.is_paired, session.schedule.is_calibrated, session.log.rounds) = (true, false, first);
        let assess = |log: &RunLog| {
            let mut rounds = vec![[f64::NAN; 2]; (log.rounds - first) as usize];
            for sample in &log.samples {
                rounds[(sample.round - first) as usize][side_of(sample.kind)] = sample.values[FIGURE];
            }
            Ok(wants(&rounds).map_or(Assessment::Settled(()), |count| Assessment::WantsRounds(first + count as u32)))
        };
        session.settle(assess).map_err(|_| Stopped)
    }
}
