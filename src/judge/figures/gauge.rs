//! Judges one figure against the same figure from other trials. Replay and compare both rest on it.

use crate::formula::nature::Nature;
use crate::formula::reading::{Reading, resampled_estimate};
use crate::formula::table::Column;
use crate::model::{FailureCause, MEMORY_KERNEL, Outcome, Requirements, Scale, Verdict};
use crate::stats::{self, Contrast, Estimate, Evidence, Interval, Rule};
use crate::text::count;

/// How the two sets of trials stand to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// Both ran on one machine, in the same shuffled rounds.
    ByRound,
    /// They ran at different times, on the same kind of hardware.
    OtherSession,
    OtherHardware,
    /// The second ran under an emulator, which slows some work far more than other.
    Emulated,
}

#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    pub pairing: Pairing,
    pub tolerance: f64,
    /// The error rate of the interval that is shown.
    pub shown_alpha: f64,
    /// The error rate of the verdict.
    pub alpha: f64,
    pub outcomes: usize,
    /// Both sides are meant to be the same program, so the machine is the likeliest cause of a changed timing.
    pub expects_same: bool,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub verdict: Verdict,
    /// The estimated change and its interval, on `scale`.
    pub change: Option<f64>,
    pub interval: Option<Interval>,
    pub scale: Scale,
    pub more_trials: Option<u32>,
    pub note: Option<String>,
}

/// The relative change of a timing between two sittings of one program that is put down to the machine, beyond
/// what the calibration kernels show: they feel neither the disk, nor the scheduler, nor the state of caches.
pub const UNSEEN_DRIFT: f64 = 0.25;

pub const EMULATED: &str = "a time or size under an emulator";

impl Finding {
    /// `outcome` has the name and the two values.
    pub fn into_outcome(self, outcome: Outcome) -> Outcome {
        let Self { verdict, interval, scale, more_trials, note, .. } = self;
        Outcome { verdict, interval: interval.map(Into::into), scale, more_trials, detail: note, ..outcome }
    }

    fn with(self, verdict: Verdict, note: impl Into<String>) -> Self {
        Self { verdict, note: Some(note.into()), more_trials: None, ..self }
    }
}

/// The largest tolerance that the author gave to any quantity of the figure.
fn own_tolerance(reading: &Reading) -> Option<f64> {
    reading.natures().filter_map(|nature| nature.tolerance).reduce(f64::max)
}

fn absolute_tolerance(reading: &Reading) -> Option<f64> {
    reading.table.natures[reading.single()?.quantity].absolute_tolerance
}

/// Whether the figure would change if the whole machine were faster or leaner.
fn is_absolute(reading: &Reading) -> bool {
    reading.follows(|nature| nature.slowdown) != 0.0
        || reading.follows(|nature| i32::from(nature.is_usage && nature.slowdown == 0)) != 0.0
}

/// Whether each round gave what the same round gave before, as with `{trial}` for a seed.
fn repeats(base: &Reading, fresh: &Reading) -> bool {
    let columns = base.formula.keys().zip(fresh.formula.keys());
    let same = |(one, other)| {
        let (one, other): (&Column, &Column) = (base.table.column(one), fresh.table.column(other));
        one.pairs(other).count() >= 2 && one.pairs(other).all(|(one, other)| stats::agree(one, other, None))
    };
    !base.is_constant && columns.into_iter().all(same)
}

impl Gauge {
    pub fn judge(&self, base: &Reading, fresh: &Reading) -> Finding {
        let (verdict, scale) = (Verdict::Inconclusive, Scale::Ratio);
        let open = Finding { verdict, change: None, interval: None, scale, more_trials: None, note: None };
        let faults = fresh.note().or_else(|| base.note()).unwrap_or_default();
        match (base.value, fresh.value) {
            (Some(one), Some(other)) => {
                let (change, scale) =
                    if one > 0.0 && other > 0.0 { (other / one, scale) } else { (other - one, Scale::Difference) };
                let finding =
                    self.judge_numbers(base, fresh, (one, other), Finding { change: Some(change), scale, ..open });
                match finding.verdict {
                    _ if base.lost + fresh.lost == 0 => finding,
                    Verdict::Diverged if !base.is_performance() => finding.with(Verdict::Diverged, faults),
                    Verdict::Reproduced if base.lost > 0 && fresh.lost > 0 => finding.with(Verdict::Reproduced, faults),
                    _ => finding.with(Verdict::Inconclusive, faults),
                }
            }
            (None, None) => open.with(Verdict::Unjudged, faults),
            (one, _) => {
                // Running out of time or memory, or not running at all, may be the machine's doing.
                let lacking = if one.is_none() { base } else { fresh };
                let is_excused = lacking.keys.iter().map(|key| &lacking.table.trials[key.cell]).any(|trials| {
                    let limits = [FailureCause::Timeout, FailureCause::OutOfMemory];
                    trials.iter().all(|sample| limits.into_iter().any(|limit| sample.failed_by(limit)))
                });
                open.with(if is_excused { Verdict::Inconclusive } else { Verdict::Diverged }, faults)
            }
        }
    }

