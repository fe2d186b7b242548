//! Paired rounds of a recorded world and a changed one.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::judge::figures::tests::normal;

/// Twelve rates with this much noise, of which the last is multiplied by `factor` in the changed world.
fn verdict_in_rounds(seed: u64, noise: f64, factor: f64) -> Verdict {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut run = |speed: f64, factor: f64| {
        let line = |name: char| {
            let rate = 5000.0 * speed * (noise * normal(&mut random)).exp() * if name == 'l' { factor } else { 1.0 };
            format!("{name} {rate:.1}\n")
        };
        printing(('a'..='l').map(line).collect::<String>())
    };
    let replays = [run(1.0, factor), run(1.0, factor), run(0.08, factor).slowed()];
    let court = Court { world_changed: true, ..Court::default() };
    let judge = |first: Trial| court.judge([first].into_iter().chain(replays.clone())).outcomes;
    let (mut outcomes, mut rounds) = (judge(run(1.0, 1.0)), Vec::new());
    for look in crate::stats::LOOKS {
        rounds.resize_with(look as usize, || [judge(run(1.0, 1.0)), judge(run(1.0, factor))]);
        if !judge_rounds(&mut outcomes, &rounds, 0.05) {
            break;
        }
    }
    Verdict::overall(outcomes.iter().map(|outcome| outcome.verdict))
}

#[test]
fn one_rate_in_twelve_that_is_halved_diverges_and_noise_does_not() {
    let diverged =
        |noise, factor| (0..25).filter(|seed| verdict_in_rounds(*seed, noise, factor) == Verdict::Diverged).count();
    assert_eq!([diverged(0.1, 0.5), diverged(0.3, 1.0), diverged(0.02, 1.15)], [25, 0, 0]);
}

#[test]
fn a_duration_that_changes_by_less_than_a_millisecond_is_no_result() {
    let verdict = |unit: &str| {
        let court = Court { world_changed: true, ..Court::default() };
        let took = |time: u32| printing(format!("took {time} {unit}"));
        let judge = |time| court.judge([took(time), took(400), took(401), took(4000).slowed()]).outcomes;
        let mut outcomes = judge(100);
        judge_rounds(
            &mut outcomes,
            &Vec::from_iter((0..5).map(|round| [judge(100 + round), judge(400 + round)])),
            0.05,
        );
        outcomes[1].verdict
    };
    assert_eq!([verdict("us"), verdict("ms")], [Verdict::Consistent, Verdict::Diverged]);
}
