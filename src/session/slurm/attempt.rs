//! One try at a piece of work: how it ended, whether that counts against it, and what the user is told.

use std::time::Instant;

use super::Work;
use super::client::{Script, State};
use super::task::Ending;
use crate::error::{Error, Result};
use crate::formats::spec::tail;
use crate::session::journal::Journal;

/// A task that got further before its time ran out or it was pre-empted has not failed. This many times.
const MOST_CONTINUATIONS: u32 = 100;
const SHARE_THEM: &str = "the store (--store), the project and evarc must be on a file system that the nodes share";

#[derive(Clone)]
pub struct Attempt {
    pub work: Work,
    /// The node that it waits for.
    pub node: Option<String>,
    pub failures: u32,
    continuations: u32,
    /// That of its task, once it is submitted.
    pub name: String,
    pub state: State,
    pub state_since: Instant,
}

pub enum End {
    Told(Ending),
    /// With Slurm's word for it, and the script's exit code.
    Died(String, u32),
    /// Its node stayed busy.
    Impatient,
}

impl Attempt {
    pub fn new(work: Work) -> Self {
        let node = if let Work::Trials(share) = &work { share.node.clone() } else { None };
        let (name, state, state_since) = (String::new(), State::Pending, Instant::now());
        Self { work, node, failures: 0, continuations: 0, name, state, state_since }
    }

    pub fn submitted_as(self, batch: &str, index: usize) -> Self {
        Self { name: format!("{batch}-{index}"), state_since: Instant::now(), ..self }
    }

    pub fn batch(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    /// Counts an end that left work undone.
    pub fn count(&mut self, end: &End, has_advanced: bool) {
        let is_blameless = matches!(end, End::Impatient) || has_advanced && end.is_any(["TIMEOUT", "PREEMPTED"]);
        match is_blameless && self.continuations < MOST_CONTINUATIONS {
            true => self.continuations += 1,
            false => self.failures += 1,
        }
    }

    /// The next try at work that this one left undone.
    pub fn followed_by(&self, work: Work, end: &End) -> Self {
        let leaves_node = matches!(end, End::Impatient) || end.is_any(["NODE_FAIL", "BOOT_FAIL"]);
        let next = Self::new(work);
        let node = next.node.filter(|_| !leaves_node);
        Self { node, failures: self.failures, continuations: self.continuations, ..next }
    }

    /// Why it left work undone. Fails where no task can ever succeed.
    pub fn cause(&self, end: &End, script: &Script, journal: &Journal) -> Result<Error> {
        let (word, code) = match end {
            End::Told(Ok(_)) => return Ok(Error::new("its trials are not all there")),
            End::Told(Err(problem)) => return Ok(problem.clone().into()),
            End::Impatient => return Ok(Error::new("the node that began its trials stays busy")),
            End::Died(word, code) => (word, *code),
        };
        if let Some(unseen) = script.unseen(code) {
            let error = Error::new(unseen).with_hint(SHARE_THEM);
            return if journal.names("log").is_empty() { Err(error) } else { Ok(error) };
        }
        let printed = std::fs::read(journal.path(&self.name, "err"));
        let hint = match word.as_str() {
            "TIMEOUT" => Some("allow more with --time"),
            "OUT_OF_MEMORY" => Some("ask for more, as with --sbatch=--mem=16G"),
            "CANCELLED" => None,
            _ => printed.is_err().then_some(SHARE_THEM),
        };
        let printed = printed.ok().filter(|text| !text.is_empty()).map(|text| tail("stderr", &text));
        let error = Error::new(format!("its job ended as {word}{}", printed.unwrap_or_default()));
        Ok(hint.into_iter().fold(error, Error::with_hint))
    }
}

impl End {
    fn is_any(&self, words: [&str; 2]) -> bool {
        matches!(self, Self::Died(word, _) if words.contains(&word.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::journal::Share;

    /// The failures of the next try at trials that were begun on a node, and whether it waits for that node.
    fn after(end: End, has_advanced: bool) -> (u32, bool) {
        let work = Work::Trials(Share { node: Some("n1".into()), ..Share::default() });
        let mut attempt = Attempt::new(work.clone());
        attempt.count(&end, has_advanced);
        let next = attempt.followed_by(work, &end);
        (next.failures, next.node.is_some())
    }

    #[test]
    fn running_out_of_time_is_a_failure_only_without_progress() {
        assert_eq!(after(End::Died("TIMEOUT".into(), 0), true), (0, true));
        assert_eq!(after(End::Died("TIMEOUT".into(), 0), false), (1, true));
    }

    #[test]
    fn a_node_that_is_broken_or_stays_busy_is_left() {
        assert_eq!(after(End::Died("NODE_FAIL".into(), 0), true), (1, false));
        assert_eq!(after(End::Impatient, false), (0, false));
    }
}
