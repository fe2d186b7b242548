//! Compares arrays of numbers element by element, in constant memory.

mod drift;
mod element;

use std::io;

use self::drift::{Drift, Move};
pub use self::element::{Element, Scalar, Value};
use super::content::{Input, read_up_to};
use super::findings::{Change, Findings};
use super::sides::Sides;

/// A multiple of every element's size.
const BLOCK: u64 = 64 << 10;

/// One side, measured against the first replay.
struct Side<'a> {
    input: Input<'a>,
    drift: Drift,
}

pub fn compare(inputs: Sides<Input>, element: Element, place: &str, findings: &mut Findings) -> io::Result<()> {
    let mut sides = inputs.into_map(|input| Side { input, drift: Drift::default() });
    let mut least_scale = 0.0;
    loop {
        let blocks = sides.as_mut().try_map(|side| read_up_to(&mut side.input, BLOCK))?;
        if blocks.iter().all(Vec::is_empty) {
            break;
        }
        if blocks.iter().any(|block| block.len() % element.size() != 0) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        least_scale = drift::least_scale(element, blocks.first()).max(least_scale);
        for (side, block) in sides.iter_mut().zip(blocks.iter()) {
            side.drift.add(element, block, blocks.first());
        }
    }

    let mut drifts = sides.map(|side| &side.drift);
    drifts.align(findings, |a, b| {
        (a.elements != b.elements).then(|| Change::new(place, "number of elements", a.elements, b.elements))
    });
    let is_rounding = |drift: &Drift| drift.is_rounding(element, least_scale);
    if let Some(recorded) = drifts.recorded().filter(|drift| is_rounding(drift)) {
        findings.close = findings.close.take().or_else(|| change(recorded, drifts.first(), place));
    }
    drifts.align(findings, |a, b| change(a, b, place).filter(|_| !(is_rounding(a) && is_rounding(b))));
    Ok(())
}

/// One of the two is the first replay, which has not moved.
fn change(earlier: &Drift, later: &Drift, place: &str) -> Option<Change> {
    let Move { index, own, reference, distance } = earlier.largest.or(later.largest)?;
    let (from, to) = if earlier.largest.is_some() { (own, reference) } else { (reference, own) };
    let (moved, elements) = (earlier.moved.max(later.moved), earlier.elements);
    let rounded = format!("{distance:.2e}").parse().unwrap_or(distance);
    let distance = if matches!(own, Value::Integer(_)) { distance.to_string() } else { format!("{rounded:?}") };
    let label = format!("{moved} of {elements} elements moved, by up to {distance}; element {index}:");
    let numbers = Some((from.to_f64(), to.to_f64())).filter(|(from, to)| from.is_finite() && to.is_finite());
    let mut change = Change::new(place, label, from, to);
    change.numbers = numbers;
    Some(change)
}
