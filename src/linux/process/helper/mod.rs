//! The helper process: it starts commands, in a sandbox or not, and reports how they end.

pub mod confine;
mod exec;
mod mounts;
mod namespaces;
mod server;
mod tree;

use std::collections::HashMap;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use bstr::BString;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, getpgid, getpgrp};
use rustix::time::ClockId;

pub use self::exec::{can_fix_addresses, first_cpus};
use super::channel::Channel;
use super::protocol::{Confinement, Containment, Errand, Event, Launch, Leftovers, Reply, Request};
use super::remove_tree;
use super::signals::{self, SignalSet};
use crate::error::{Context, Error, Result};
use crate::model::path::as_path;

/// How long a server has to clean up before it is killed.
const SERVER_GRACE: Duration = Duration::from_secs(1);
/// A process that waits for a disk, or has become another user, may never end.
const LONGEST_DEATH: Duration = Duration::from_secs(30);

struct Helper {
    channel: Channel,
    commands: HashMap<i32, Channel>,
    newest: Option<i32>,
    enclosure: Enclosure,
    removed_at_end: Option<BString>,
    /// The kernel's counter of process ids.
    last_id: Option<File>,
    errands: Vec<Channel>,
    /// Present once a contained command has been started.
    contained: Option<Contained>,
}

enum Enclosure {
    None,
    Namespaces,
    /// It has another root, and is otherwise a process of this machine.
    Rooted,
    Confined(Confinement),
}

struct Contained {
    peak: tree::PeakMemory,
    leftovers: Leftovers,
}

