//! Joins the signal proxy, which the shell sees, to the recorded command.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::progress::{LATE_SIGNAL, Progress};
use crate::error::Result;
use crate::linux::process::{SignalProxy, Signaller, signals};
use crate::model::Exit;
use crate::session::Watcher;
use crate::sync::locked;

enum Phase {
    Starting,
    Running(Signaller),
    Saving(Instant),
    /// With the signal that asked them to end, once there is one.
    Trials(Option<(i32, Instant)>),
    Done,
}

pub struct Relay {
    signal_proxy: SignalProxy,
    progress: Arc<Progress>,
    phase: Mutex<Phase>,
    started: Condvar,
}

impl Relay {
    pub fn start(signal_proxy: SignalProxy, progress: Arc<Progress>) -> Result<Arc<Self>> {
        let relay =
            Arc::new(Self { signal_proxy, progress, phase: Mutex::new(Phase::Starting), started: Condvar::new() });
        let relaying = relay.clone();
        std::thread::Builder::new().spawn(move || relaying.pass_signals_on())?;
        Ok(relay)
    }

    /// From here on, the end of the signal proxy is no reason to stop.
    pub fn finish(&self) {
        *self.phase() = Phase::Done;
    }

    /// The signal that ended the trials early.
    pub fn interruption(&self) -> Option<i32> {
        if let Phase::Trials(Some((signal, _))) = *self.phase() { Some(signal) } else { None }
    }

    fn give_up(&self, signal: i32) -> ! {
        self.progress.clear();
        self.signal_proxy.end(Exit::Signal(signal), &[]);
        signals::exit_at_once(1)
    }

    fn phase(&self) -> MutexGuard<'_, Phase> {
        locked(&self.phase)
    }

    fn pass_signals_on(&self) {
        loop {
            // Killing evarc is meant to kill the command.
            let signal = self.signal_proxy.next_signal();
            let phase = self.started.wait_while(self.phase(), |phase| matches!(phase, Phase::Starting));
            match (&mut *phase.unwrap_or_else(PoisonError::into_inner), signal.unwrap_or(libc::SIGKILL)) {
                (Phase::Running(command), signal) => command.forward(signal),
                (Phase::Trials(_), libc::SIGKILL) => self.give_up(libc::SIGKILL),
                (Phase::Trials(asked), signal @ (libc::SIGINT | libc::SIGTERM | libc::SIGHUP)) => {
                    let (_, since) = asked.get_or_insert((signal, Instant::now()));
                    if since.elapsed() > LATE_SIGNAL {
                        self.give_up(signal);
                    }
                }
                (Phase::Saving(since), signal @ (libc::SIGINT | libc::SIGTERM | libc::SIGKILL))
                    if since.elapsed() > LATE_SIGNAL || signal == libc::SIGKILL =>
                {
                    self.give_up(signal)
                }
                _ => {}
            }
            if signal.is_none() {
                return;
            }
        }
    }
}

impl Watcher for Relay {
    fn step(&self, what: &str) {
        self.progress.step(what);
    }

    fn remark(&self, text: &str) {
        self.progress.remark(text);
    }

    fn bytes(&self, done: u64, total: u64) {
        self.progress.bytes(done, total);
    }

    fn command_started(&self, signaller: Signaller) {
        self.progress.clear();
        *self.phase() = Phase::Running(signaller);
        self.started.notify_all();
    }

    fn trials_started(&self) {
        let mut phase = self.phase();
        if !matches!(*phase, Phase::Trials(_)) {
            *phase = Phase::Trials(None);
        }
        self.started.notify_all();
    }

    fn is_interrupted(&self) -> bool {
        self.interruption().is_some()
    }

    fn time_left(&self, left: Duration) {
        self.progress.time_left(left);
    }

    fn command_stopped(&self, signal: i32) {
        self.signal_proxy.stop(signal);
    }

    fn command_continued(&self) {
        self.signal_proxy.resume();
    }

    fn command_ended(&self) {
        *self.phase() = Phase::Saving(Instant::now());
    }
}
