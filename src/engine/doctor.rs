//! Tries out what this machine allows.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::linux::host::hardware;
use crate::linux::launch::Command;
use crate::linux::observe::Observer;
use crate::linux::observe::files::{AccessLog, Copier};
use crate::linux::observe::streams::StreamHooks;
use crate::linux::observe::view::View;
use crate::linux::process::{Supervisor, inherited};
use crate::linux::sandbox::{Isolation, Mode, why_no_namespaces};
use crate::model::{Entry, Listed, ListedKind, Node, Process, World};
use crate::session::Unwatched;
use crate::session::runner::{Job, Probe, Runner, usual_time_limit};
use crate::session::workspace::Workspace;
use crate::store::Store;

/// Settings that forbid a feature: the file, the value that forbids, and the cure.
type Obstacles = &'static [(&'static str, &'static str, &'static str)];

const TO_TRACING: Obstacles = &[
    ("/proc/sys/kernel/yama/ptrace_scope", "2", "ask an administrator for `sysctl kernel.yama.ptrace_scope=1`"),
    ("/proc/sys/kernel/yama/ptrace_scope", "3", "kernel.yama.ptrace_scope is 3, which only a reboot can lower"),
];
const TO_SANDBOXES: Obstacles = &[
    ("/proc/sys/user/max_user_namespaces", "0", "ask an administrator for `sysctl user.max_user_namespaces=15000`"),
    (
        "/proc/sys/kernel/unprivileged_userns_clone",
        "0",
        "ask an administrator for `sysctl kernel.unprivileged_userns_clone=1`",
    ),
    (
        "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "ask an administrator for `sysctl kernel.apparmor_restrict_unprivileged_userns=0`, \
         or for an AppArmor profile that gives evarc `userns`",
    ),
];

const FOR_TRACING: &str =
    "it needs Linux 5.3 and /proc, outside strace, gdb or another evarc; in a container, allow ptrace";
const FOR_NAMESPACES: &str = "it needs Linux 5.12 with user namespaces and overlayfs; in Docker add \
    `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`; in a chroot be root";

#[derive(Serialize)]
pub struct Diagnosis {
    pub ok: bool,
    pub checks: Vec<Check>,
    /// What a replay here runs under.
    pub isolation: Option<Isolation>,
    pub hardware: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    pub detail: String,
    pub fix: Option<String>,
}

pub fn diagnose(store: Result<Store>) -> Diagnosis {
    let store = store.and_then(|store| store.check_writable().map(|()| store));
    let workspace = store.and_then(|store| Workspace::open(&store, std::sync::Arc::new(Unwatched)));
    let place = workspace.as_ref().map(|workspace| workspace.store.root().display().to_string()).map_err(Clone::clone);
    let mut checks =
        vec![check("store", place, &[], "choose a folder that you can write to with --store or EVARC_STORE")];
    // The other checks need somewhere to work, but not the user's store.
    let spare = tempfile::tempdir().map_err(Error::from);
    let spare_workspace =
        || Workspace::open(&Store::open(spare.as_ref().map_err(Clone::clone)?)?, std::sync::Arc::new(Unwatched));
    let workspace = workspace.or_else(|_| spare_workspace());
    let attempt = |test: fn(&Workspace) -> Result<String>| workspace.as_ref().map_err(Clone::clone).and_then(test);
    let isolation = Isolation::in_force().ok();
    let replay = if isolation.as_ref().is_some_and(|isolation| isolation.mode == Mode::Translation) {
        let mut replay = check("replay", attempt(try_translation), TO_TRACING, FOR_TRACING);
        if let Some(reason) = why_no_namespaces().filter(|_| replay.ok) {
            let cure = cure(TO_SANDBOXES, FOR_NAMESPACES);
            replay.fix = Some(format!("the full sandbox is stricter and faster, but {reason}; {cure}"));
        }
        replay
    } else {
        check("replay", attempt(try_namespaces), TO_SANDBOXES, FOR_NAMESPACES)
    };
    checks.extend([check("record", attempt(try_tracing), TO_TRACING, FOR_TRACING), replay]);
    Diagnosis { ok: checks.iter().all(|check| check.ok), checks, isolation, hardware: hardware::fingerprint() }
}

fn cure(obstacles: Obstacles, general_fix: &str) -> &str {
    let is_in_force =
        |file: &str, value: &str| std::fs::read_to_string(Path::new(file)).is_ok_and(|found| found.trim() == value);
    obstacles.iter().find(|(file, value, _)| is_in_force(file, value)).map_or(general_fix, |(.., fix)| fix)
}

fn check(name: &'static str, result: Result<String>, obstacles: Obstacles, general_fix: &str) -> Check {
    let fix = cure(obstacles, general_fix);
    Check {
        name,
        ok: result.is_ok(),
        fix: result.is_err().then(|| fix.into()),
        detail: result.unwrap_or_else(|error| error.to_string()),
    }
}

/// Even a program that is not there makes one call for the tracer to see.
fn try_tracing(workspace: &Workspace) -> Result<String> {
    let supervisor = Supervisor::start()?;
    let process = inherited(&["/evarc-canary".into()])?;
    let copier = Copier {
        view: View::of_this_machine()?.into(),
        staging: workspace.staging.clone(),
        secrets: Default::default(),
    };
    let observer = Observer::new(AccessLog::new(copier, process.cwd.clone(), None, None), StreamHooks::default());
    let mut running = Command { process, observer: Some(observer), ..Command::default() }.launch(&supervisor)?;
    let exit = running.spawned.wait(None)?.ok_or_else(|| Error::new("the test command did not end"))?.exit;
    running.end_observation()?.0.finish(exit, Vec::new())?;
    Ok("ptrace, woken by a seccomp filter".into())
}

/// The working folder is only in the world, so a command that gets as far as its `exec` has been translated.
fn try_translation(workspace: &Workspace) -> Result<String> {
    let process = Process { cwd: "/evarc-probe".into(), ..inherited(&["/evarc-canary".into()])? };
    let mut world = World { project: "/".into(), process: process.clone(), ..World::default() };
    world.put(&process.cwd, Entry::new(Node::Dir, 0o755, 0));
    let runner = runner_of(&world, workspace)?;
    runner.run_job(&world, &Job::new(process, runner.time_limit, workspace.watcher.clone()), Probe::Plain, 0)?;
    Ok(Isolation::in_force()?.summary)
}

fn runner_of(world: &World, workspace: &Workspace) -> Result<Runner> {
    Runner::new(workspace, world.clone(), Default::default(), usual_time_limit(0.0))
}

fn try_namespaces(workspace: &Workspace) -> Result<String> {
    let summary = Isolation::in_force()?.summary;
    let order: Vec<_> = ["b", "c", "a"].map(|name| Listed(name.into(), ListedKind::File)).into();
    let mut world = World { project: "/".into(), process: inherited(&[])?, ..World::default() };
    world.put(b"/probe", Entry { order: Some(order.clone()), ..Entry::new(Node::Dir, 0o755, 0) });
    let runner = runner_of(&world, workspace)?;
    let sandbox = runner.launcher.open(&world, &runner.options)?;
    let keeps_order = View::new(sandbox.root.try_clone()?).list(b"/probe")? == order;
    let caveat = if keeps_order { "" } else { "; the order of folder listings cannot be restored on this kernel" };
    Ok(format!("{summary}{caveat}"))
}
