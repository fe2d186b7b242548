//! Where a number lies on a plot, and which numbers mark the way.

use crate::formula::shown;

/// Numbers whose largest is this many times the smallest get a logarithmic axis.
const WIDE: f64 = 20.0;
/// In percent of the width, on each side.
const MARGIN: f64 = 3.0;
const MOST_STEPS: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    low: f64,
    high: f64,
    pub is_log: bool,
}

impl Axis {
    /// It spans the `points`, and the `ends` of intervals as far as they make sense. `None` without a finite point.
    pub fn around(points: impl IntoIterator<Item = f64>, ends: impl IntoIterator<Item = f64>) -> Option<Self> {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let points = points.into_iter().filter(|point| point.is_finite());
        let (low, high) = points.fold((f64::INFINITY, f64::NEG_INFINITY), widen);
        let is_log = low >= f64::MIN_POSITIVE && high / low > WIDE;
        let floor = if is_log {
            low / 2.0
        } else if low >= 0.0 {
            0.0
        } else {
            f64::MIN
        };
        let ends = ends.into_iter().filter(|end| end.is_finite()).map(|end| end.max(floor));
        (low <= high).then(|| ends.fold((low, high), widen)).map(|(low, high)| Self { low, high, is_log })
    }

    /// In percent of the width. What lies beyond the axis is put at its edge.
    pub fn place(self, value: f64) -> f64 {
        // Halves, since the difference of two large numbers may overflow.
        let scaled = |value: f64| if self.is_log { value.max(f64::MIN_POSITIVE).ln() } else { value / 2.0 };
        let fraction = (scaled(value) - scaled(self.low)) / (scaled(self.high) - scaled(self.low));
        if fraction.is_nan() { 50.0 } else { (MARGIN + fraction * (100.0 - 2.0 * MARGIN)).clamp(0.0, 100.0) }
    }

    pub fn ticks(self, unit: Option<&str>) -> Vec<(f64, String)> {
        if self.is_log {
            let (first, last) = (self.low.log10().ceil() as i32, self.high.log10().floor() as i32);
            let powers = (first - 1..=last).step_by(if last - first < 4 { 1 } else { (last - first) as usize / 3 + 1 });
            let leading: &[f64] = if last - first < 2 { &[1.0, 3.0] } else { &[1.0] };
            let values = powers.flat_map(|power| leading.iter().map(move |digit| digit * 10f64.powi(power)));
            let label = |value: f64| {
                let (factor, name) = shown::multiple(value * 1.001, unit);
                format!("{}{name}", rounded(value / factor, value / factor))
            };
            return values.filter(|it| (self.low..=self.high).contains(it)).map(|it| (it, label(it))).collect();
        }
        let rough = self.high / MOST_STEPS - self.low / MOST_STEPS;
        let size = self.high.abs().max(self.low.abs());
        if rough <= 1e-9 * size || !rough.is_normal() {
            return vec![(self.low, shown::amount(self.low, unit))];
        }
        let power = 10f64.powf(rough.log10().floor());
        let multiples = |step: f64| (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        let steps = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * power);
        let mut place = steps.iter().position(|step| *step >= rough).unwrap_or(3);
        // One tick gives no scale.
        if multiples(steps[place]).count() < 2 {
            place = place.saturating_sub(1);
        }
        let (step, (factor, name)) = (steps[place], shown::multiple(size, unit));
        let values = multiples(step).map(|steps| steps as f64 * step);
        values.map(|value| (value, format!("{}{name}", rounded(value / factor, step / factor)))).collect()
    }
}

/// To the digit of `step`.
fn rounded(value: f64, step: f64) -> String {
    let power = |value: f64| (value.abs().log10() + 1e-6).floor() as i32;
    match value.abs() {
        0.0 => "0".into(),
        size if (1e-4..1e7).contains(&size) => format!("{value:.*}", (-power(step)).max(0) as usize),
        _ => format!("{value:.*e}", (power(value) - power(step)).max(0) as usize),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(points: &[f64], unit: Option<&str>) -> Vec<String> {
        Axis::around(points.iter().copied(), []).unwrap().ticks(unit).into_iter().map(|tick| tick.1).collect()
    }

    #[test]
    fn ticks_are_round_numbers_in_a_fitting_unit() {
        assert_eq!(labels(&[0.0412, 0.0468], Some("s")), ["42 ms", "44 ms", "46 ms"]);
        assert_eq!(labels(&[0.0008, 2.0], Some("s")), ["1 ms", "10 ms", "100 ms", "1 s"]);
        assert_eq!(labels(&[-0.3, 0.3], None), ["-0.2", "0", "0.2"]);
        assert_eq!(labels(&[1.05, 1.95], None), ["1.2", "1.4", "1.6", "1.8"]);
        assert_eq!(labels(&[7.0, 7.0], None), ["7"]);
    }

    #[test]
    fn every_number_has_a_place_and_every_axis_a_few_ticks() {
        let odd =
            [0.0, -0.0, 1.0, 1.0 + f64::EPSILON, 5e-324, 1e-300, -1e300, f64::MAX, f64::MIN, f64::NAN, f64::INFINITY];
        for (a, b) in odd.iter().flat_map(|a| odd.map(|b| (*a, b))) {
            let Some(axis) = Axis::around([a, b], [a - 1.0]) else { continue };
            assert!(odd.iter().all(|value| (0.0..=100.0).contains(&axis.place(*value))), "{a} {b}");
            assert!((1..=6).contains(&axis.ticks(None).len()), "{a} {b}: {:?}", axis.ticks(None));
        }
        assert!(Axis::around([f64::NAN], [1.0]).is_none());
    }
}
