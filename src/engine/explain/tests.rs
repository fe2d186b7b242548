//! What needs a recording from another machine. All else is tested through the commands.

use std::sync::Arc;

use super::*;
use crate::linux::arch::instructions;
use crate::linux::host::hardware;
use crate::model::{Stream, StreamKind, example};
use crate::session::runner::Probe;
use crate::session::stage::Stage;
use crate::session::{Slot, Unwatched};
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

    let mut stage = Stage::set(workspace, &bundle, &ReplayOptions::default()).unwrap();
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
        let causes = explain(&workspace, old, &new, &ExplainOptions::default()).unwrap().causes;
        causes.into_iter().map(|cause| (cause.components.join(" "), cause.evidence)).collect::<Vec<_>>()
    };
    assert_eq!(causes(&old), [("cpu:features".into(), Evidence::Proven)]);

    example::world(&mut old).hardware = hardware::fingerprint();
    example::world(&mut old).hardware.insert("kernel".into(), "2.6.32".into());
    assert_eq!(causes(&old), [("kernel".into(), Evidence::Suspected)]);
}
