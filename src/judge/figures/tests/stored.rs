use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{evaluation, of_kind, trials};
use crate::formula::{summarize, validate};
use crate::judge::figures::{Pairing, compare, first_look, judge_replay};
use crate::model::{
    Evaluation, Exit, Failure, FailureCause, Quantity, ReportedSpread, Sample, SampleKind, Source, cbor,
};

fn full() -> (Evaluation, Vec<Sample>) {
    let mut evaluation = evaluation(
        r#"
        problem = "p"
        authors = ["a"]
        license = "MIT"
        prepare = ["make"]
        requirements = { budget = "1m", timeout = 2 }
        instances.i = { n = 1, scale = 2, role = "test" }
        subjects.s = { run = "a {n} {f}", algorithm = "x", serve = "b", ready = "c" }
        factors.f = [1, 2]
        quantities.m = { match = "1", file = "f", tolerance = 0.1, absolute_tolerance = 1, better = "higher" }
        quantities.j = { json = "k" }
        quantities.c = { column = "k", file = "f" }
        constants.k = { value = 1, unit = "s" }
        values.v = "time(s, i) / time(s, i, f=2)"
        claims.c = "v > 1"
        "#,
    );
    let columns = || vec!["1".to_owned()];
    evaluation.layout = crate::model::TableLayout {
        subject: columns(),
        instance: columns(),
        factors: columns(),
        skipped: columns(),
        higher: columns(),
        lower: columns(),
        decimal: Some(crate::model::DecimalMark::Comma),
        header: Some(2),
        sheet: Some("s".into()),
        quantities: columns(),
        step: Some("epoch".into()),
        recorded_factors: None,
    };
    evaluation.machines.push([("cpu:count".into(), "2".into())].into());
    evaluation.quantities.push(Quantity::new("h", Source::Harness { format: "jmh".into(), file: None }));
    let spread = ReportedSpread { count: Some(3), standard_deviation: Some(0.5), standard_error: Some(0.1) };
    let sample = Sample {
        kind: SampleKind::WarmUp,
        cell: 1,
        round: 0,
        values: [("m".into(), f64::NAN)].into(),
        exit: Some(Exit::Signal(9)),
        failure: Some(Failure { cause: FailureCause::OutOfMemory, detail: "killed".into() }),
        notes: vec!["note".into()],
        traced: true,
        machine: Some(0),
        iterations: [("h".into(), vec![1.0])].into(),
        reported: [("h".into(), spread)].into(),
        printed: [("0a1b2c3d".into(), 1.5)].into(),
        curves: [(
            "m".into(),
            crate::model::Curve { axis: "epoch".into(), points: vec![[1.0, 0.5]], lost_from: Some(2.0) },
        )]
        .into(),
        rows: Vec::new(),
    };
    (evaluation, [vec![sample], trials("time", &[&[1.0]])].concat())
}

#[test]
fn every_field_survives_storage_and_fits_the_schema() {
    let (evaluation, samples) = full();
    validate(&evaluation, &samples).unwrap();
    let encoded = [cbor::encode(&evaluation).unwrap(), cbor::encode(&samples).unwrap()];
    assert_eq!(cbor::decode::<Evaluation>(&encoded[0]).unwrap(), evaluation);
    assert_eq!(format!("{:?}", cbor::decode::<Vec<Sample>>(&encoded[1]).unwrap()), format!("{samples:?}"));
    for (rule, bytes) in ["evaluation", "samples-part"].into_iter().zip(&encoded) {
        cddl_cat::validate_cbor_bytes(rule, include_str!("../../../../schema/bundle.cddl"), bytes).unwrap();
    }
}

#[test]
fn impossible_contents_are_refused_with_their_cause() {
    type Damage = fn(&mut Evaluation, &mut Vec<Sample>);
    let cases: [(Damage, &str); 8] = [
        (|_, samples| samples[0].cell = 9, "sample 0 names a cell"),
        (|_, samples| samples.push(samples[1].clone()), "two trials in round 0"),
        (|evaluation, _| evaluation.quantities.truncate(3), "undeclared quantity `m`"),
        (|evaluation, _| evaluation.cells[0].instance = Some(1), "cell 0 names"),
        (|evaluation, _| evaluation.cells[1].levels.clear(), "listed twice"),
        (|evaluation, _| evaluation.requirements.confidence = f64::NAN, "`confidence` must be"),
        (|evaluation, _| evaluation.constants[0].unit = Some("ns^127".into()), "impossible unit"),
        (|evaluation, _| evaluation.values[0].formula = "v".into(), "depends on itself"),
    ];
    for (damage, expected) in cases {
        let (mut evaluation, mut samples) = full();
        damage(&mut evaluation, &mut samples);
        let error = validate(&evaluation, &samples).unwrap_err().to_string();
        assert!(error.contains(expected) && summarize(&evaluation, &samples).is_err(), "{error}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn samples_of_any_magnitude_never_diverge_from_themselves(cells in prop::array::uniform2(prop::collection::vec(
        prop::sample::select(vec![0.0, -1.0, 1.0, 2.5, 5e-324, f64::MAX, f64::MIN, f64::NAN, f64::INFINITY]), 0..5))
    ) {
        let (evaluation, samples) = (full().0, trials("time", &[&cells[0], &cells[1]]));
        prop_assert_eq!(summarize(&evaluation, &samples).unwrap().measurements[0].samples.len(), cells[0].len());
        prop_assert_eq!(first_look(&samples) as usize, cells[0].len().max(cells[1].len()).max(1));
        let replayed = [samples.clone(), of_kind(SampleKind::Control, samples.clone())].concat();
        for pairing in [Pairing::ByRound, Pairing::OtherSession] {
            let outcomes = judge_replay(&evaluation, &samples, &replayed, pairing).unwrap().outcomes;
            prop_assert!(outcomes.iter().all(|outcome| outcome.verdict != crate::model::Verdict::Diverged));
            prop_assert!(compare((&evaluation, &samples), (&evaluation, &samples), pairing).unwrap().only_in_a.is_empty());
        }
    }
}
