//! What samples say: the formula language, and the reports built on it. Pure: no files, processes or clocks.

pub mod audit;
mod changed;
mod compare;
mod compile;
mod formula;
mod gauge;
mod headline;
mod machines;
mod mistake;
mod nature;
mod ranking;
mod reading;
mod replay;
mod select;
pub mod shown;
mod study;
pub mod subset;
mod summary;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod unit;
mod validate;

pub use changed::{ChangedRound, changed_rounds};
pub use compare::{Compared, Comparison, Standing, compare};
pub use compile::{Owner, check_formulas};
pub use gauge::{Pairing, Scale};
pub use machines::mixture;
pub use mistake::Mistake;
pub use nature::{is_known_quantity, is_performance};
pub use ranking::Ranking;
pub use replay::{Judgement, Outcome, first_look, judge_replay};
pub use summary::{Measurement, SamplesAre, Summary, Value, next_auto_look, score, summarize, uses_performance};
pub use unit::Unit;
pub use validate::{MAX_CELLS, MAX_FACTORS, MAX_NAMES, check_requirements, validate};
