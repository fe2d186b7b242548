//! Tasks that are cancelled or keep failing, drivers that are killed, and mistakes.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};

use crate::lab::gate::Gate;
use crate::lab::{Lab, wait_until};
use crate::{Site, measurement};

/// One task runs all four rounds, and waits in the third.
fn gated(gate: &Gate) -> Site {
    let spec = format!(
        r#"requirements = {{ trials = 4, timeout = "10m" }}
        subjects = {{ a.run = "{line}", b.run = "{line}" }}
        quantities.at.match = 'at (\S+)'
        slurm.jobs = 1"#,
        line = gate.in_round(3)
    );
    Site::start(Lab::new().with_file("evarc.toml", spec), &[])
}

fn end_of(mut child: Child) -> ExitStatus {
    wait_until("evarc's end", || child.try_wait().unwrap().is_some());
    child.wait().unwrap()
}

/// Of each subject, the first two trials are those that had finished by `time`.
#[track_caller]
fn assert_nothing_lost(site: &Site, time: f64) {
    let shown = site.lab.show();
    for name in ["at(a)", "at(b)"] {
        let samples = measurement(&shown, name)["samples"].as_array().unwrap().iter();
        assert_eq!(Vec::from_iter(samples.map(|at| at.as_f64().unwrap() < time)), [true, true, false, false]);
    }
}

#[test]
fn a_cancelled_task_is_tried_again_and_loses_no_finished_trial() {
    let gate = Gate::new();
    let site = gated(&gate);
    let driver = site.spawn("record --on slurm");
    let time = gate.wait();
    let held = gate.sleepers();
    site.sh("scancel 2");
    wait_until("the task's end", || gate.sleepers().iter().all(|sleeper| !held.contains(sleeper)));
    assert!(gate.open_for(|| end_of(driver)).success());
    assert!(site.said().contains("tried again: its job ended as CANCELLED"));
    assert_nothing_lost(&site, time);
}

#[test]
fn a_killed_driver_is_resumed_and_takes_over_the_task_that_still_runs() {
    let gate = Gate::new();
    let site = gated(&gate);
    let driver = site.spawn("record --on slurm");
    let time = gate.wait();
    site.try_sh("evarc record --on slurm --resume").refused(125, "still working");
    kill_process(Pid::from_child(&driver), Signal::KILL).unwrap();
    end_of(driver);
    site.try_sh("THREADS=2 evarc record --on slurm --resume").refused(125, "env:THREADS");
    site.try_sh("evarc record --resume").refused(125, "began: --on\n");
    let driver = site.spawn("record --on slurm --resume");
    wait_until("the takeover", || site.said().contains("taking over 1 task"));
    assert!(gate.open_for(|| end_of(driver)).success());
    assert!(!site.said().contains("submitted"));
    assert_nothing_lost(&site, time);
}

#[test]
fn ctrl_c_cancels_our_jobs_only_and_keeps_their_trials() {
    let gate = Gate::new();
    let site = gated(&gate);
    site.sh("sbatch --job-name evarc-mine --hold --wrap true");
    let driver = site.spawn("record --on slurm");
    let time = gate.wait();
    kill_process(Pid::from_child(&driver), Signal::INT).unwrap();
    end_of(driver);
    assert!(site.said().contains("--resume goes on"));
    wait_until("the jobs' end", || site.sh("squeue --noheader --format %j").stdout == "evarc-mine\n");
    assert_eq!(measurement(&site.lab.show(), "at(a)")["samples"].as_array().unwrap().len(), 2);
    gate.open_for(|| site.sh("evarc record --on slurm --resume"));
    assert_nothing_lost(&site, time);
}

