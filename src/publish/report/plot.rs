//! Plots as inline SVG. Places are in percent of the width, so marks and text keep their size on any screen.

use maud::{Markup, html};

use super::axis::Axis;
use crate::stats::Interval;

/// A panel with a longer title or label takes the whole width.
const SHORT_LABEL: usize = 32;

/// Whose numbers a lane shows. Its label says so too, and its dots are filled or hollow.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Recorded,
    Control,
    Replayed,
}

/// One row of a panel.
pub struct Lane {
    pub label: String,
    pub side: Side,
    /// In the order in which they were measured.
    pub points: Vec<f64>,
    pub mean: Option<f64>,
    pub interval: Option<Interval>,
    pub figure: String,
}

impl Side {
    pub fn class(self) -> &'static str {
        ["recorded", "control", "replayed"][self as usize]
    }
}

fn percent(place: f64) -> String {
    format!("{place:.1}%")
}

/// Lanes on one axis. Each shows at most `most` of its points.
pub fn panel(title: &str, unit: Option<&str>, lanes: &[Lane], most: usize) -> Markup {
    let points = lanes.iter().flat_map(|lane| lane.points.iter().copied().chain(lane.mean));
    let axis = Axis::around(points, lanes.iter().filter_map(|lane| lane.interval).flat_map(|it| [it.low, it.high]));
    let ticks = axis.map(|axis| axis.ticks(unit)).unwrap_or_default();
    let is_wide = lanes.iter().map(|lane| lane.label.len()).chain([title.len()]).any(|length| length > SHORT_LABEL);
    html! {
        figure.wide[is_wide] {
            figcaption { (title) @if axis.is_some_and(|axis| axis.is_log) { " " small { "log scale" } } }
            @for lane in lanes {
                div class={ "lane " (lane.side.class()) } {
                    span { (lane.label) } b { (lane.figure) }
                    @if let Some(axis) = axis { (strip(lane, axis, &ticks, most)) }
                }
            }
            @if let Some(axis) = axis {
                svg.axis height="18" aria-hidden="true" {
                    // Long labels would run into each other.
                    @let stride = if ticks.iter().map(|(_, label)| label.len()).sum::<usize>() > 32 { 2 } else { 1 };
                    @for (value, label) in ticks.iter().step_by(stride) {
                        @let place = axis.place(*value);
                        @let anchor = if place < 9.0 { "start" } else if place > 91.0 { "end" } else { "middle" };
                        text x=(percent(place)) y="13" text-anchor=(anchor) { (label) }
                    }
                }
            }
        }
    }
}

fn strip(lane: &Lane, axis: Axis, ticks: &[(f64, String)], most: usize) -> Markup {
    let at = |value: f64| percent(axis.place(value));
    let last = lane.points.len().saturating_sub(1);
    html! {
        svg height="20" role="img" aria-label={ (lane.label) " " (lane.figure) } {
            line.rule x1="0" x2="100%" y1="10" y2="10" {}
            @for (value, _) in ticks { line.rule x1=(at(*value)) x2=(at(*value)) y1="2" y2="18" {} }
            @if let Some(Interval { low, high }) = lane.interval {
                @let width = (axis.place(high) - axis.place(low)).max(0.0);
                rect.band x=(at(low)) width=(percent(width)) y="1" height="18" {}
            }
            @for (index, point) in thinned(&lane.points, most) {
                circle cx=(at(point)) cy=((5 + (10 * index).checked_div(last).unwrap_or(5))) r="2.6" {}
            }
            @if let Some(mean) = lane.mean { line.mean x1=(at(mean)) x2=(at(mean)) y1="0" y2="20" {} }
        }
    }
}

/// Evenly spaced by rank, so that the least and the greatest stay. Each comes with its place in the run order.
fn thinned(points: &[f64], most: usize) -> Vec<(usize, f64)> {
    let mut sorted: Vec<_> = points.iter().copied().enumerate().collect();
    sorted.sort_by(|a, b| a.1.total_cmp(&b.1));
    if sorted.len() <= most { sorted } else { (0..most).map(|n| sorted[n * (sorted.len() - 1) / (most - 1)]).collect() }
}

/// An interval of a ratio, against a line at 1. `reach` is the logarithm of the ratio at the right edge.
pub fn ratio([low, high]: [f64; 2], reach: f64) -> Markup {
    let place = |ratio: f64| 50.0 + 47.0 * (ratio.max(f64::MIN_POSITIVE).ln() / reach).clamp(-1.0, 1.0);
    html! {
        svg.small height="14" aria-hidden="true" {
            line.rule x1="0" x2="100%" y1="7" y2="7" {}
            line.mean x1="50%" x2="50%" y1="0" y2="14" {}
            line.span x1=(percent(place(low))) x2=(percent(place(high))) y1="7" y2="7" {}
        }
    }
}

/// A share of a difference. One that works against the difference is hollow.
pub fn share(share: f64) -> Markup {
    html! {
        svg.small height="12" aria-hidden="true" {
            rect.track width="100%" height="12" {}
            rect class=(if share < 0.0 { "against" } else { "share" })
                width=(percent(100.0 * share.abs().min(1.0))) height="12" {}
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn thinning_keeps_the_extremes() {
        assert_eq!(super::thinned(&[5.0, 90.0, 4.0, 1.0, 6.0], 3), [(3, 1.0), (0, 5.0), (1, 90.0)]);
    }
}
