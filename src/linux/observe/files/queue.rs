//! Has input files copied on other threads while the command runs.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::content::{Copier, Pending};

/// To wake a thread for a file up to this size costs about as much as the copy, and the command waits for it.
const TINY: u64 = 32 << 10;
/// How long tiny files gather while their thread sleeps.
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Queue {
    tiny: OnceLock<Sender<Job>>,
}

struct Job(Arc<Copier>, Arc<Pending>);

impl Queue {
    pub fn add(&self, copier: &Arc<Copier>, pending: &Arc<Pending>) {
        let job = Job(copier.clone(), pending.clone());
        if pending.size() > TINY {
            rayon::spawn_fifo(|| job.run());
        } else {
            // Without the thread, the copy is made when it is waited for.
            let _ = self.tiny.get_or_init(start_thread).send(job);
        }
    }
}

impl Job {
    fn run(self) {
        self.0.wait(&self.1);
    }
}

fn start_thread() -> Sender<Job> {
    let (sender, jobs) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        for first in &jobs {
            std::iter::once(first).chain(jobs.try_iter()).for_each(Job::run);
            std::thread::sleep(PAUSE);
        }
    });
    sender
}
