//! Asks a new question of a bundle's samples, without running anything.

use crate::error::{Error, Result};
use crate::formula::{self, Value};
use crate::model::Bundle;

pub fn score(bundle: &Bundle, formula: &str) -> Result<Value> {
    let evaluation = bundle.evaluation.as_ref().ok_or_else(|| {
        Error::new(format!("{} holds no measurements", bundle.name))
            .with_hint("record it with -n, --metric or an evarc.toml")
    })?;
    formula::score(evaluation, &bundle.samples, formula)
}
