//! One command from its start until all that it started has ended, in a sandbox or on this machine.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::gateway::tell_of_first_peer;
use super::runner::{Observation, Probe};
use super::workspace::now;
use crate::error::Result;
use crate::linux::emulator::Emulation;
use crate::linux::gateway::Gateway;
use crate::linux::launch::{Command, GRACE};
use crate::linux::observe::view::View;
use crate::linux::observe::{Dealer, Observer};
use crate::linux::process::protocol::Containment;
use crate::linux::process::{Change, Ending, Spawned, Supervisor, Wiring};
use crate::linux::sandbox::{Layout, Space, Translated};
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Exit, Failure, FailureCause, Interrupt, Run, Tree, path};
use crate::privacy::Secrets;
use crate::session::runner::Job;
use crate::store::Staging;

/// A slowed run is paused about this often, each time for twice as long as it ran.
const PAUSES: u32 = 200;
const SHORTEST_SLICE: Duration = Duration::from_millis(2);
const ATTENTION: Duration = Duration::from_millis(100);

pub struct Site<'a> {
    pub supervisor: &'a Supervisor,
    pub layout: Option<Arc<Layout>>,
    pub root: BorrowedFd<'a>,
    pub scratch: &'a Path,
    pub cpus: Option<usize>,
    /// Of a sandbox.
    pub space: Option<&'a Space>,
    pub gateway: Option<Gateway>,
    /// Of a sandbox, for a job that is emulated.
    pub view: Option<Arc<View>>,
    /// The secrets of a run that is being recorded.
    pub recording: Option<Arc<Secrets>>,
    pub staging: &'a Staging,
}

impl Site<'_> {
    /// The result has no outputs yet, and its secrets are not masked.
    pub fn execute(&self, job: &Job, probe: Probe, observer: Option<Observer>) -> Result<Observation> {
        let (wiring, ends) = Wiring::new(&job.process.streams, self.root, self.scratch, self.staging)?;
        let is_overrun = Arc::new(AtomicBool::new(false));
        // Without namespaces the ids are this machine's.
        let chooser = (job.chance.is_some() && self.layout.is_none()).then(|| self.supervisor.errands()).transpose()?;
        let command = Command {
            process: job.process.clone(),
            ends,
            cpus: self.cpus,
            fixed_addresses: job.fixed_addresses,
            fast_clocks: (matches!(probe, Probe::Slowed(_)) && job.may_trace).then(|| is_overrun.clone()),
            containment: Some(Containment { server: job.server.clone() }),
            observer,
            dealer: job.chance.as_ref().map(|chance| Dealer::replaying(chance, chooser)),
            emulation: job.emulator.clone().zip(self.view.clone()).map(|(it, view)| Emulation::new(it, view)),
            gateway: self.gateway.clone(),
            on_first_peer: self
                .recording
                .clone()
                .map(|it| tell_of_first_peer(job.watcher.clone(), self.gateway.is_some(), it)),
            layout: self.layout.clone(),
        };
        let (started, earlier_kills) = (now(), kills_for_memory());
        let mut running = command.launch(self.supervisor)?;
        let (ending, cut_off) = wait(&mut running.spawned, self, job, probe, &wiring, &is_overrun)?;
        let leftovers = self.supervisor.finish(GRACE)?;
        let [stdout, stderr] = wiring.finish(self.staging)?;
        let observer = (probe == Probe::Traced).then(|| running.end_observation()).transpose()?;
        let passed = running.end_gateway()?;
        let (Translated { unsupported, mut pids }, dealt) = (running.end_translation(), running.dealt());
        let entropy =
            job.chance.iter().flat_map(|chance| &chance.entropy).filter(|_| dealt.is_some_and(|it| it.has_ids));
        pids.extend(entropy.flat_map(|entropy| &entropy.ids).map(|(_, id)| *id as u32));
        let trace = observer.map(|(observer, _)| observer.finish(ending.exit, leftovers.survivors.clone()));
        let mut trace = trace.transpose()?.map(|observed| observed.files);
        if let Some((trace, gateway)) = trace.as_mut().zip(self.gateway.as_ref()) {
            gateway.leave_out_of(&mut trace.inputs);
            trace.gaps.extend(passed.gaps.iter().cloned());
        }

        let Ending { exit, mut usage, not_executed } = ending;
        usage.cpu_time += leftovers.cpu_time.as_secs_f64();
        usage.memory = usage.memory.max(leftovers.memory);
        let not_started = not_executed.map(std::io::Error::from_raw_os_error);
        let program = job.process.args.first().map(|program| path::text(program)).unwrap_or_default();
        let was_killed = exit.status() == Exit::Signal(libc::SIGKILL).status();
        let failure = match (cut_off, running.spawned.server_failure.take(), &not_started) {
            (Some(FailureCause::Timeout), ..) => {
                Some((FailureCause::Timeout, format!("timed out after {:?}", job.time_limit)))
            }
            (Some(cause), ..) => Some((cause, "interrupted".into())),
            (_, Some(problem), _) => Some((FailureCause::Server, problem)),
            (.., Some(reason)) => Some((FailureCause::Error, format!("{program} cannot be started: {reason}"))),
            _ if was_killed && kills_for_memory() > earlier_kills => {
                Some((FailureCause::OutOfMemory, "killed for lack of memory".into()))
            }
            _ => None,
        };
        let miss = passed.miss.clone().map(|miss| Note::from(Notice::Missed { miss, lacks_entropy: false }));
        let failure = miss.map(|note| (FailureCause::Miss, note.text)).or(failure);
        let mut notes: Vec<_> =
            leftovers.survivors.iter().map(|name| format!("{name} outlived it and was ended")).collect();
        notes.extend(unsupported.iter().cloned());
        if failure.is_none() && kills_for_memory() > earlier_kills {
            notes.push("meanwhile a process on this machine was killed for lack of memory".into());
        }
        Ok(Observation {
            run: Run { cell: None, started, exit, usage, stdout, stderr, outputs: Tree::new() },
            not_started,
            failure: failure.map(|(cause, detail)| Failure { cause, detail }),
            notes,
            placeholders_read: None,
            trace,
            is_translated: self.layout.is_some(),
            unsupported,
            pids,
            dealt,
            passed,
        })
    }
}

