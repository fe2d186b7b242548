//! The flags that say how a table of results is laid out.

use crate::model::{DecimalMark, TableLayout};

#[derive(clap::Args)]
#[command(next_help_heading = "For a table of results (COLUMN is a header, or a place from 1)")]
pub struct TableFlags {
    /// The column that names what is evaluated
    #[arg(long, alias = "subject", value_name = "COLUMN")]
    subject_column: Vec<String>,
    /// The column that names the workload or input
    #[arg(long, alias = "instance", value_name = "COLUMN")]
    instance_column: Vec<String>,
    /// A column that holds a setting, such as a number of threads
    #[arg(long, alias = "factor", value_name = "COLUMN")]
    factor_column: Vec<String>,
    /// A column that holds a measurement, although it looks like a setting or a step
    #[arg(long, value_name = "COLUMN")]
    quantity_column: Vec<String>,
    /// The column that counts the steps of a training log
    #[arg(long, value_name = "COLUMN")]
    step_column: Option<String>,
    /// A column to leave out
    #[arg(long, value_name = "COLUMN")]
    skip_column: Vec<String>,
    /// A quantity of which more is better
    #[arg(long, value_name = "QUANTITY")]
    higher_is_better: Vec<String>,
    /// A quantity of which less is better
    #[arg(long, value_name = "QUANTITY")]
    lower_is_better: Vec<String>,
    /// The decimal mark: `point` reads 1,234 as 1234, and `comma` as 1.234
    #[arg(long, value_name = "MARK", value_parser = decimal_mark)]
    decimal: Option<DecimalMark>,
    /// The line that holds the headers
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    header_line: Option<u32>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

impl TableFlags {
    pub fn layout(self) -> TableLayout {
        TableLayout {
            subject: self.subject_column,
            instance: self.instance_column,
            factors: self.factor_column,
            skipped: self.skip_column,
            higher: self.higher_is_better,
            lower: self.lower_is_better,
            decimal: self.decimal,
            header: self.header_line,
            sheet: self.sheet,
            quantities: self.quantity_column,
            step: self.step_column,
            recorded_factors: None,
        }
    }
}

fn decimal_mark(text: &str) -> Result<DecimalMark, &'static str> {
    match text.to_lowercase().as_str() {
        "point" | "dot" | "." => Ok(DecimalMark::Point),
        "comma" | "," => Ok(DecimalMark::Comma),
        _ => Err("it is `point` or `comma`"),
    }
}
