//! What the user asks of explain and of sensitivity.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::model::component::Key;
use crate::session::Changes;

/// What to explain, and what the runs are given.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// The names of the outcomes to look at. By default, all that differ.
    pub outcomes: Vec<String>,
    /// No run is started that would end after this time. By default ten minutes, or the time of fifty runs.
    pub budget: Option<Duration>,
    /// Variables to set in every run, such as withheld secrets.
    pub env: Vec<(OsString, OsString)>,
    /// Paths, each with the local file that takes its place in every run.
    pub with: Vec<(PathBuf, PathBuf)>,
    /// Let the runs use this machine's network.
    pub network: bool,
}

impl ExplainOptions {
    pub(crate) fn supplies(&self) -> Changes {
        Changes { env: self.env.clone(), with: self.with.clone(), network: self.network, ..Changes::default() }
    }

    pub(crate) fn check_names(&self, known: &[String]) -> Result<()> {
        let unknown = self.outcomes.iter().find(|name| !known.contains(name) && !is_claim(name));
        let hint = || format!("among the outcomes are {}", known[..known.len().min(12)].join(", "));
        unknown.map_or(Ok(()), |name| Err(Error::new(format!("no outcome is named `{name}`")).with_hint(hint())))
    }

    pub(crate) fn names_a_claim(&self) -> bool {
        self.outcomes.iter().any(|name| is_claim(name))
    }

    pub(crate) fn wants(&self, outcome: &str) -> bool {
        self.outcomes.is_empty() || self.outcomes.iter().any(|name| name == outcome)
    }
}

fn is_claim(outcome: &str) -> bool {
    matches!(Key::named(outcome), Key::Claim(_))
}
