//! How far one array lies from another, and whether rounding explains it.

use super::element::{Element, Scalar, Value};

struct Tolerance {
    /// The share of its own size by which an element may move.
    relative: f64,
    /// The share of the array's scale by which any element may move. Without it, a sum that cancels to `1e-17`
    /// in one run and to `0` in another would count as changed.
    of_scale: f64,
}

impl Tolerance {
    fn of(scalar: Scalar) -> Self {
        let (relative, of_scale) = match scalar {
            Scalar::Integer { .. } => (0.0, 0.0),
            Scalar::F64 => (1e-6, 1e-12),
            Scalar::F32 => (1e-5, 1e-6),
            // Two steps of their last digit.
            Scalar::F16 => (2e-3, 1e-5),
            Scalar::BF16 => (1.6e-2, 1e-5),
        };
        Self { relative, of_scale }
    }
}

#[derive(Clone, Copy)]
pub struct Move {
    pub index: u64,
    pub own: Value,
    pub reference: Value,
    pub distance: f64,
}

#[derive(Default)]
pub struct Drift {
    pub elements: u64,
    pub moved: u64,
    pub largest: Option<Move>,
    /// The largest move that the element's own size does not excuse.
    unexcused: f64,
    /// The largest magnitude among the elements that moved.
    scale: f64,
}

impl Drift {
    /// Takes the next stretch of both arrays.
    pub fn add(&mut self, element: Element, own: &[u8], reference: &[u8]) {
        let start = self.elements;
        self.elements += (own.len() / element.size()) as u64;
        if own == reference {
            return;
        }
        let relative = Tolerance::of(element.scalar).relative;
        for ((own, reference), index) in element.values(own).zip(element.values(reference)).zip(start..) {
            let distance = own.distance(reference);
            if distance == 0.0 {
                continue;
            }
            self.moved += 1;
            let size = if distance.is_finite() { own.to_f64().abs().max(reference.to_f64().abs()) } else { 0.0 };
            self.scale = self.scale.max(size);
            if distance > relative * size {
                self.unexcused = self.unexcused.max(distance);
            }
            if self.largest.is_none_or(|largest| distance > largest.distance) {
                self.largest = Some(Move { index, own, reference, distance });
            }
        }
    }

    /// `least_scale` is the largest `least_scale` of the reference's stretches.
    pub fn is_rounding(&self, element: Element, least_scale: f64) -> bool {
        self.unexcused <= Tolerance::of(element.scalar).of_scale * self.scale.max(least_scale)
    }
}

/// What elements add to the array's scale even if they stay put. Those above 1 add nothing: a count, a date or a fill
/// value of `1e20` must not excuse a change in the small numbers beside it.
pub fn least_scale(element: Element, stretch: &[u8]) -> f64 {
    if matches!(element.scalar, Scalar::Integer { .. }) {
        return 0.0;
    }
    element.values(stretch).map(|value| value.to_f64().abs()).filter(|size| *size <= 1.0).fold(0.0, f64::max)
}