    fn judge_numbers(&self, base: &Reading, fresh: &Reading, (one, other): (f64, f64), open: Finding) -> Finding {
        let is_performance = base.is_performance();
        let is_measured = base.natures().any(|nature| nature.is_usage);
        let agree = match absolute_tolerance(base) {
            Some(tolerance) => (other - one).abs() <= tolerance,
            None => stats::agree(one, other, own_tolerance(base)),
        };
        // A reported error tells two subjects apart. One program on one test set should give the same number again.
        let uses_errors = !self.expects_same && base.has_reported_errors() && fresh.has_reported_errors();
        let is_single = base.trials.min(fresh.trials) < 2 && !uses_errors;
        let is_fixed = |side: &Reading| side.is_exact() || side.is_constant && (self.expects_same || agree);
        if !is_measured && is_fixed(base) && is_fixed(fresh) && (agree || !(is_performance && is_single)) {
            return match agree {
                true => Finding { verdict: Verdict::Reproduced, ..open },
                false if self.expects_same && fresh.trials < 2 => Finding {
                    more_trials: Some(1),
                    ..open.with(Verdict::Inconclusive, "it differs in one run; another would show if that is chance")
                },
                false => Finding { verdict: Verdict::Diverged, ..open },
            };
        }
        if !is_measured && self.expects_same && repeats(base, fresh) {
            let added = fresh.trials.checked_sub(base.trials).filter(|added| *added > 0);
            let added = added.map(|added| format!("; the replay's figure also has {}", count(added, "added round")));
            let note = format!("each round gave the number that it gave before{}", added.unwrap_or_default());
            return open.with(Verdict::Reproduced, note);
        }
        let is_same_mean = (fresh.is_constant || fresh.trials == 1) && stats::agree(one, other, None);
        if !is_measured && self.expects_same && base.is_from_harness() && is_same_mean {
            return open.with(Verdict::Reproduced, "each run of the harness gave the mean that it gave before");
        }
        if self.pairing == Pairing::Emulated && is_performance {
            return open.with(Verdict::Incomparable, EMULATED);
        }
        if self.pairing == Pairing::OtherHardware && is_absolute(base) {
            return open.with(Verdict::Incomparable, "an absolute time or size from other hardware");
        }
        if is_single && let Some(finding) = self.judge_iterations(base, fresh, &open) {
            return finding;
        }
        if is_performance && is_single {
            return open.with(Verdict::Unjudged, "a single run has no spread to judge by");
        }
        if is_performance && base.is_traced() != fresh.is_traced() {
            let finding = self.judge_despite_tracer(base, fresh, &open);
            return finding.unwrap_or_else(|| open.with(Verdict::Unjudged, "only one side ran under the tracer"));
        }
        let has_own_tolerance = own_tolerance(base).or(absolute_tolerance(base)).is_some();
        let became_random = self.expects_same && base.is_constant && !fresh.is_constant && !is_performance;
        let nondeterministic = "varies by chance: the replays disagree with each other";
        match self.judge_varying(base, fresh, open.clone()) {
            Some(finding) if became_random && !has_own_tolerance && finding.verdict != Verdict::Diverged => {
                finding.with(Verdict::Inconclusive, nondeterministic)
            }
            Some(finding) => finding,
            None if became_random && has_own_tolerance && agree => Finding { verdict: Verdict::Reproduced, ..open },
            None if became_random => open.with(Verdict::Inconclusive, nondeterministic),
            None => Finding {
                more_trials: (base.trials > 1).then_some(1),
                ..open.with(Verdict::Inconclusive, "it varies, and one side has too few trials for an interval")
            },
        }
    }

    /// A harness times only its own work, which the tracer slows little or much, but never speeds up.
    fn judge_despite_tracer(&self, base: &Reading, fresh: &Reading, open: &Finding) -> Option<Finding> {
        let finding = self.judge_varying(base, fresh, open.clone()).filter(|_| base.is_from_harness())?;
        let slowing = (fresh.value? - base.value?) * base.follows(|nature| nature.slowdown);
        let is_traced_slower = if fresh.is_traced() { slowing > 0.0 } else { slowing < 0.0 };
        Some(match finding.verdict {
            Verdict::Diverged if is_traced_slower => {
                finding.with(Verdict::Inconclusive, "the slower side ran under the tracer, which may account for that")
            }
            _ => finding,
        })
        .filter(|_| self.expects_same)
    }

