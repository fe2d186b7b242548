//! The helper process: it starts commands, in a sandbox or not, and reports how they end.

mod exec;
mod mounts;
mod namespaces;

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, getpgid, getpgrp};

use super::channel::Channel;
use super::protocol::{Event, Launch, Leftovers, Reply, Request};
use super::signals::{self, SignalSet};
use crate::error::{Error, Result};

struct Helper {
    channel: Channel,
    commands: HashMap<i32, Channel>,
    newest: Option<i32>,
    isolated: bool,
}

/// Serves the channel on standard input until evarc closes it.
pub fn main() -> ! {
    SignalSet::of(signals::all()).block_only();
    signals::set_ignored(libc::SIGCHLD, false);
    let Ok(channel) = std::io::stdin().as_fd().try_clone_to_owned().map(Channel) else { signals::exit_at_once(1) };
    let mut helper = Helper { channel, commands: HashMap::new(), newest: None, isolated: false };
    if let Err(error) = helper.serve() {
        let _ = helper.channel.send(&Reply::Failed(error.to_string()), &[]);
    }
    signals::exit_at_once(0)
}

impl Helper {
    fn serve(&mut self) -> Result<()> {
        let child_signal = SignalSet::of([libc::SIGCHLD]);
        let children = child_signal.watch()?;
        loop {
            let mut sources = [PollFd::new(&self.channel.0, PollFlags::IN), PollFd::new(&children, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
            let has_request = !sources[0].revents().is_empty();
            child_signal.take_pending();
            self.reap();
            if has_request {
                let Some(request) = self.channel.receive()? else { return Ok(()) };
                self.answer(request.message, request.descriptors)?;
            }
        }
    }

    fn answer(&mut self, request: Request, descriptors: Vec<OwnedFd>) -> Result<()> {
        match request {
            Request::Isolate(isolation) => {
                namespaces::enter(&isolation)?;
                self.isolated = true;
                self.channel.send(&Reply::Opened, &[mounts::memory()?.as_fd()])?;
            }
            Request::Mount(mounts) => self.channel.send(&Reply::Opened, &[mounts::switch_root(&mounts)?.as_fd()])?,
            Request::Spawn(launch) => self.spawn(&launch, descriptors)?,
            Request::Forward(signal) => self.forward(signal),
            Request::SignalAll(signal) => self.signal_all(signal),
            Request::Finish(grace) => {
                let leftovers = self.finish(grace);
                self.channel.send(&Reply::Finished(leftovers), &[])?;
            }
        }
        Ok(())
    }

    fn spawn(&mut self, launch: &Launch, descriptors: Vec<OwnedFd>) -> Result<()> {
        let mut descriptors = descriptors.into_iter();
        let channel = Channel(descriptors.next().ok_or_else(|| Error::new("a command came without its channel"))?);
        // SAFETY: a helper never starts a thread.
        let Some(pid) = (unsafe { signals::fork() })? else {
            exec::become_command(launch, channel, descriptors.collect(), self.isolated)
        };
        self.commands.insert(pid, channel);
        self.newest = Some(pid);
        Ok(())
    }

    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            let child = match signals::wait(-1, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | libc::__WALL) {
                Ok(Some(child)) => child,
                Ok(None) => return true,
                Err(_) => return false,
            };
            let at = monotonic_clock();
            let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
            let event = match child.exit() {
                Some(exit) => Event::Exited {
                    exit,
                    at,
                    cpu_time: duration(child.usage.ru_utime) + duration(child.usage.ru_stime),
                    memory: child.usage.ru_maxrss as u64 * 1024,
                },
                None if libc::WIFSTOPPED(child.status) => Event::Stopped(libc::WSTOPSIG(child.status)),
                None => Event::Continued,
            };
            if let Some(channel) = self.commands.get(&child.pid) {
                let _ = channel.send(&event, &[]);
            }
            if child.exit().is_some() {
                self.commands.remove(&child.pid);
            }
        }
    }

    /// The helper shares evarc's process group and blocks every signal, so one that is pending here
    /// went to the whole group, and the command has it already unless it has left that group.
    fn forward(&self, signal: i32) {
        let went_to_group = SignalSet::of([signal]).take_pending().is_some();
        let Some(pid) = self.newest.filter(|pid| self.commands.contains_key(pid)) else { return };
        match getpgid(Pid::from_raw(pid)) {
            Ok(group) if went_to_group && group == getpgrp() => {}
            Ok(group) if went_to_group => signals::send(-group.as_raw_pid(), signal),
            _ => signals::send(pid, signal),
        }
    }

    fn signal_all(&self, signal: i32) {
        if self.isolated {
            signals::send(-1, signal);
        } else {
            self.commands.keys().for_each(|pid| signals::send(*pid, signal));
        }
    }

    fn finish(&mut self, grace: Duration) -> Leftovers {
        let deadline = Instant::now() + grace;
        while self.reap() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        let survivors = if self.isolated && self.reap() { running_programs() } else { Vec::new() };
        while self.reap() {
            self.signal_all(libc::SIGKILL);
            std::thread::sleep(Duration::from_millis(1));
        }
        Leftovers { survivors }
    }
}

fn running_programs() -> Vec<String> {
    let children = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    children.split_whitespace().filter_map(name).map(|name| name.trim_end().to_owned()).collect()
}

fn monotonic_clock() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap_or_default()
}
