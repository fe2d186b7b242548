//! Finds the files that an untraced trial wanted and that the traced runs did not use.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::{Recorder, WORTH_SAVING};
use crate::error::Result;
use crate::model::{Exit, FailureCause, Run};
use crate::session::meter::Measured;
use crate::session::runner::{Job, Observation, Probe};

/// A program may pick its files by chance, so looking for one can take many traced runs: this many, as time allows.
const MOST_PROBES: u32 = 40;
/// Each probe may show only the next file of a chain. After this many, the real file system is asked.
const PROBES_OF_CHAIN: u32 = 3;

/// What may give away that a run missed a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Symptom {
    exit: Exit,
    complaints: usize,
}

impl Recorder<'_, '_> {
    /// Where it has, the world holds the file now.
    pub(super) fn has_missed_a_file(
        &mut self,
        job: &Job,
        ran: &Observation,
        measured: &Measured,
        is_new_command: bool,
    ) -> Result<bool> {
        let asker = job.answering.asker;
        let has_asked = |this: &Self| this.builder.world.http.as_ref().is_some_and(|it| it.has_asked(asker));
        // A command that changes by round makes requests of its own, which only the real servers can answer.
        if ran.passed.miss.is_some() && is_new_command && !has_asked(self) {
            self.trace_again(job)?;
            self.refresh_world()?;
            return Ok(has_asked(self));
        }
        if let Some(trace) = &ran.trace {
            return Ok(self.fetch(&trace.lacking)? && self.complete_world(job, None).map(|_| true)?);
        }
        let has_read_placeholder = match &ran.placeholders_read {
            Some(files) => self.fetch(files)?,
            None => self.complete_world(job, None)?,
        };
        if has_read_placeholder {
            return Ok(true);
        }
        if !matches!(ran.failure_cause(), None | Some(FailureCause::Error | FailureCause::Server)) {
            return Ok(false);
        }
        let cell = measured.sample.cell as usize;
        let first = self.traced[cell].run.clone();
        let (usual, symptom) = (self.symptom(&first)?, self.symptom(&ran.run)?);
        let affordable = ((WORTH_SAVING / first.usage.time) as u32).min(MOST_PROBES);
        if symptom.exit != usual.exit && symptom.exit != Exit::Code(0)
            || symptom.complaints > usual.complaints
            || !measured.unread.is_empty()
        {
            return self.complete_world(job, Some((symptom, affordable)));
        }
        let is_different = (ran.run.stdout, ran.run.stderr) != (first.stdout, first.stderr);
        if is_different && !is_new_command && self.traced[cell].idle_probes < affordable.div_ceil(4) {
            let has_missed = self.complete_world(job, None)?;
            self.traced[cell].idle_probes = if has_missed { 0 } else { self.traced[cell].idle_probes + 1 };
            return Ok(has_missed);
        }
        Ok(false)
    }

    fn symptom(&self, run: &Run) -> Result<Symptom> {
        let text = self.meter.read(run.stderr)?.to_ascii_lowercase();
        let complaints = ["no such file", "not found", "permission denied", "no space left"]
            .iter()
            .map(|words| text.find_iter(words).count());
        Ok(Symptom { exit: run.exit, complaints: complaints.sum() })
    }

    /// Traces the job until it lacks nothing that this machine has, and says whether it did lack something.
    /// With `sought`, it gets that many tries to show the symptom again.
    pub(super) fn complete_world(&mut self, job: &Job, sought: Option<(Symptom, u32)>) -> Result<bool> {
        let job = Job { is_timed: false, keeps_outputs: false, ..job.clone() };
        let (mut fruitful, mut idle) = (0, 0);
        while fruitful < PROBES_OF_CHAIN {
            let probe = self.in_sandbox(&job, Probe::Traced)?;
            if self.fetch(&probe.trace.map(|trace| trace.lacking).unwrap_or_default())? {
                fruitful += 1;
                continue;
            }
            idle += 1;
            let shown = self.symptom(&probe.run)?;
            if fruitful > 0 || sought.is_none_or(|(symptom, tries)| symptom == shown || idle >= tries) {
                return Ok(fruitful > 0);
            }
        }
        self.trace_again(&job)?;
        self.refresh_world()?;
        Ok(true)
    }

    fn fetch(&mut self, wanted: &BTreeSet<BString>) -> Result<bool> {
        let has_grown = !wanted.is_empty() && self.builder.fetch(wanted)?;
        if has_grown {
            self.has_grown = true;
            self.refresh_world()?;
        }
        Ok(has_grown)
    }
}