    /// Where a side is one process there is no interval, and only a difference that dwarfs all spread counts.
    fn judge_iterations(&self, base: &Reading, fresh: &Reading, open: &Finding) -> Option<Finding> {
        let range = |side: &Reading| side.table.column(side.single()?).range().filter(|_| side.is_from_harness());
        let (one, other, open) = (range(base)?, range(fresh)?, open.clone());
        let (is_performance, tolerance) = (base.is_performance(), own_tolerance(base).unwrap_or(self.tolerance));
        let margin = if is_performance { tolerance.max(UNSEEN_DRIFT) } else { tolerance };
        let is_above = |one: Interval, other: Interval| one.low > other.high + margin * other.high.abs();
        let all = one.hull(other);
        Some(if is_performance && self.expects_same {
            open.with(Verdict::Unjudged, "the iterations of one process do not show how far another may differ")
        } else if is_above(one, other) || is_above(other, one) {
            open.with(Verdict::Diverged, "no interval from one process, but its iterations lie far from the other's")
        } else if !is_performance && all.high - all.low <= tolerance * base.value?.abs() {
            Finding { verdict: Verdict::Reproduced, ..open }
        } else {
            open.with(Verdict::Inconclusive, "no interval: iterations of one process are not independent trials")
        })
    }

    fn judge_varying(&self, base: &Reading, fresh: &Reading, open: Finding) -> Option<Finding> {
        let (contrast, scale) = self.contrast(base, fresh)?;
        let size = base.value?.abs();
        // Turns a relative change into one on the scale of the contrast.
        let scaled = |share: f64| if scale == Scale::Ratio { share.ln_1p() } else { share * size };
        let inner = absolute_tolerance(base).unwrap_or(scaled(own_tolerance(base).unwrap_or(self.tolerance)));
        let resolution = base.single().map_or(0.0, |key| base.table.natures[key.quantity].resolution);
        let mut outer = inner.max(if scale == Scale::Ratio { scaled(resolution / size) } else { resolution });

        let is_apart = self.pairing != Pairing::ByRound;
        let slope = if scale == Scale::Ratio { 1.0 } else { base.value? };
        let drifts = |power: fn(&Nature) -> i32, is_wanted: fn(&str) -> bool| -> Vec<Contrast> {
            let power = Some(base.follows(power)).filter(|power| is_apart && *power != 0.0);
            let calibration =
                base.table.calibration.iter().filter(|(kernel, _)| is_wanted(kernel)).filter_map(|(kernel, before)| {
                    Some(Contrast::unpaired(before, fresh.table.calibration.get(kernel)?)?.times(power? * slope))
                });
            calibration.collect()
        };
        // The speed of a large copy depends on where its pages lie, and can double between two processes on an idle
        // machine. So it may excuse a difference, but does not widen the interval.
        let mut evidence = Evidence {
            contrast,
            drifts: drifts(|nature| nature.slowdown, |kernel| kernel != MEMORY_KERNEL),
            caveats: drifts(|nature| nature.slowdown, |kernel| kernel == MEMORY_KERNEL),
        };
        let is_uncalibrated = base.is_from_harness() && evidence.drifts.is_empty() && is_absolute(base);
        if is_apart && (self.expects_same || is_uncalibrated) && base.is_performance() {
            outer = outer.max(scaled(UNSEEN_DRIFT));
        } else if self.expects_same {
            // A varying number without a unit may be a duration or a rate under a name that does not say so.
            let durations = drifts(|nature| i32::from(nature.unit.is_none()), |_| true);
            evidence.caveats.extend(durations.into_iter().flat_map(|drift| [drift, drift.times(-1.0)]));
        }

        // The tolerance is for noise between trials, and must not pass one accuracy for another.
        let is_reported = base.has_reported_errors() && !base.is_performance();
        let (inner, outer) = if is_reported && own_tolerance(base).is_none() { (0.0, 0.0) } else { (inner, outer) };
        let of_chance = self.tolerance_of_chance(base, fresh, scale).filter(|own| *own < inner);
        // Between two sittings it may be a timing under a name that does not say so.
        let (inner, outer) = of_chance.map_or((inner, outer), |own| (own, if is_apart { outer } else { own }));
        // So narrow a tolerance is met by two one-sided tests. Ten recorded trials could seldom meet it otherwise.
        // Added rounds leave a recorded side as it is, so they give a false pass few further chances.
        let of_looks = if is_apart { self.shown_alpha } else { self.alpha };
        let inner_alpha = if of_chance.is_some() { 2.0 * self.shown_alpha } else { of_looks };
        let rule = Rule { inner, inner_alpha, outer, alpha: self.alpha, outcomes: self.outcomes };
        let verdict = evidence.judge(rule);
        let is_open = verdict == Verdict::Inconclusive;
        let more_trials = (is_open && fresh.trials > 1).then(|| evidence.more_trials(rule, fresh.trials)).flatten();
        let (center, interval) = (contrast.difference().center, evidence.interval(self.shown_alpha));
        let (change, interval) =
            if scale == Scale::Ratio { (center.exp(), interval.exp()) } else { (center, interval) };
        let note = (is_open && more_trials.is_none()).then(|| match is_apart {
            _ if is_reported => "the difference is within the standard errors that the harness reports",
            true if is_uncalibrated => "within what one program can differ by at two times",
            true if base.is_performance() => {
                "the noise, and the drift since the recording, are too large; more trials won't help"
            }
            true => {
                "the first side varies too much, or the difference is too near the tolerance, for more trials to help"
            }
            false => "the difference is too near the tolerance, or too small to measure, for more trials to help",
        });
        let note = note.map(String::from).or(open.note);
        Some(Finding { verdict, change: Some(change), interval: Some(interval), scale, more_trials, note })
    }

