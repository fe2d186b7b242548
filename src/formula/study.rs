//! An evaluation with its samples, checked and ready for questions.

use super::compile::{Compiler, Figure};
use super::table::Table;
use super::validate::{check_structure, formula_error};
use crate::Result;
use crate::model::{Evaluation, Sample, SampleKind};
use crate::stats::LOOKS;

pub struct Study<'a> {
    pub table: Table<'a>,
    pub values: Vec<Figure>,
    pub claims: Vec<Figure>,
    pub compiler: Compiler<'a>,
}

impl<'a> Study<'a> {
    pub fn new(evaluation: &'a Evaluation, samples: &'a [Sample]) -> Result<Self> {
        check_structure(evaluation, samples)?;
        let mut compiler = Compiler::new(evaluation);
        let figures = compiler.definitions().map_err(|(owner, mistake)| formula_error(evaluation, owner, mistake))?;
        let (claims, values) = figures.into_iter().partition(|figure| figure.is_truth);
        Ok(Self { table: Table::new(evaluation, samples, SampleKind::Trial), values, claims, compiler })
    }

    /// The values, then the claims.
    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.values.iter().chain(&self.claims)
    }

    pub fn alpha(&self) -> f64 {
        1.0 - self.table.evaluation.requirements.confidence
    }

    /// For trials that go on until something is settled, each look has its share of the error rate.
    pub fn alpha_per_look(&self) -> f64 {
        self.alpha() / LOOKS.len() as f64
    }

    /// The error rate at which the recording's own claims are judged.
    pub fn alpha_of_claims(&self) -> f64 {
        if self.table.evaluation.requirements.trials.is_some() { self.alpha() } else { self.alpha_per_look() }
    }
}
