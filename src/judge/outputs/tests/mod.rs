//! Runs made of plain values, judged as the engine would.

mod archives;
mod evidence;
mod files;
mod result_files;
mod rounds;
mod text;

use std::cell::Cell;
use std::collections::HashMap;
use std::io::Cursor;

use super::*;
use crate::model::{Entry, Exit, Node, Usage, Verdict, path};

/// 2026-03-02 10:00:00 UTC, a Monday.
const RECORDED_AT: i64 = 1_772_445_600;
/// 2026-12-25 09:19:58 UTC, a Friday.
const REPLAYED_AT: i64 = 1_798_190_398;

#[derive(Clone)]
struct Trial {
    run: Run,
    world: World,
    slowed: bool,
    blobs: HashMap<Blob, Vec<u8>>,
}

fn printing(stdout: impl AsRef<[u8]>) -> Trial {
    let (blob, usage) = (Blob::of(&stdout), Usage { time: 5.0, ..Usage::default() });
    let outputs = Default::default();
    let run = Run { cell: None, started: 0, exit: Exit::Code(0), usage, stdout: blob, stderr: Blob::of(""), outputs };
    let world = World { project: "/lab".into(), ..World::default() };
    Trial {
        run,
        world,
        slowed: false,
        blobs: HashMap::from([(blob, stdout.as_ref().to_vec()), (Blob::of(""), Vec::new())]),
    }
}

fn writing(name: &str, content: impl AsRef<[u8]>) -> Trial {
    printing("").and_writing(name, content)
}

impl Trial {
    fn file(&mut self, content: impl AsRef<[u8]>) -> Entry {
        self.blobs.insert(Blob::of(&content), content.as_ref().to_vec());
        Entry::new(Node::File(Blob::of(content)), 0o644, 0)
    }

    fn and_writing(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let entry = self.file(content);
        self.leaving(name, entry)
    }

    fn leaving(mut self, name: &str, entry: Entry) -> Self {
        self.run.outputs.insert(path::absolute(&self.world.project, name.as_bytes()), entry);
        self
    }

    fn finding(mut self, name: &str, content: &str) -> Self {
        let entry = self.file(content);
        self.world.files.insert(path::absolute(&self.world.project, name.as_bytes()), entry);
        self
    }

    fn complaining(mut self, stderr: impl AsRef<[u8]>) -> Self {
        self.run.stderr = self.file(stderr).content().unwrap();
        self
    }

    fn slowed(self) -> Self {
        Self { slowed: true, ..self }
    }

    fn side(&self) -> Side<'_> {
        Side { run: &self.run, world: &self.world }
    }
}

#[derive(Default)]
struct Court {
    rules: Rules,
    world_changed: bool,
    reads: Cell<usize>,
}

impl Court {
    /// The first trial is the recording.
    fn judge(&self, trials: impl IntoIterator<Item = Trial>) -> Judgement {
        let mut trials: Vec<_> = trials.into_iter().collect();
        for (index, trial) in trials.iter_mut().enumerate() {
            trial.run.started = if index == 0 { RECORDED_AT } else { REPLAYED_AT } * 1_000_000_000;
        }
        let replays: Vec<_> =
            trials[1..].iter().map(|one| Replayed { side: one.side(), slowed: one.slowed, pids: &[] }).collect();
        let open = |blob| -> Result<Box<dyn Read + Send>> {
            self.reads.set(self.reads.get() + 1);
            Ok(Box::new(Cursor::new(trials.iter().find_map(|trial| trial.blobs.get(&blob)).unwrap().clone())))
        };
        let (rules, world_changed) = (&self.rules, self.world_changed);
        judge(&Case { recorded: trials[0].side(), replays: &replays, rules, world_changed, open: &open }).unwrap()
    }
}

fn judged(trials: impl IntoIterator<Item = Trial>) -> Judgement {
    Court::default().judge(trials)
}

impl Judgement {
    #[track_caller]
    fn of(&self, name: &str) -> &Outcome {
        self.outcomes.iter().find(|outcome| outcome.name == name).unwrap_or_else(|| panic!("no {name} in {self:#?}"))
    }

    fn verdict(&self) -> Verdict {
        Verdict::overall(self.outcomes.iter().map(|outcome| outcome.verdict))
    }
}

impl Outcome {
    fn detail(&self) -> &str {
        self.detail.as_deref().unwrap_or_default()
    }
}
