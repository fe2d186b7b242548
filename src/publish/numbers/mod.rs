//! What a paper can quote of a bundle, and the files in which LaTeX, Typst and Markdown take it.

mod appendix;
mod cells;
pub mod latex;
pub mod markdown;
pub mod origin;
mod round;
mod style;
mod tables;
mod tex_text;
mod typst;

use std::collections::HashSet;
use std::path::Path;

use bstr::ByteSlice;

use origin::Origin;
use round::{Rounded, round, varies};
pub use style::Style;

use crate::engine::show::levels;
use crate::error::{Error, Result};
use crate::formula::{self, Measurement, Unit, shown};
use crate::model::Digest;
use crate::stats::Interval;
use crate::store::Found;

/// In a comment at the top of each file.
const WRITTEN_BY: &str = "Written by `evarc latex`. Do not edit";
/// The ways to quote a figure. Each is a macro `\evarcFORM`.
pub const FORMS: [&str; 7] = ["", "interval", "low", "high", "margin", "number", "percent"];

/// A stretch of text that each language sets in its own way.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// Such as `-12.30` or `1.2e-7`.
    Number(String),
    Unit(String),
    PlusMinus,
    /// Ours: letters, digits and punctuation that no language acts on.
    Plain(String),
    Text(String),
    Code(String),
}

pub type Line = Vec<Piece>;

/// A value, a claim, a constant, or the mean of a quantity in one cell.
pub struct Figure {
    pub name: String,
    /// In the order of `FORMS`; `None` where it has no such form.
    pub forms: [Option<Line>; 7],
    /// What is wrong with the trials behind it.
    pub note: Option<String>,
}

pub struct Table {
    /// That of a quantity; empty for the table of all results.
    pub name: String,
    /// How many of the columns name the row.
    pub labels: usize,
    /// The first is the heading.
    pub rows: Vec<Vec<Line>>,
    /// By row and column.
    pub bold: HashSet<(usize, usize)>,
}

pub struct Numbers {
    pub id: Digest,
    pub name: String,
    pub figures: Vec<Figure>,
    /// Means again, under names that give the baseline levels too, as the tables do.
    aliases: Vec<Figure>,
    pub tables: Vec<Table>,
    /// Each topic with its lines.
    pub appendix: Vec<(&'static str, Vec<Line>)>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Latex,
    Markdown,
    Typst,
}

impl Language {
    pub fn of(file: &Path) -> Self {
        match file.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "md" | "markdown" | "qmd" | "rmd" => Self::Markdown,
            "typ" => Self::Typst,
            _ => Self::Latex,
        }
    }
}

impl Numbers {
    pub fn of(found: &Found, style: Style) -> Result<Self> {
        let bundle = &found.bundle;
        let evaluation = bundle.evaluation.as_ref();
        let summary = evaluation.map(|it| formula::summarize(it, &bundle.samples)).transpose()?.unwrap_or_default();
        let values = summary.values.iter().map(|it| {
            let is_clocked = it.interval.is_none() && has_time(it.unit.as_deref());
            let forms = forms(it.value, it.interval, it.unit.as_deref(), is_clocked);
            Figure { name: it.name.clone(), forms, note: it.note.clone() }
        });
        let claims = summary.claims.iter().map(|claim| {
            let mut forms = <[Option<Line>; 7]>::default();
            forms[0] = Some(vec![Piece::Plain(shown::truth(claim.holds).into())]);
            Figure { name: claim.name.clone(), forms, note: claim.note.clone() }
        });
        let constants = evaluation.iter().flat_map(|it| &it.constants).map(|it| {
            let exact = Interval { low: it.value, high: it.value };
            let forms = forms(Some(it.value), Some(exact), it.unit.as_deref(), false);
            Figure { name: it.name.clone(), forms, note: None }
        });
        let means = summary.measurements.iter().map(Figure::of_mean);
        Ok(Self {
            id: found.id,
            name: bundle.name.clone(),
            figures: values.chain(claims).chain(constants).chain(means).collect(),
            aliases: aliases(&summary.measurements),
            tables: tables::of(&summary.measurements, style),
            appendix: appendix::of(found, &summary),
        })
    }

    pub fn write(&self, language: Language, origin: &Origin) -> Result<String> {
        if origin.prefix.is_some() && language != Language::Latex {
            return Err(
                Error::new("--prefix is for LaTeX only").with_hint("in Typst, write `#import \"FILE\" as NAME`")
            );
        }
        Ok(match language {
            Language::Latex => latex::write(self, origin),
            Language::Markdown => markdown::write(self),
            Language::Typst => typst::write(self),
        })
    }
}

