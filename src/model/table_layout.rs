//! What the user says about a table of results, where its own headers do not settle it.

use serde::{Deserialize, Serialize};

use super::is_default;

/// A column is named by its header, in any letter case, or by its place from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableLayout {
    /// Several columns make one name, joined by `/`.
    #[serde(skip_serializing_if = "is_default")]
    pub subject: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub instance: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub factors: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Vec<String>,
    /// The quantities of which more is better.
    #[serde(skip_serializing_if = "is_default")]
    pub higher: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub lower: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub decimal: Option<DecimalMark>,
    /// The line of the header, from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub header: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub sheet: Option<String>,
    /// Measurements, whatever they look like.
    #[serde(skip_serializing_if = "is_default")]
    pub quantities: Vec<String>,
    /// The column that counts the steps of a training log.
    #[serde(skip_serializing_if = "is_default")]
    pub step: Option<String>,
    /// For the table of a later run: the factors of the first. Other numbers must not give a column another part.
    #[serde(skip)]
    pub recorded_factors: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    Point,
    Comma,
}
