//! An untimed server for one command.
//!
//! It descends from the command's own process, so that one tracer follows both. A keeper between
//! the two is handed on to the helper, which leaves all below it out of the command's figures.

use std::ffi::CStr;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use bstr::{BString, ByteSlice};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};

use super::exec;
use crate::error::Result;
use crate::linux::process::channel::Channel;
use crate::linux::process::protocol::{Event, Server};
use crate::linux::process::signals::{self, SignalSet};
use crate::model::{Exit, Process};

pub const KEEPER: &CStr = c"server-keeper";
const PAUSE: Duration = Duration::from_millis(20);
const LOG_KEPT: usize = 600;

/// Returns once the server is ready, or says that it never will be. The reason has gone to `channel` then.
pub fn start(server: &Server, process: &Process, channel: &Channel) -> Result<bool> {
    let (answer, report_ready) = pipe_with(PipeFlags::CLOEXEC)?;
    // A child that is reaped without a wait adds nothing to this process's usage.
    signals::set_ignored(libc::SIGCHLD, true);
    // SAFETY: a helper never starts a thread.
    let Some(starter) = (unsafe { signals::fork() })? else {
        // SAFETY: as above.
        if let Ok(None) = unsafe { signals::fork() } {
            let failure = Keeper::open(server, process).and_then(|keeper| keeper.serve(report_ready, channel));
            let _ = failure.map_err(|error| channel.send(&Event::ServerFailed(error.to_string()), &[]));
            // If it ended by itself, the helper would count the server's usage as the command's.
            loop {
                std::thread::park();
            }
        }
        signals::exit_at_once(0)
    };
    drop(report_ready);
    let _ = signals::wait(starter, 0);
    Ok(std::fs::File::from(answer).read(&mut [0])? == 1)
}

struct Keeper<'a> {
    server: &'a Server,
    process: &'a Process,
    output: OwnedFd,
    log: Vec<u8>,
}

impl<'a> Keeper<'a> {
    fn open(server: &'a Server, process: &'a Process) -> Result<Self> {
        rustix::thread::set_name(KEEPER)?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        signals::set_ignored(libc::SIGCHLD, false);
        SignalSet::of(signals::all()).block_only();
        let (output, sink) = pipe_with(PipeFlags::CLOEXEC)?;
        rustix::stdio::dup2_stdout(&sink)?;
        rustix::stdio::dup2_stderr(&sink)?;
        Ok(Self { server, process, output, log: Vec::new() })
    }

    /// Lasts as long as any process of the server does.
    fn serve(mut self, report_ready: OwnedFd, channel: &Channel) -> Result<()> {
        let serving = self.launch(&self.server.serve)?;
        let (mut waiting, mut probe, mut next_probe) = (Some(report_ready), None, Instant::now());
        let deadline = Instant::now() + self.server.patience;
        let problem = loop {
            match &self.server.ready {
                None => report(&mut waiting),
                Some(_) if waiting.is_none() => {}
                Some(_) if Instant::now() > deadline => {
                    break format!("the server was not ready after {:.0?}", self.server.patience);
                }
                Some(ready) if probe.is_none() && Instant::now() >= next_probe => probe = Some(self.launch(ready)?),
                Some(_) => {}
            }
            match signals::wait(-1, libc::WNOHANG).map(|child| child.map(|child| (child.pid, child.exit()))) {
                Ok(None) => self.listen(),
                Ok(Some((pid, Some(Exit::Code(0))))) if Some(pid) == probe => report(&mut waiting),
                Ok(Some((pid, _))) if Some(pid) == probe => (probe, next_probe) = (None, Instant::now() + PAUSE),
                // One that ends well may have left a daemon, or have been told to end.
                Ok(Some((pid, Some(exit)))) if pid == serving && exit != Exit::Code(0) => {
                    break format!("the server ended with exit {exit}");
                }
                Ok(Some(_)) => {}
                Err(_) if waiting.is_some() => break "the server ended before it was ready".into(),
                Err(_) => return Ok(()),
            }
        };
        self.listen();
        channel.send(&Event::ServerFailed(problem + &self.last_words()), &[])?;
        drop(waiting);
        while signals::wait(-1, 0).is_ok() {}
        Ok(())
    }

    fn launch(&self, args: &[BString]) -> Result<i32> {
        // SAFETY: a helper never starts a thread.
        let Some(pid) = (unsafe { signals::fork() })? else {
            exec::restore_signals(self.process);
            exec::execute(&Process { args: args.to_vec(), ..self.process.clone() }, || {});
            signals::exit_at_once(127)
        };
        Ok(pid)
    }

    fn listen(&mut self) {
        let mut buffer = [0; 1 << 16];
        let pause = Timespec::try_from(PAUSE).ok();
        if poll(&mut [PollFd::new(&self.output, PollFlags::IN)], pause.as_ref()).is_ok_and(|ready| ready > 0) {
            let length = rustix::io::read(&self.output, &mut buffer[..]).unwrap_or(0);
            self.log.extend(&buffer[..length]);
            self.log.drain(..self.log.len().saturating_sub(LOG_KEPT));
        }
    }

    /// Whole lines only: a part of a secret would not be masked.
    fn last_words(&self) -> String {
        let lines: Vec<_> = self.log.lines().skip(usize::from(self.log.len() == LOG_KEPT)).collect();
        let last = &lines[lines.len().saturating_sub(3)..];
        if last.is_empty() { String::new() } else { format!(": {}", bstr::join(" / ", last).to_str_lossy()) }
    }
}

fn report(waiting: &mut Option<OwnedFd>) {
    if let Some(pipe) = waiting.take() {
        let _ = rustix::io::write(pipe, b"!");
    }
}