/// Whether a file that begins so is one of these. A paper may quote the line further down.
pub fn is_written(head: &[u8]) -> bool {
    head.lines().take(2).any(|line| line.find(WRITTEN_BY).is_some_and(|start| start <= "<!-- ".len()))
}

impl Figure {
    /// One of its forms as plain text.
    pub fn plain(&self, form: usize) -> Option<String> {
        self.forms[form].as_ref().map(|line| unicode(line, str::to_owned, str::to_owned))
    }

    fn of_mean(it: &Measurement) -> Self {
        let is_usage = matches!(it.quantity.as_str(), "time" | "cpu_time" | "memory");
        let is_clocked = is_usage || it.interval.is_none() && has_time(it.unit.as_deref());
        let forms = forms(it.mean, it.interval, it.unit.as_deref(), is_clocked);
        Self { name: it.name.clone(), forms, note: it.note.clone() }
    }
}

fn aliases(measurements: &[Measurement]) -> Vec<Figure> {
    let mut taken: HashSet<_> = measurements.iter().map(|it| it.name.clone()).collect();
    let alias = |it: &Measurement| {
        let parts: Vec<_> = [it.subject.clone()].into_iter().chain(it.instance.clone()).chain(levels(it)).collect();
        let name = format!("{}({})", it.quantity, parts.join(", "));
        taken.insert(name.clone()).then(|| Figure { name, ..Figure::of_mean(it) })
    };
    measurements.iter().filter(|it| !it.factors.is_empty()).filter_map(alias).collect()
}

fn has_time(unit: Option<&str>) -> bool {
    unit.is_some_and(|unit| Unit::parse(unit).power_of("s") != 0)
}

fn forms(value: Option<f64>, interval: Option<Interval>, unit: Option<&str>, is_clocked: bool) -> [Option<Line>; 7] {
    let Some(value) = value.filter(|value| value.is_finite()) else { return Default::default() };
    let in_steps_of = |step: f64| {
        let interval = interval.map(|Interval { low, high }| Interval { low: low / step, high: high / step });
        round(value / step, interval, is_clocked)
    };
    // An exact count of bytes is quoted as it is.
    let (step, suited) = match is_clocked || varies(value, interval) || has_time(unit) {
        true => shown::multiple(value, unit),
        false => (1.0, unit.unwrap_or_default().into()),
    };
    let suited = Some(suited.trim()).filter(|name| !name.is_empty()).map(|name| Piece::Unit(name.into()));
    let with_unit = |pieces: Line| pieces.into_iter().chain(suited.clone()).collect::<Line>();
    let Rounded { value: shown, spread } = in_steps_of(step);
    let part = |index: usize| spread.as_ref().map(|spread| Piece::Number(spread[index].clone()));
    let plain = |text: &str| Piece::Plain(text.into());
    let percent = || vec![Piece::Number(in_steps_of(0.01).value), Piece::Text("%".into())];
    [
        Some(with_unit(vec![Piece::Number(shown)])),
        part(0).zip(part(1)).map(|(low, high)| with_unit(vec![plain("["), low, plain(", "), high, plain("]")])),
        part(0).map(|low| with_unit(vec![low])),
        part(1).map(|high| with_unit(vec![high])),
        part(2).map(|margin| with_unit(vec![margin])),
        Some(vec![Piece::Plain(in_steps_of(1.0).value)]),
        (unit.is_none() && (value * 100.0).is_finite()).then(percent),
    ]
}

/// As Unicode text, with `quote` for whatever a user wrote and `code` for commands.
fn unicode(line: &[Piece], quote: impl Fn(&str) -> String, code: impl Fn(&str) -> String) -> String {
    let raised = |digit: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10).unwrap_or(10) as usize).unwrap_or('⁻');
    let piece = |piece: &Piece| match piece {
        Piece::Number(number) => match number.split_once('e') {
            Some((digits, power)) => format!("{digits} × 10{}", power.chars().map(raised).collect::<String>()),
            None => number.clone(),
        }
        .replace('-', "−"),
        Piece::Unit(unit) => format!("\u{a0}{}", quote(&crate::text::safe(unit))),
        Piece::PlusMinus => " ± ".into(),
        Piece::Plain(text) => text.clone(),
        Piece::Text(text) => quote(&crate::text::safe(text)),
        Piece::Code(text) => code(&crate::text::safe(text)),
    };
    line.iter().map(piece).collect()
}
