//! Flags that take a time or a size.

use std::time::Duration;

use crate::formats::spec::parse_seconds;
use crate::model::thin::{self, LargeData};

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = parse_seconds(text).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| "write a time such as 90s, 10m or 2h".into())
}

#[derive(clap::Args)]
pub struct Large {
    /// Hold these data files by digest only: a replay finds them on its machine
    #[arg(long, value_name = "GLOB")]
    pub digest_only: Vec<String>,
    /// Likewise, those above this size [default: 4GB for record, 10MB for export --thin]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub digest_above: Option<u64>,
}

fn parse_size(text: &str) -> Result<u64, String> {
    thin::parse_size(text).map_err(|error| error.hint().unwrap_or_default().to_owned())
}

impl Large {
    pub fn data(&self) -> LargeData {
        LargeData { above: self.digest_above, patterns: self.digest_only.clone() }
    }
}