#[test]
fn a_hang_up_that_comes_twice_cancels_the_jobs_of_a_replay() {
    let site = Site::start(Lab::new(), &[]);
    site.lab.record("true");
    let driver = site.spawn("replay latest --on slurm --sbatch=--begin=now+1hour --with a=typo");
    wait_until("the job", || site.said().contains("submitted"));
    assert!(site.said().contains("typo, which is not here"));
    site.sh(&format!("kill -HUP {0}; kill -TERM {0}", driver.id()));
    assert_eq!(end_of(driver).code(), Some(2));
    assert_eq!(site.sh("squeue --noheader").stdout, "");
}

#[test]
fn a_task_that_always_dies_is_given_up_and_its_trials_are_shown() {
    // The traced run, the warm-up and one trial end well.
    let spec = "requirements.trials = 2\nslurm = { jobs = 1, retries = 1 }
        subjects.only.run = 'echo >> runs; [ $(wc -l < runs) -le 3 ] || { scancel $SLURM_JOB_ID; sleep 60; }'";
    let site = Site::start(Lab::new().with_file("evarc.toml", spec), &[]);
    let done = site.try_sh("evarc record --on slurm --in-place");
    done.refused(125, "1 trial did not run: a task was given up after 2 attempts");
    let shown = site.lab.show();
    let samples = &measurement(&shown, "time(only)")["samples"];
    assert!(samples[0].is_f64() && samples[1].is_null(), "{samples}");
    assert!(shown["warnings"].to_string().contains("trial 2 of only: a task was given up"), "{}", shown["warnings"]);
}

#[test]
fn mistakes_are_named_at_once() {
    let spec = "prepare = 'echo no such corpus >&2; false'\nsubjects.only.run = 'true'";
    let site = Site::start(Lab::new().with_file("evarc.toml", spec), &[]);
    let done = site.try_sh("evarc record --on slurm --partition gpu < evarc.toml");
    done.refused(125, "invalid partition");
    done.refused(125, "standard input does not reach the nodes");
    site.try_sh("evarc record --on slurm --sbatch=--array=1-9").refused(125, "cannot be chosen");
    site.try_sh("PATH=../bin evarc record --on slurm").refused(125, "login node");
    site.try_sh("evarc record --on slurm").refused(125, "no such corpus");
    assert_eq!(site.sh("squeue --noheader --states all | wc -l").stdout, "1\n");
    site.try_sh("evarc record --on slurm -- no-such-program").refused(1, "cannot be started");
}

#[test]
fn a_job_that_can_never_start_says_why() {
    let site = Site::start(Lab::new(), &["PartitionName=brief Nodes=n1 MaxTime=5"]);
    let driver = site.spawn("record --on slurm --partition brief --time 1h -- true");
    wait_until("the reason", || site.said().contains("PartitionTimeLimit"));
    kill_process(Pid::from_child(&driver), Signal::INT).unwrap();
    assert_eq!(end_of(driver).signal(), Some(Signal::INT.as_raw()));
    assert_eq!(site.sh("squeue --noheader").stdout, "");
}

#[test]
fn a_passing_refusal_is_borne_and_the_cluster_that_sbatch_names_is_the_one_that_is_asked() {
    let lab = Lab::new().with_file("evarc.toml", "requirements.trials = 2\nsubjects.a.run = 'sleep 3'\nslurm.jobs = 1");
    lab.write(
        "../bin/sbatch",
        r#"#!/bin/sh
        mkdir ~/refused 2> /dev/null && { echo 'sbatch: error: Zero Bytes were transmitted or received' >&2; exit 1; }
        id=$(/usr/bin/sbatch "$@") && echo "$id;east""#,
    );
    lab.write(
        "../bin/squeue",
        r#"#!/bin/sh
        echo "$1" >> ~/asked; [ "$1" = --clusters=east ] && shift && exec /usr/bin/squeue "$@""#,
    );
    lab.sh("chmod +x ../bin/sbatch ../bin/squeue");
    let site = Site::start(lab, &[]);
    assert!(!site.sh("evarc record --on slurm").stderr.contains("tried again"));
    assert_eq!(site.sh("sort -u ~/asked").stdout, "--clusters=east\n");
}