/// Since the machine was started.
fn kills_for_memory() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// Also says why evarc ended it, if it did.
fn wait(
    spawned: &mut Spawned,
    site: &Site,
    job: &Job,
    probe: Probe,
    wiring: &Wiring,
    is_overrun: &AtomicBool,
) -> Result<(Ending, Option<FailureCause>)> {
    let all = site.supervisor.signaller();
    let is_slowed = probe.is_slowed();
    let slice = match probe {
        Probe::Slowed(usual) | Probe::Paused(usual) => (usual / PAUSES).max(SHORTEST_SLICE),
        _ => ATTENTION,
    };
    // A run that killed itself must get as far as doing so again.
    let mut interrupt = job.process.interrupt.map(|Interrupt { signal, after_ms }| {
        let margin = if signal == libc::SIGKILL { after_ms / 2 + 500 } else { 0 };
        (signal, Duration::from_millis(after_ms.saturating_add(margin)))
    });
    let (mut paused, mut cut_off) = (Duration::ZERO, None);
    loop {
        // The clock stands until a server is ready.
        let running = spawned.running_for().saturating_sub(paused);
        let next_event = interrupt.map_or(job.time_limit, |(_, due)| due.min(job.time_limit));
        let patience = if cut_off.is_some() { slice } else { slice.min(next_event.saturating_sub(running)) };
        match spawned.next_change(Some(Instant::now() + patience))? {
            Some(Change::Ended(ending)) => return Ok((ending, cut_off)),
            // Whoever continued the recorded run is not here.
            Some(Change::Stopped(_)) if !is_slowed => all.signal_all(libc::SIGCONT),
            Some(_) => continue,
            None => {}
        }
        if let Some(space) = site.space {
            space.look();
        }
        let running = spawned.running_for().saturating_sub(paused);
        let is_too_long = running >= job.time_limit || is_overrun.load(Ordering::Relaxed);
        let is_enough = job.follower.as_ref().is_some_and(|it| it.has_seen_enough(&|most| wiring.so_far(most)));
        if job.watcher.is_interrupted() || is_enough || is_too_long {
            cut_off.get_or_insert(if is_too_long { FailureCause::Timeout } else { FailureCause::Interrupted });
            all.signal_all(libc::SIGKILL);
        } else if site.gateway.as_ref().is_some_and(Gateway::has_missed) {
            all.signal_all(libc::SIGKILL);
        } else if let Some((signal, _)) = interrupt.take_if(|(_, due)| running >= *due) {
            all.signal_all(signal);
        } else if is_slowed && !running.is_zero() {
            all.signal_all(libc::SIGSTOP);
            std::thread::sleep(2 * slice);
            all.signal_all(libc::SIGCONT);
            paused += 2 * slice;
        }
    }
}
