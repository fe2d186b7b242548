//! How an author wants the tables set.

use serde::{Deserialize, Serialize};

use crate::model::is_default;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Style {
    /// After the `±` stands the standard deviation of the trials, and not the margin of the mean.
    #[serde(skip_serializing_if = "is_default")]
    pub deviation: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub decimals: Option<u8>,
    /// The best mean of each quantity on each instance is bold.
    #[serde(skip_serializing_if = "is_default")]
    pub bold: bool,
}
