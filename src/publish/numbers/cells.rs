//! One measurement as the cell of a table.

use std::collections::HashMap;

use super::round::round;
use super::{Figure, Line, Piece, Style};
use crate::formula::{Measurement, SamplesAre, shown};
use crate::model::Direction;
use crate::stats::{self, Interval};

pub struct Setter<'a> {
    pub style: Style,
    /// By quantity: its largest mean, whose unit all its cells share when their decimals are fixed.
    largest: HashMap<&'a str, f64>,
    /// By quantity and instance.
    rivals: HashMap<(&'a str, Option<&'a str>), Vec<&'a Measurement>>,
}

impl<'a> Setter<'a> {
    pub fn new(measurements: &'a [Measurement], style: Style) -> Self {
        let (mut largest, mut rivals) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (it, mean) in measurements.iter().filter_map(|it| Some((it, it.mean?))) {
            largest
                .entry(it.quantity.as_str())
                .and_modify(|most: &mut f64| *most = most.max(mean.abs()))
                .or_insert(mean.abs());
            rivals.entry((it.quantity.as_str(), it.instance.as_deref())).or_default().push(it);
        }
        for all in rivals.values_mut() {
            let merit = |it: &Measurement| {
                it.mean.unwrap_or(0.0) * if it.better == Some(Direction::Lower) { 1.0 } else { -1.0 }
            };
            all.sort_by(|a, b| merit(a).total_cmp(&merit(b)));
        }
        Self { style, largest, rivals }
    }

    /// Whether it has rivals, and no better one that the table shows as another number.
    pub fn wins(&self, it: &Measurement) -> bool {
        let rivals = self.rivals.get(&(it.quantity.as_str(), it.instance.as_deref()));
        let shown = |it: &Measurement| {
            self.numbers(it)
                .map(|line| (line[0].clone(), line.last().filter(|it| matches!(it, Piece::Unit(_))).cloned()))
        };
        matches!(rivals.map(Vec::as_slice), Some([best, _, ..]) if it.better.is_some() && shown(it) == shown(best))
    }

    /// The mean with its spread, and how many trials it stands on if some failed.
    pub fn cell(&self, it: &Measurement) -> Line {
        let Some(mut line) = self.numbers(it) else {
            return vec![Piece::Text(if it.samples.is_empty() { "-" } else { "failed" }.into())];
        };
        let good = it.samples.iter().flatten().count();
        line.extend((good < it.samples.len()).then(|| Piece::Plain(format!(" ({good} of {})", it.samples.len()))));
        line
    }

    fn numbers(&self, it: &Measurement) -> Option<Line> {
        let Style { deviation, decimals, .. } = self.style;
        let spread = if deviation { deviation_of(it) } else { it.interval.map(|it| (it.high - it.low) / 2.0) };
        let (mean, spread) = (it.mean.filter(|mean| mean.is_finite())?, spread.filter(|spread| spread.is_finite()));
        let size = decimals.and(self.largest.get(it.quantity.as_str()).copied()).unwrap_or(mean);
        let (step, unit) = shown::multiple(size, it.unit.as_deref());
        let (mean, spread) = (mean / step, spread.map(|spread| spread / step));
        let (mean, spread) = match (decimals.map(usize::from), spread.filter(|spread| deviation && *spread > 0.0)) {
            (Some(decimals), _) => (format!("{mean:.decimals$}"), spread.map(|spread| format!("{spread:.decimals$}"))),
            (None, Some(spread)) => {
                let value = round(mean, Some(Interval { low: mean - spread, high: mean + spread }), false).value;
                let decimals = value.split_once('.').map_or(0, |(_, decimals)| decimals.len());
                let spread = if value.contains('e') { format!("{spread:.1e}") } else { format!("{spread:.decimals$}") };
                (value, Some(spread))
            }
            (None, None) => return with_margin(it, !deviation),
        };
        let spread = spread.into_iter().flat_map(|spread| [Piece::PlusMinus, Piece::Number(spread)]);
        let unit = Some(unit.trim()).filter(|unit| !unit.is_empty()).map(|unit| Piece::Unit(unit.into()));
        Some([Piece::Number(mean)].into_iter().chain(spread).chain(unit).collect())
    }
}

/// With as many digits as the trials support.
fn with_margin(it: &Measurement, is_wanted: bool) -> Option<Line> {
    let [Some(mut line), _, _, _, margin, ..] = Figure::of_mean(it).forms else { return None };
    if let Some(margin) = margin.filter(|margin| is_wanted && margin[0] != Piece::Number("0".into())) {
        line.splice(1.., [Piece::PlusMinus].into_iter().chain(margin));
    }
    Some(line)
}

fn deviation_of(it: &Measurement) -> Option<f64> {
    match it.samples_are {
        SamplesAre::Summarised => it.reported?.standard_deviation,
        _ => Some(stats::deviation(&Vec::from_iter(it.samples.iter().flatten().copied()))),
    }
}
