//! Judges measurements against others, by statistics.

mod changed;
mod compare;
mod draws;
pub mod gauge;
mod replay;
#[cfg(test)]
pub mod tests;

pub use changed::{ChangedRound, changed_rounds};
pub use compare::{Compared, Comparison, Standing, compare};
pub use draws::place_single_draws;
pub use gauge::{Pairing, UNSEEN_DRIFT};
pub use replay::{Judgement, first_look, judge_edited, judge_replay};
