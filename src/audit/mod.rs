//! Faults of method that an evaluation and its samples show, and how far its results agree with each other.

mod agreement;
mod case;
mod confounding;
mod coverage;
mod finding;
mod precision;
mod ratios;
mod stability;
mod sweep;
#[cfg(test)]
mod tests;

pub use agreement::{Agreement, Between};
pub use case::Case;
pub use confounding::FixedInputs;
pub use finding::{Finding, Rule};
pub use sweep::as_matrix;

impl Case<'_> {
    pub fn findings(&self, inputs: &FixedInputs) -> Vec<Finding> {
        let others = [
            coverage::single_instance(self),
            precision::too_few_trials(self),
            precision::unresolved_ranking(self),
            confounding::confounded(self, inputs),
            stability::unstable(self),
            coverage::missing_cells(self),
        ];
        ratios::means_of_ratios(self).into_iter().chain(others.into_iter().flatten()).collect()
    }
}
