//! The curves of a training log, the original's beside the replay's.

use maud::{Markup, html};

use super::axis::Axis;
use super::plot::Side;
use crate::formula::shown::number;
use crate::model::Curve;

const HEIGHT: u32 = 120;
/// Of each line, to keep the page small.
const MOST_POINTS: usize = 200;

pub struct Line<'a> {
    pub label: String,
    pub side: Side,
    pub curve: &'a Curve,
}

/// `None` where no line has two points.
pub fn panel(title: &str, unit: Option<&str>, lines: &[Line]) -> Option<Markup> {
    let first = lines.iter().find(|line| line.curve.points.len() > 1)?;
    let points = || lines.iter().flat_map(|line| &line.curve.points);
    let values = Axis::around(points().map(|[_, value]| *value), [])?;
    let [start, end] = [f64::min, f64::max].map(|pick| points().map(|[step, _]| *step).reduce(pick).unwrap_or(0.0));
    let place = |[step, value]: &[f64; 2]| {
        let across = if end > start { 100.0 * (step - start) / (end - start) } else { 50.0 };
        format!("{across:.1},{:.1}", 100.0 - values.place(*value))
    };
    let path = |curve: &Curve| {
        let stride = curve.points.len().div_ceil(MOST_POINTS).max(1);
        Vec::from_iter(curve.points.iter().rev().step_by(stride).map(place)).join(" ")
    };
    Some(html! {
        figure.curve {
            figcaption { (title) " by " (first.curve.axis) @if values.is_log { " " small { "log scale" } } }
            svg.axis height=(HEIGHT) role="img" aria-label={ (title) " by " (first.curve.axis) } {
                @for (value, label) in values.ticks(unit) {
                    @let height = format!("{:.1}%", 100.0 - values.place(value));
                    line.rule x1="0" x2="100%" y1=(height) y2=(height) {}
                    text x="100%" y=(height) dy="-2" text-anchor="end" { (label) }
                }
                svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                    @for line in lines {
                        polyline class=(line.side.class()) points=(path(line.curve)) { title { (line.label) } }
                    }
                }
            }
            svg.axis height="18" aria-hidden="true" {
                text x="0" y="13" { (number(start)) }
                text x="100%" y="13" text-anchor="end" { (number(end)) }
            }
        }
    })
}