/// Serves the channel on standard input until evarc closes it.
pub fn main() -> ! {
    SignalSet::of(signals::all()).block_only();
    signals::set_ignored(libc::SIGCHLD, false);
    let Ok(channel) = std::io::stdin().as_fd().try_clone_to_owned().map(Channel) else { signals::exit_at_once(1) };
    let mut helper = Helper {
        channel,
        commands: HashMap::new(),
        newest: None,
        enclosure: Enclosure::None,
        removed_at_end: None,
        last_id: None,
        errands: Vec::new(),
        contained: None,
    };
    if let Err(error) = helper.serve() {
        let _ = helper.channel.send(&Reply::Failed(error.to_string()), &[]);
    }
    if helper.contained.is_some() {
        helper.signal_all(libc::SIGKILL);
    }
    if let Some(folder) = &helper.removed_at_end {
        // If evarc was killed, its commands may still be writing there for a moment.
        for _ in (0..10).take_while(|_| remove_tree(as_path(folder)).is_err()) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    signals::exit_at_once(0)
}

impl Helper {
    fn serve(&mut self) -> Result<()> {
        let child_signal = SignalSet::of([libc::SIGCHLD]);
        let children = child_signal.watch()?;
        loop {
            let sources = [&self.channel.0, &children].into_iter().chain(self.errands.iter().map(|it| &it.0));
            let mut sources = Vec::from_iter(sources.map(|source| PollFd::new(source, PollFlags::IN)));
            let next_look = self.contained.as_ref().map(|contained| contained.peak.next_look);
            let patience =
                next_look.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
            rustix::io::retry_on_intr(|| poll(&mut sources, patience.as_ref()))?;
            let has_request = !sources[0].revents().is_empty();
            if let Some(asker) = sources[2..].iter().position(|source| !source.revents().is_empty())
                && self.run_errand(&self.errands[asker]).is_none()
            {
                self.errands.remove(asker);
            }
            child_signal.take_pending();
            self.reap();
            if let Some(contained) = &mut self.contained {
                contained.peak.look_if_due();
            }
            if has_request {
                let Some(request) = self.channel.receive()? else { return Ok(()) };
                self.answer(request.message, request.descriptors)?;
            }
        }
    }

    fn answer(&mut self, request: Request, descriptors: Vec<OwnedFd>) -> Result<()> {
        match request {
            Request::Isolate(wanted) => {
                namespaces::enter(&wanted)?;
                self.enclosure = if wanted.only_mounts { Enclosure::Rooted } else { Enclosure::Namespaces };
                self.last_id =
                    File::options().write(true).open(namespaces::LAST_ID).ok().filter(|_| !wanted.only_mounts);
                self.channel.send(&Reply::Opened, &[mounts::memory()?.as_fd()])?;
            }
            Request::Mount(mounts) => self.channel.send(&Reply::Opened, &[mounts::switch_root(&mounts)?.as_fd()])?,
            Request::Confine(confinement) => {
                self.enclosure = Enclosure::Confined(confinement);
                self.channel.send(&Reply::Opened, &[])?;
            }
            Request::RemoveAtEnd(folder) => {
                // Whoever kills evarc's whole process group must not kill this one.
                start_session(None)?;
                self.removed_at_end = Some(folder);
                self.channel.send(&Reply::Opened, &[])?;
            }
            Request::RunErrands => {
                let (near, far) = Channel::pair()?;
                self.errands.push(near);
                self.channel.send(&Reply::Opened, &[far.0.as_fd()])?;
            }
            Request::Spawn(launch, containment) => self.spawn(&launch, containment.as_ref(), descriptors)?,
            Request::Forward(signal) => self.forward(signal),
            Request::SignalAll(signal) => self.signal_all(signal),
            Request::Finish(grace) => {
                let leftovers = self.finish(grace);
                self.channel.send(&Reply::Finished(leftovers), &[])?;
            }
        }
        Ok(())
    }

    /// `None` once nobody asks any more.
    fn run_errand(&self, channel: &Channel) -> Option<()> {
        match channel.receive().ok()??.message {
            Errand::NextId(id) => {
                let last = id.saturating_sub(1).to_string();
                let is_set = self.last_id.as_ref().is_some_and(|counter| counter.write_at(last.as_bytes(), 0).is_ok());
                channel.send(&is_set, &[]).ok()
            }
            Errand::Listen => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
                channel.send(&listener.is_ok(), &Vec::from_iter(listener.iter().map(AsFd::as_fd))).ok()
            }
        }
    }

    fn spawn(&mut self, launch: &Launch, containment: Option<&Containment>, descriptors: Vec<OwnedFd>) -> Result<()> {
        if containment.is_some() {
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
            self.contained = Some(Contained { peak: tree::PeakMemory::new(), leftovers: Leftovers::default() });
        }
        let mut descriptors = descriptors.into_iter();
        let channel = Channel(descriptors.next().ok_or_else(|| Error::new("a command came without its channel"))?);
        let descriptors: Vec<_> = descriptors.collect();
        if self.newest.is_none()
            && (!matches!(self.enclosure, Enclosure::None | Enclosure::Rooted) || containment.is_some())
        {
            let terminal = launch.descriptors.iter().zip(&descriptors).find(|(fd, _)| Some(**fd) == launch.terminal);
            start_session(terminal.map(|(_, terminal)| terminal)).context("cannot give the command a session")?;
        }
        // SAFETY: a helper never starts a thread.
        let Some(pid) = (unsafe { signals::fork() })? else {
            exec::become_command(launch, containment, channel, descriptors, &self.enclosure)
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
            let at = clock(ClockId::Monotonic);
            let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
            let cpu_time = duration(child.usage.ru_utime) + duration(child.usage.ru_stime);
            let memory = child.usage.ru_maxrss as u64 * 1024;
            let event = match child.exit() {
                Some(exit) => Event::Exited { exit, at, cpu_time, memory },
                None if libc::WIFSTOPPED(child.status) => Event::Stopped(libc::WSTOPSIG(child.status)),
                None => Event::Continued,
            };
            if let Some(channel) = self.commands.get(&child.pid) {
                let _ = channel.send(&event, &[]);
            } else if let Some(Contained { leftovers, .. }) = &mut self.contained
                && child.exit().is_some()
            {
                leftovers.cpu_time += cpu_time;
                leftovers.memory = leftovers.memory.max(memory);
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
        if [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&signal) && signals::is_pending(libc::SIGCONT) {
            // The group has been continued since, which also wiped the stop from here.
            return;
        }
        let Some(pid) = self.newest.filter(|pid| self.commands.contains_key(pid)) else { return };
        match getpgid(Pid::from_raw(pid)) {
            Ok(group) if went_to_group && group == getpgrp() => {}
            Ok(group) if went_to_group => signals::send(-group.as_raw_pid(), signal),
            _ => signals::send(pid, signal),
        }
    }

    fn signal_all(&self, signal: i32) {
        if matches!(self.enclosure, Enclosure::Namespaces) {
            signals::send(-1, signal);
        } else {
            let groups = self.commands.keys().map(|leader| -leader);
            groups.chain(tree::all()).for_each(|pid| signals::send(pid, signal));
        }
    }

    fn finish(&mut self, grace: Duration) -> Leftovers {
        self.reap_until(grace, |_| tree::of_command().is_empty() && !tree::all().is_empty());
        let survivors: Vec<_> = tree::of_command().into_iter().filter_map(tree::name).collect();
        self.reap_until(SERVER_GRACE, |_| {
            tree::of_command().into_iter().map(|pid| signals::send(pid, libc::SIGKILL)).count() == 0
        });
        // From here on, what ends is the server's.
        let (peak, leftovers) = self.contained.take().map(|it| (it.peak.bytes, it.leftovers)).unwrap_or_default();
        self.signal_all(libc::SIGTERM);
        self.reap_until(SERVER_GRACE, |_| tree::all().len() <= 1);
        self.reap_until(LONGEST_DEATH, |helper| {
            helper.signal_all(libc::SIGKILL);
            false
        });
        Leftovers { survivors, memory: leftovers.memory.max(peak), ..leftovers }
    }

    fn reap_until(&mut self, patience: Duration, is_done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + patience;
        while self.reap() && !is_done(self) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// In another session, a command cannot type into the user's terminal, and Ctrl-C is left to evarc.
/// The helper leads it, for a leader could not start a group or session of its own.
fn start_session(terminal: Option<&OwnedFd>) -> rustix::io::Result<()> {
    rustix::process::setsid()?;
    terminal.map_or(Ok(()), rustix::process::ioctl_tiocsctty)
}

pub fn clock(id: ClockId) -> Duration {
    rustix::time::clock_gettime(id).try_into().unwrap_or_default()
}
