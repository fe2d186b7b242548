//! Intervals, the verdict rule and seeded draws. Pure: no files, processes or clocks.

mod concordance;
mod draws;
mod estimate;
mod pattern;
mod rule;
#[cfg(test)]
mod tests;

pub use concordance::*;
pub use draws::*;
pub use estimate::*;
pub use pattern::*;
pub use rule::*;
