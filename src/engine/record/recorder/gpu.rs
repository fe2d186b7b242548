//! Makes sure that the author's trials compute on the GPU that the traced runs used.

use std::time::Duration;

use super::{IN_PLACE, LONG_RUN, Recorder};
use crate::error::{Error, Result};
use crate::model::FailureCause;
use crate::session::Slot;
use crate::session::runner::{Job, Probe};

impl Recorder<'_, '_> {
    /// Traces the cells in the sandbox until it has seen that. Some cells may be meant for the CPU.
    pub(super) fn check_use_of_gpu(&mut self) -> Result<()> {
        let Some((runner, world)) = self.sandbox.as_ref().filter(|(runner, _)| runner.options.gpus.is_complete())
        else {
            return Ok(());
        };
        let (mut gaps, mut was_cut_short, mut unused) = (Vec::new(), false, None);
        for cell in self.meter.cells() {
            let job = self.meter.job(world, Slot::warm_up(cell), Duration::MAX);
            let job = Job { time_limit: Duration::from_secs_f64(LONG_RUN), keeps_outputs: false, ..job };
            let ran = runner.run_job(world, &job, Probe::Traced, 0)?;
            was_cut_short |= ran.failure_cause() == Some(FailureCause::Timeout) || job.watcher.is_interrupted();
            gaps.extend(ran.trace.into_iter().flat_map(|trace| trace.gaps));
            unused = runner.options.gpus.left_unused(&gaps);
            if unused.is_none() {
                break;
            }
        }
        match unused {
            Some(lack) if was_cut_short => self.remarks.push(format!("the command {lack} in its first minute")),
            Some(lack) => {
                let error = Error::new(format!("the trials cannot run in the sandbox: the command {lack}"));
                return Err(error.with_hint(IN_PLACE));
            }
            None => {}
        }
        Ok(())
    }
}
