//! Verdicts, and how they add up.

use serde::{Deserialize, Serialize};

/// How a replayed outcome stands to the recorded one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Shown only.
    Unjudged,
    /// An absolute time or size from other hardware.
    Incomparable,
    /// All is equal but for stamps, such as dates and process ids.
    Identical,
    /// Numbers agree within tolerance.
    Reproduced,
    /// Every result agrees and nothing is refuted, but some measurement is not confirmed.
    Consistent,
    /// The data cannot tell.
    Inconclusive,
    /// The results differ.
    Diverged,
}

impl Verdict {
    /// The worst of those that count; inconclusive if none does.
    pub(crate) fn overall(verdicts: impl IntoIterator<Item = Self>) -> Self {
        verdicts.into_iter().filter(|verdict| *verdict >= Self::Identical).max().unwrap_or(Self::Inconclusive)
    }
}
