//! Lets the process that the shell waits for behave like the recorded command.
//!
//! The work is done in a child, because a tracer has to outlive `evarc record` when the command
//! leaves a daemon behind: without it every `open` of that daemon would fail. The parent only passes
//! signals on, stops when the command stops, and ends as the command ended.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit};
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::signals::{self, SignalSet};
use super::startup;
use crate::error::{Error, Result};
use crate::model::Exit;

/// How soon a SIGSTOP is passed on. The parent cannot catch it, and so has to be watched.
const ATTENTION: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
enum Order {
    Stop(i32),
    End(Exit),
}

/// The working child's line to its parent.
#[derive(Clone)]
pub struct SignalProxy {
    channel: Arc<Channel>,
    pid: i32,
    /// The command is known to be stopped, or has been sent the signal for that.
    is_stopped: Arc<AtomicBool>,
}

impl SignalProxy {
    /// Returns only in the child. If the child dies, the parent tells `fail`, and exits with its code.
    /// It must be called before any thread is started.
    pub fn fork(fail: impl FnOnce(Error) -> i32) -> Result<Self> {
        let (parent_end, child_end) = Channel::pair()?;
        let pid = std::process::id() as i32;
        signals::set_ignored(libc::SIGCHLD, false);
        SignalSet::of(signals::all()).block_only();
        // SAFETY: the caller has started no thread.
        let Some(child) = (unsafe { signals::fork() })? else {
            return Ok(Self { channel: Arc::new(child_end), pid, is_stopped: Arc::default() });
        };
        drop(child_end);
        let told = relay(&parent_end, child).ok().flatten();
        // Reaping the child lets `time` see the command's use of the CPU. One that serves a daemon stays.
        let own_end = reap(child, Duration::from_millis(if told.is_some() { 100 } else { 5000 }));
        let exit = told.unwrap_or_else(|| Exit::Code(fail(death(own_end))));
        if let Exit::Signal(signal) = exit {
            // A core file of evarc would overwrite the command's.
            let _ = rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
            let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
            suffer(signal);
        }
        signals::exit_at_once(exit.status())
    }

    /// The next signal that was sent to evarc; `None` once the parent has been killed or has ended.
    pub fn next_signal(&self) -> Option<i32> {
        while !self.channel.is_ready_by(Instant::now() + ATTENTION).ok()? {
            // A whole group that is stopped or continued passes through this state, and needs no help.
            let stays_stopped = || {
                std::thread::sleep(ATTENTION / 5);
                self.has_stopped()
            };
            if !self.is_stopped.load(Ordering::Relaxed) && self.has_stopped() && stays_stopped() {
                self.is_stopped.store(true, Ordering::Relaxed);
                return Some(libc::SIGSTOP);
            }
        }
        self.channel.receive().ok().flatten().map(|received| received.message)
    }

    fn has_stopped(&self) -> bool {
        std::fs::read_to_string(format!("/proc/{}/status", self.pid)).is_ok_and(|status| status.contains("(stopped)"))
    }

    /// Waits for the parent to stop, so that a `resume` cannot overtake this.
    pub fn stop(&self, signal: i32) {
        if self.is_stopped.swap(true, Ordering::Relaxed) {
            return;
        }
        let _ = self.channel.send(&Order::Stop(signal), &[]);
        for _ in (0..500).take_while(|_| !self.has_stopped()) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn resume(&self) {
        if rustix::process::getppid().is_some_and(|parent| parent.as_raw_pid() == self.pid) {
            signals::send(self.pid, libc::SIGCONT);
        }
        self.is_stopped.store(false, Ordering::Relaxed);
    }

    /// Ends the parent, and lets go of the caller's descriptors so that nobody waits for this process.
    pub fn end(&self, exit: Exit, inherited: &[i32]) {
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            for fd in inherited {
                // SAFETY: the number stays open, so whoever holds it keeps a valid descriptor.
                unsafe { libc::dup2(null.as_raw_fd(), *fd) };
            }
        }
        let _ = std::env::set_current_dir("/");
        let _ = self.channel.send(&Order::End(exit), &[]);
        self.resume();
    }
}

fn reap(child: i32, patience: Duration) -> Option<Exit> {
    let deadline = Instant::now() + patience;
    loop {
        match signals::wait(child, libc::WNOHANG).ok()? {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_micros(200)),
            waited => return waited?.exit(),
        }
    }
}

fn death(exit: Option<Exit>) -> Error {
    let how = exit.map(|exit| format!(" with {exit}")).unwrap_or_default();
    Error::new(format!("evarc's recording process ended early{how}")).with_hint(match exit {
        Some(Exit::Signal(libc::SIGKILL)) => "memory may have run out; where there were trials, --resume goes on",
        _ => "this is a fault in evarc: please report it, with the output of `evarc doctor`",
    })
}

fn relay(channel: &Channel, child: i32) -> Result<Option<Exit>> {
    let ignored = &startup::inherited().ignored_signals;
    let passed_on =
        SignalSet::of(signals::all().filter(|signal| *signal != libc::SIGCHLD && !ignored.contains(signal)));
    let pending = passed_on.watch()?;
    loop {
        let mut sources = [PollFd::new(&channel.0, PollFlags::IN), PollFd::new(&pending, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        if let Some((signal, sender)) = passed_on.take_pending() {
            if sender != child {
                let _ = channel.send(&signal, &[]);
            }
        } else if !sources[0].revents().is_empty() {
            match channel.receive()?.map(|received| received.message) {
                Some(Order::Stop(signal)) => suffer(signal),
                Some(Order::End(exit)) => return Ok(Some(exit)),
                None => return Ok(None),
            }
        }
    }
}

/// Takes the default action of a signal.
fn suffer(signal: i32) {
    signals::set_ignored(signal, false);
    SignalSet::of(signals::all().filter(|other| *other != signal)).block_only();
    signals::send(std::process::id() as i32, signal);
    SignalSet::of(signals::all()).block_only();
}
