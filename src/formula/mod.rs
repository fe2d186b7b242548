//! The formula language, and what it makes of samples. Pure: no files, processes or clocks.

pub mod compile;
mod headline;
mod machines;
mod mistake;
pub mod nature;
pub mod ranking;
pub mod reading;
mod select;
pub mod shown;
pub mod steps;
pub mod study;
pub mod subset;
mod summary;
mod syntax;
pub mod table;
mod unit;
pub mod validate;

pub use compile::{Owner, check_formulas};
pub use machines::mixture;
pub use mistake::Mistake;
pub use nature::{is_known_quantity, is_performance};
pub use ranking::Ranking;
pub use summary::{Measurement, SamplesAre, Summary, Value, next_auto_look, score, summarize, uses_performance};
pub use unit::Unit;
pub use validate::{MAX_CELLS, MAX_FACTORS, MAX_NAMES, check_requirements, validate};
