//! A line of progress on standard error: on terminals only, and only for work that takes a while.

use std::io::{IsTerminal, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

#[cfg(target_os = "linux")]
use crate::linux::process::{Signaller, signals};
use crate::session::Watcher;
use crate::sync::locked;
use crate::text::{safe, size};

/// A signal this soon after the command's end was meant for the command, and must not cost its recording.
pub const LATE_SIGNAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_millis(400);
const FIRST_WORD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Progress {
    bar: Arc<Mutex<Option<ProgressBar>>>,
    interrupted: Arc<AtomicBool>,
    catching: OnceLock<()>,
    /// When a run first had progress to tell of, and how long after that the next line is due.
    told: Mutex<Option<(Instant, Duration)>>,
}

impl Progress {
    pub fn clear(&self) {
        if let Some(bar) = locked(&self.bar).take() {
            bar.finish_and_clear();
        }
    }

    fn set_message(&self, message: String) {
        if let Some(bar) = &*locked(&self.bar) {
            bar.set_message(message);
        }
    }

    fn start(&self) -> ProgressBar {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {prefix} {wide_msg}");
        let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        let (current, delayed) = (self.bar.clone(), bar.clone());
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(PATIENCE);
            let _no_clearing = locked(&current);
            if !delayed.is_finished() {
                delayed.set_draw_target(ProgressDrawTarget::stderr());
                delayed.enable_steady_tick(Duration::from_millis(250));
            }
        });
        bar
    }
}

/// The first Ctrl-C asks for what is known. A later one ends evarc at once, but `timeout` and a closed terminal send
/// two for one.
#[cfg(target_os = "linux")]
fn catch_signals(interrupted: &Arc<AtomicBool>) -> std::io::Result<()> {
    let ((mut first, sender), is_late) = (UnixStream::pair()?, Arc::new(AtomicBool::new(false)));
    let hang_up = Some(libc::SIGHUP).filter(|signal| !signals::is_ignored(*signal));
    for signal in [libc::SIGINT, libc::SIGTERM].into_iter().chain(hang_up) {
        signal_hook::flag::register_conditional_default(signal, is_late.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
        signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
    }
    let timer = move || {
        let _ = first.read_exact(&mut [0]);
        std::thread::sleep(LATE_SIGNAL);
        is_late.store(true, Ordering::Relaxed);
        // A signal that found the socket closed would raise SIGPIPE.
        let _ = std::io::copy(&mut first, &mut std::io::sink());
    };
    std::thread::Builder::new().spawn(timer).map(drop)
}

impl Watcher for Progress {
    fn step(&self, what: &str) {
        if std::io::stderr().is_terminal() {
            let mut bar = locked(&self.bar);
            let bar = bar.get_or_insert_with(|| self.start());
            bar.set_prefix(safe(what));
            bar.set_message("");
        }
    }

    fn progress(&self, how_far: &str) {
        if std::io::stderr().is_terminal() {
            return self.set_message(safe(how_far));
        }
        // A log gets a line each time that the wait has doubled.
        let mut told = locked(&self.told);
        let (start, next) = told.get_or_insert((Instant::now(), FIRST_WORD));
        if start.elapsed() >= *next {
            *next = 2 * start.elapsed();
            self.remark(how_far);
        }
    }

    fn bytes(&self, done: u64, total: u64) {
        self.set_message(format!("{} of {}", size(done), size(total)));
    }

    fn remark(&self, text: &str) {
        self.clear();
        super::output::remark(text);
    }

    fn time_left(&self, left: Duration) {
        self.set_message(format!("(about {} left)", HumanDuration(left)));
    }

    #[cfg(target_os = "linux")]
    fn trials_started(&self) {
        self.catching.get_or_init(|| _ = catch_signals(&self.interrupted));
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    #[cfg(target_os = "linux")]
    fn command_started(&self, _: Signaller) {
        self.clear();
    }
}
