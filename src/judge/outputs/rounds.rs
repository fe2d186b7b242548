//! Judges the numbers that vary in a changed world's outputs, against the recorded world's in the same rounds.

use std::collections::HashMap;

use crate::model::{Outcome, Reading, Verdict};
use crate::stats::{Contrast, Estimate, Interval, LOOKS};

/// A number that nobody declared has changed once its interval lies wholly beyond this.
pub const MARGIN: f64 = 0.25;
/// More rounds are run for a change that lies beyond the margin at this error rate.
const PROMISING: f64 = 0.5;

/// The outcomes of a round's two runs, that of the recorded world first.
/// Each run was judged in the place of the recording, so its numbers are paired with the replay's.
pub type Round = [Vec<Outcome>; 2];

struct Change {
    estimate: Estimate,
    /// The typical number in each world.
    sides: [f64; 2],
    /// Otherwise the estimate is of a difference, as a share of the recorded world's number.
    is_ratio: bool,
}

impl Change {
    fn of(reading: &Reading, numbers: &[[f64; 2]]) -> Option<Self> {
        let sides = [0, 1].map(|side| crate::stats::median(numbers.iter().map(|pair| pair[side])));
        let is_ratio = numbers.as_flattened().iter().all(|number| *number >= 0.0);
        let logarithm = |number: f64| number.max(reading.resolution / 2.0).ln();
        let difference = |[from, to]: &[f64; 2]| {
            if is_ratio { logarithm(*to) - logarithm(*from) } else { (to - from) / sides[0].abs() }
        };
        let estimate = Contrast::paired(&Vec::from_iter(numbers.iter().map(difference)))?.difference();
        ((sides[1] - sides[0]).abs() > reading.least_change).then_some(Self { estimate, sides, is_ratio })
    }

    /// How far its interval lies beyond the margin. Negative where it reaches inside.
    fn clearance(&self, alpha: f64) -> f64 {
        let Interval { low, high } = self.estimate.interval(alpha);
        low.max(-high) - MARGIN.ln_1p()
    }

    fn text(&self, alpha: f64) -> String {
        let interval = self.estimate.interval(alpha);
        if self.is_ratio {
            let Interval { low, high } = interval.exp();
            format!("{low:.2} to {high:.2} times")
        } else {
            format!("{:+.0}% to {:+.0}%", 100.0 * interval.low, 100.0 * interval.high)
        }
    }
}

/// Changes the verdicts that the rounds decide, and says whether more rounds are likely to decide another.
pub fn judge_rounds(outcomes: &mut [Outcome], rounds: &[Round], alpha: f64) -> bool {
    let readings: usize = outcomes.iter().map(|outcome| outcome.readings.len()).sum();
    let shared = alpha / (LOOKS.len() * readings.max(1)) as f64;
    let mut is_open = false;
    for outcome in outcomes.iter_mut() {
        let namesakes = rounds.iter().filter_map(|[control, edited]| {
            let own = |all: &'_ [Outcome]| all.iter().position(|other| other.replayed_as == outcome.replayed_as);
            Some([&control[own(control)?], &edited[own(edited)?]])
        });
        let namesakes: Vec<[&Outcome; 2]> = namesakes.collect();
        if outcome.verdict == Verdict::Diverged {
            doubt_if_unsteady(outcome, &namesakes);
        }
        if outcome.verdict == Verdict::Diverged {
            continue;
        }
        let numbers: Vec<_> = namesakes.iter().map(|pair| pair.map(by_id)).collect();
        let changes = outcome.readings.iter().filter_map(|reading| {
            // A run that has no reading there has the replay's very text.
            let number = |all: &HashMap<_, _>| all.get(&reading.id).copied().unwrap_or(Some(reading.replayed));
            let pairs = numbers.iter().filter_map(|[control, edited]| Some([number(control)?, number(edited)?]));
            Some((reading, Change::of(reading, &Vec::from_iter(pairs))?))
        });
        let changes: Vec<_> = changes.collect();
        is_open |= changes.iter().any(|(_, change)| change.clearance(PROMISING) > 0.0);
        let clearest = changes.into_iter().max_by(|a, b| a.1.clearance(shared).total_cmp(&b.1.clearance(shared)));
        let Some((reading, change)) = clearest.map(|(reading, change)| (reading.clone(), change)) else { continue };
        if change.clearance(shared) > 0.0 {
            let detail = format!("{}; {}, in {} paired rounds", reading.change.text, change.text(alpha), rounds.len());
            outcome.show(reading.change);
            (outcome.verdict, outcome.detail, outcome.paired) = (Verdict::Diverged, Some(detail), Some(change.sides));
        }
    }
    is_open && outcomes.iter().all(|outcome| outcome.verdict != Verdict::Diverged)
}

fn by_id(outcome: &Outcome) -> HashMap<u64, Option<f64>> {
    outcome.readings.iter().map(|reading| (reading.id, reading.recorded)).collect()
}

/// Beside chance, a field may fall the same way in a few replays. A true change parts the two worlds in every round.
fn doubt_if_unsteady(outcome: &mut Outcome, rounds: &[[&Outcome; 2]]) {
    let place = |outcome: &Outcome| {
        outcome
            .first_change
            .as_ref()
            .filter(|_| outcome.verdict == Verdict::Diverged)
            .map(|change| change.place.clone())
    };
    let is_parted = |[control, edited]: &[&Outcome; 2]| place(control).is_some() && place(edited) != place(outcome);
    if !rounds.iter().all(is_parted) {
        let detail = format!("{}, but not in every round", outcome.detail.as_deref().unwrap_or_default());
        (outcome.verdict, outcome.detail, outcome.is_by_chance) = (Verdict::Inconclusive, Some(detail), true);
    }
}
