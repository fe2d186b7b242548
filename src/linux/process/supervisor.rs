//! evarc's side of a helper process.

use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::time::ClockId;

use super::channel::{Channel, Received};
use super::protocol::{Containment, Errand, Event, Launch, Leftovers, Reply, Request};
use super::{helper, startup};
use crate::error::{Context, Error, Result};
use crate::model::{Exit, Usage};

/// Starts commands and watches them. Dropping it ends a sandbox with all that runs in it.
pub struct Supervisor {
    channel: Arc<Channel>,
    helper: Child,
}

/// Signals a supervisor's commands from any thread.
#[derive(Clone)]
pub struct Signaller(Arc<Channel>);

/// Has things done in a supervisor's namespaces, from any one thread.
pub struct Errands(Channel);

pub struct Spawned {
    /// Why its server did not last as long as it did.
    pub server_failure: Option<String>,
    channel: Channel,
    /// On the monotonic clock.
    started: Option<Duration>,
    set_up: Duration,
    not_executed: Option<i32>,
}

pub enum Change {
    Stopped(i32),
    Continued,
    Ended(Ending),
}

#[derive(Clone, Copy)]
pub struct Ending {
    pub exit: Exit,
    pub usage: Usage,
    /// The error number, if the program could not be started.
    pub not_executed: Option<i32>,
}

impl Supervisor {
    pub fn start() -> Result<Self> {
        let (channel, far) = Channel::pair()?;
        let helper = Command::new(startup::own_executable())
            // Under another name, `pkill evarc` reaches the command once, through evarc.
            .arg0("run-supervisor")
            .env_clear()
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|value| ("LD_LIBRARY_PATH", value)))
            .env(startup::HELPER_VARIABLE, "1")
            .stdin(far.0)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start evarc's helper process")?;
        Ok(Self { channel: Arc::new(channel), helper })
    }

    pub fn signaller(&self) -> Signaller {
        Signaller(self.channel.clone())
    }

    pub fn ask(&self, request: &Request) -> Result<Received<Reply>> {
        // A helper that has gone may still have left its reason.
        let _ = self.channel.send(request, &[]);
        match self.channel.receive()?.ok_or_else(helper_gone)? {
            Received { message: Reply::Failed(reason), .. } => Err(Error::new(reason)),
            reply => Ok(reply),
        }
    }

    pub fn errands(&self) -> Result<Errands> {
        self.ask(&Request::RunErrands)?.descriptors.pop().map(|far| Errands(Channel(far))).ok_or_else(helper_gone)
    }

    /// The descriptors go with `launch.descriptors`, and are closed here.
    /// Of a contained command, nothing is left after `finish`.
    pub fn spawn(
        &self,
        launch: Launch,
        containment: Option<Containment>,
        descriptors: Vec<OwnedFd>,
    ) -> Result<Spawned> {
        let (channel, far) = Channel::pair()?;
        let borrowed: Vec<_> = [far.0.as_fd()].into_iter().chain(descriptors.iter().map(AsFd::as_fd)).collect();
        self.channel
            .send(&Request::Spawn(Box::new(launch), containment), &borrowed)
            .context("cannot start the command")?;
        Ok(Spawned { server_failure: None, channel, started: None, set_up: Duration::ZERO, not_executed: None })
    }

    /// Kills what is still running after the grace.
    pub fn finish(&self, grace: Duration) -> Result<Leftovers> {
        match self.ask(&Request::Finish(grace))?.message {
            Reply::Finished(leftovers) => Ok(leftovers),
            _ => Err(helper_gone()),
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.channel.0, rustix::net::Shutdown::Both);
        let _ = self.helper.wait();
    }
}

impl Errands {
    /// Sets the id of the next process or thread, and says whether it could.
    pub fn choose_id(&self, id: i32) -> bool {
        self.run(&Errand::NextId(id)).is_some()
    }

    pub fn listener(&self) -> Option<TcpListener> {
        self.run(&Errand::Listen)?.pop().map(TcpListener::from)
    }

    /// A helper that is ending its sandbox gives no answer.
    fn run(&self, errand: &Errand) -> Option<Vec<OwnedFd>> {
        const PATIENCE: Duration = Duration::from_secs(1);
        self.0.send(errand, &[]).ok()?;
        self.0.is_ready_by(Instant::now() + PATIENCE).ok().filter(|is_ready| *is_ready)?;
        self.0.receive::<bool>().ok()?.filter(|answer| answer.message).map(|answer| answer.descriptors)
    }
}

impl Signaller {
    pub fn forward(&self, signal: i32) {
        let _ = self.0.send(&Request::Forward(signal), &[]);
    }

    pub fn signal_all(&self, signal: i32) {
        let _ = self.0.send(&Request::SignalAll(signal), &[]);
    }
}

impl Spawned {
    /// Hands a command that has a filter to its tracer, and then lets it go on.
    pub fn attach<T>(&self, tracer: impl FnOnce(i32) -> Result<T>) -> Result<T> {
        let attached = match self.channel.receive()? {
            Some(Received { message: Event::Waiting, sender: Some(pid), .. }) => tracer(pid)?,
            Some(Received { message: Event::Failed(reason), .. }) => return Err(Error::new(reason)),
            _ => return Err(helper_gone()),
        };
        self.channel.send(&(), &[])?;
        Ok(attached)
    }

    /// Zero until the program is known to have been started.
    pub fn running_for(&self) -> Duration {
        self.started.map_or(Duration::ZERO, |started| helper::clock(ClockId::Monotonic).saturating_sub(started))
    }

    /// `None` if nothing has changed by the deadline.
    pub fn next_change(&mut self, deadline: Option<Instant>) -> Result<Option<Change>> {
        loop {
            if let Some(deadline) = deadline
                && !self.channel.is_ready_by(deadline)?
            {
                return Ok(None);
            }
            match self.channel.receive()?.ok_or_else(helper_gone)?.message {
                Event::Waiting => {}
                Event::Executing { at, cpu_time } => (self.started, self.set_up) = (Some(at), cpu_time),
                Event::ServerFailed(problem) => self.server_failure = Some(problem),
                Event::NotExecuted { errno } => self.not_executed = Some(errno),
                Event::Failed(reason) => return Err(Error::new(reason)),
                Event::Stopped(signal) => return Ok(Some(Change::Stopped(signal))),
                Event::Continued => return Ok(Some(Change::Continued)),
                Event::Exited { exit, at, cpu_time, memory } => {
                    let (time, cpu_time) =
                        (at.saturating_sub(self.started.unwrap_or(at)), cpu_time.saturating_sub(self.set_up));
                    let usage = Usage { time: time.as_secs_f64(), cpu_time: cpu_time.as_secs_f64(), memory };
                    return Ok(Some(Change::Ended(Ending { exit, usage, not_executed: self.not_executed })));
                }
            }
        }
    }

    /// `None` if it is still running at the deadline.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<Option<Ending>> {
        loop {
            match self.next_change(deadline)? {
                Some(Change::Ended(ending)) => return Ok(Some(ending)),
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }
}

fn helper_gone() -> Error {
    Error::new("evarc's helper process ended unexpectedly").with_hint("it may have been killed for lack of memory")
}