    /// Twice the standard deviation of a result that varies by chance and was given no tolerance. An accuracy that
    /// varies by a thousandth must not pass when it falls by 4%.
    fn tolerance_of_chance(&self, base: &Reading, fresh: &Reading, scale: Scale) -> Option<f64> {
        let is_given = own_tolerance(base).or(absolute_tolerance(base)).is_some()
            || self.tolerance != Requirements::default().tolerance;
        let estimate = base
            .estimate()
            .filter(|_| self.expects_same && !is_given && !base.is_performance() && !base.is_constant)?;
        let (own, other) = (estimate.variance * base.trials as f64, fresh.estimate()?.variance * fresh.trials as f64);
        // A few trials often understate it, but a replay that scatters must not earn a wide tolerance.
        let deviation = other.max(own).min(4.0 * own).sqrt();
        Some(2.0 * if scale == Scale::Ratio { deviation / estimate.center.abs() } else { deviation })
    }

    fn contrast(&self, base: &Reading, fresh: &Reading) -> Option<(Contrast, Scale)> {
        let is_paired = self.pairing == Pairing::ByRound && !base.is_from_harness();
        if let (Some(one), Some(other), false) = (base.single(), fresh.single(), base.has_reported_errors()) {
            let (one, other) = (base.table.column(one), fresh.table.column(other));
            let is_ratio =
                absolute_tolerance(base).is_none() && one.values.iter().chain(&other.values).all(|v| *v > 0.0);
            let map = |value: f64| if is_ratio { value.ln() } else { value };
            let all = |column: &Column| column.values.iter().copied().map(map).collect::<Vec<_>>();
            let contrast = match is_paired {
                true => Contrast::paired(&one.pairs(other).map(|(a, b)| map(b) - map(a)).collect::<Vec<_>>()),
                false => Contrast::unpaired(&all(one), &all(other)),
            };
            return Some((contrast?, if is_ratio { Scale::Ratio } else { Scale::Difference }));
        }
        let (one, other) = (base.estimate()?, fresh.estimate()?);
        // The logarithm of a value that may well be zero has no usable standard error.
        let is_ratio = [one, other].iter().all(|side| side.center > 3.0 * side.variance.sqrt());
        let mut contrast = if is_ratio {
            Contrast { base: one.ln(), fresh: other.ln() }
        } else {
            Contrast { base: one, fresh: other }
        };
        if is_paired {
            let rounds = Vec::from_iter(&base.rounds() | &fresh.rounds());
            let variances = stats::resample(base.table.evaluation.seed, rounds.len(), 2 * base.cost(), |drawn| {
                let side = |reading: &Reading, center: f64| {
                    reading.resampled(&rounds, drawn).pop().unwrap_or(f64::NAN) / if is_ratio { center } else { 1.0 }
                };
                vec![side(fresh, other.center) - side(base, one.center)]
            });
            let difference =
                resampled_estimate(contrast.difference().center, variances[0], base.trials.min(fresh.trials));
            contrast = Contrast { base: Estimate::exact(0.0), fresh: difference? };
        }
        Some((contrast, if is_ratio { Scale::Ratio } else { Scale::Difference }))
    }
}
