//! Tells a hybrid that crashed or hung from one that has a result.

use std::time::Duration;

use bstr::{BString, ByteSlice};

use super::{Bench, Trial};
use crate::error::Result;
use crate::model::{Blob, Exit};
use crate::search::{Set, Stopped};
use crate::session::Slot;

impl Bench<'_> {
    /// It ended as neither end does. Two failures with one status are told apart by their last words.
    pub(super) fn has_crashed(&mut self, trial: &Trial, slot: Slot) -> Result<bool, Stopped> {
        let Some(ends) = self.ends.clone() else { return Ok(false) };
        for end in ends.iter().filter(|_| !trial.has_failed) {
            let first = self.kept_at(end, slot, 0)?;
            if first.run.exit == trial.run.exit
                && (first.run.exit == Exit::Code(0)
                    || first.complaint == trial.complaint
                    || first.complaint != self.kept_at(end, slot, 1)?.complaint)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// It complained where neither end does, as a pipeline does that hides the failure of a part.
    pub(super) fn has_complained(&mut self, trial: &Trial, cell: u32) -> Result<bool, Stopped> {
        let Some([first, last]) = self.ends.clone().filter(|_| trial.run.stderr.size > 0) else { return Ok(false) };
        Ok(self.kept(&first, cell, 0)?.run.stderr.size + self.kept(&last, cell, 0)?.run.stderr.size == 0)
    }

    /// A hybrid that takes far longer than both ends has hung.
    pub(super) fn patience(&self, world: &Set, slot: Slot) -> Duration {
        let ends = self.ends.iter().filter(|ends| !ends.contains(world)).flatten();
        let times = ends.filter_map(|end| Some(self.kept.get(&(end.clone(), slot))?.plain.first()?.run.usage.time));
        times.reduce(f64::max).map_or(Duration::MAX, |longest| Duration::from_secs_f64(5.0 + 10.0 * longest))
    }

    /// The first plain words of the last line: paths and numbers are left out, since they differ for other reasons.
    pub(super) fn last_words(&self, stderr: Blob) -> Result<BString> {
        let text = self.meter.read(stderr)?;
        let words = text.trim_end().lines().next_back().unwrap_or_default().fields();
        let plain = words.filter(|word| !word.iter().any(|byte| byte.is_ascii_digit() || *byte == b'/'));
        Ok(bstr::join(" ", plain.take(4)).into())
    }
}
