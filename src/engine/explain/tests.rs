//! What needs a recording from another machine, or runs on the fake one. All else is tested through the commands.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::linux::arch::instructions;
use crate::linux::host::hardware;
use crate::model::judgement::Evidence;
use crate::model::{Stream, StreamKind, example};
use crate::session::fake::FakeLab;
use crate::session::runner::Probe;
use crate::session::stage::Stage;
use crate::session::{Changes, Slot, Stop, Unwatched};
use crate::store::Store;

/// The loader lists the levels of x86-64 that it can use. Here it runs as it would on a CPU that lacks these features.
fn recorded_without(workspace: &Workspace, lacking: &[&str]) -> Bundle {
    let loader = workspace.staging.put_bytes(&std::fs::read("/lib64/ld-linux-x86-64.so.2").unwrap()).unwrap();
    let mut bundle = example::bundle("loader", [("/run", loader)]);
    let world = example::world(&mut bundle);
    world.files.values_mut().for_each(|entry| entry.mode = 0o755);
    world.process.args.push("--help".into());
    world.process.streams =
        [1, 2].map(|fd| Stream { fd, kind: StreamKind::Pipe, input: None, closed_after: None }).into();
    world.hardware = hardware::fingerprint();
    let kept: Vec<_> = world.hardware["cpu:features"].split(' ').filter(|name| !lacking.contains(name)).collect();
    world.hardware.insert("cpu:features".into(), kept.join(" "));

    let mut stage = Stage::set(workspace, &bundle, &Changes::default()).unwrap();
    if let Some(level) = instructions::level_for(&stage.world.hardware, &hardware::fingerprint()) {
        instructions::restrict(&mut stage.world, level);
    }
    let job = stage.job(&Meter::new(&evaluation_of(&bundle), workspace).unwrap(), Slot::warm_up(0));
    bundle.runs = vec![stage.runner.run_job(&stage.world, &job, Probe::Plain, 0).unwrap().run];
    bundle
}

#[test]
fn instruction_sets_are_proven_where_this_cpu_can_hide_them_and_other_hardware_is_suspected() {
    assert!(is_x86_feature_detected!("avx2"), "this test needs a CPU with AVX2");
    let folder = tempfile::tempdir().unwrap();
    let workspace = Workspace::open(&Store::open(folder.path()).unwrap(), Arc::new(Unwatched)).unwrap();
    let (mut old, new) = (recorded_without(&workspace, &["avx2"]), recorded_without(&workspace, &[]));
    let causes = |old: &Bundle| {
        let causes = explain(&workspace, old, &new, &[], &ExplainOptions::default()).unwrap().causes;
        causes.into_iter().map(|cause| (cause.components.join(" "), cause.evidence)).collect::<Vec<_>>()
    };
    assert_eq!(causes(&old), [("cpu:features".into(), Evidence::Proven)]);

    example::world(&mut old).hardware = hardware::fingerprint();
    example::world(&mut old).hardware.insert("kernel".into(), "2.6.32".into());
    assert_eq!(causes(&old), [("kernel".into(), Evidence::Suspected)]);
}

fn explained_on_the_fake_machine(options: &ExplainOptions) -> ExplainReport {
    let lab = FakeLab::new(|call| (format!("area {}", 1.0 + call.number("WIDTH") * call.number("HEIGHT")), 0.1));
    let (a, b) = (lab.record(&[], 0), lab.record(&[("HEIGHT", "2"), ("IDLE", "1"), ("WIDTH", "3")], 0));
    explain(&lab.workspace, &a.bundle, &b.bundle, &[], options).unwrap()
}

#[test]
fn two_variables_that_act_only_together_are_one_cause() {
    let report = explained_on_the_fake_machine(&ExplainOptions::default());
    let [cause] = &report.causes[..] else { panic!("{report:#?}") };
    assert_eq!((cause.evidence, cause.components.join(" ")), (Evidence::Proven, "env:HEIGHT env:WIDTH".into()));
    assert_eq!(report.no_effect, ["env:IDLE"]);
}

#[test]
fn without_time_for_a_run_nothing_is_proven() {
    let report = explained_on_the_fake_machine(&ExplainOptions { budget: Some(Duration::ZERO), ..Default::default() });
    assert_eq!((report.stopped, report.runs), (Some(Stop::Budget), 0));
    assert_eq!(Vec::from_iter(report.causes.iter().map(|cause| cause.evidence)), [Evidence::Suspected]);
}
