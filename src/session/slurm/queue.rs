//! Keeps tasks in Slurm's queue until each has ended well or has been tried often enough.
//!
//! A task's own files say that it has ended. The controller is asked, rarely, only to learn of those that died.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::attempt::{Attempt, End};
use super::batches::Batches;
use super::client::{Limits, State, Submitted};
use super::{Placement, Work};
use crate::error::{Error, Result};
use crate::formats::spec::SlurmSettings;
use crate::session::Watcher;
use crate::session::journal::Journal;
use crate::text::count;

const RETRIES: u32 = 3;
/// The pause between two requests grows with the wait, from the first of these to the second.
const BETWEEN_LOOKS: [Duration; 2] = [Duration::from_secs(4), Duration::from_secs(60)];
const BETWEEN_LISTINGS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];
/// A shared file system may take this long to show a file.
const FILE_DELAY: Duration = Duration::from_secs(90);
/// How long to wait for one particular node, for room in a queue that holds nothing of ours, or for the controller.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Queue<'a> {
    pub settings: &'a SlurmSettings,
    pub most_live: usize,
    batches: Batches<'a>,
    journal: &'a Journal,
    watcher: &'a dyn Watcher,
    limits: Limits,
    waiting: VecDeque<Attempt>,
    live: Vec<Attempt>,
    /// Since when Slurm has refused to answer, or to take more.
    stuck_since: Option<Instant>,
}

/// What is left of a task that has ended.
pub struct Rest {
    pub work: Vec<Work>,
    pub has_advanced: bool,
}

impl<'a> Queue<'a> {
    /// A batch that Slurm does not show is withdrawn, so that it does nothing if its submission was only slow.
    pub fn adopt(journal: &'a Journal, placement: &'a Placement, watcher: &'a dyn Watcher) -> Result<Self> {
        let settings = &placement.slurm;
        let batches = Batches::new(journal, placement, watcher)?;
        let mut queue = Self {
            settings,
            most_live: settings.parallel.map_or(usize::MAX, |most| most as usize),
            limits: batches.limits()?,
            batches,
            journal,
            watcher,
            waiting: VecDeque::new(),
            live: Vec::new(),
            stuck_since: None,
        };
        let earlier = journal.names("batch");
        let states = if earlier.is_empty() { HashMap::new() } else { queue.batches.states()? };
        for batch in earlier {
            let work: Vec<Work> = journal.get(&format!("{batch}.batch"))?.unwrap_or_default();
            let tasks = work.into_iter().zip(0..).map(|(work, index)| Attempt::new(work).submitted_as(&batch, index));
            let known = queue.live.len();
            queue.live.extend(tasks.filter(|it| matches!(states.get(&it.name), Some(State::Pending | State::Running))));
            if queue.live.len() == known {
                queue.batches.withdraw(&batch)?;
            }
        }
        if !queue.live.is_empty() {
            watcher.remark(&format!("taking over {} in Slurm's queue", count(queue.live.len(), "task")));
        }
        Ok(queue)
    }

    pub fn live(&self) -> impl Iterator<Item = (&str, &Work)> {
        self.live.iter().map(|task| (task.name.as_str(), &task.work))
    }

    /// Half of the controller's places are left to others. A task that has ended holds one for minutes.
    pub fn most_tasks(&self) -> usize {
        (self.limits.jobs / 2).max(1)
    }

    /// Runs this work and what was adopted, and returns what was given up. `settle` hears of every task that has
    /// ended, with its ending if it told one. After an error or an interruption, the queue holds nothing of ours.
    pub fn drain(
        &mut self,
        work: Vec<Work>,
        mut settle: impl FnMut(&str, &Work, Option<Result<u8>>) -> Result<Rest>,
    ) -> Result<Vec<(Work, Error)>> {
        self.waiting.extend(work.into_iter().map(Attempt::new));
        let lost = self.watch(&mut settle);
        let batches: BTreeSet<_> = self.live.iter().map(Attempt::batch).collect();
        for batch in batches {
            let cancelled = self.batches.cancel(batch);
            cancelled.and(self.batches.withdraw(batch)).unwrap_or_else(|error| self.watcher.remark(&error.to_string()));
        }
        self.waiting.clear();
        std::mem::take(&mut self.live).iter().try_for_each(|task| settle(&task.name, &task.work, None).map(drop))?;
        if self.watcher.is_interrupted() { Ok(Vec::new()) } else { lost }
    }

    fn watch(
        &mut self,
        settle: &mut impl FnMut(&str, &Work, Option<Result<u8>>) -> Result<Rest>,
    ) -> Result<Vec<(Work, Error)>> {
        let (start, mut looked, mut lost) = (Instant::now(), Instant::now(), Vec::new());
        let mut may_submit = true;
        while !(self.watcher.is_interrupted() || self.waiting.is_empty() && self.live.is_empty()) {
            if may_submit {
                self.submit()?;
            }
            self.report();
            let pause = Instant::now() + (start.elapsed() / 100).clamp(BETWEEN_LISTINGS[0], BETWEEN_LISTINGS[1]);
            while Instant::now() < pause && !self.watcher.is_interrupted() {
                std::thread::sleep(BETWEEN_LISTINGS[0]);
            }
            let is_time = looked.elapsed() >= (start.elapsed() / 10).clamp(BETWEEN_LOOKS[0], BETWEEN_LOOKS[1]);
            let ended = self.ended(is_time)?;
            looked = if is_time { Instant::now() } else { looked };
            may_submit = is_time || !ended.is_empty() && self.stuck_since.is_none();
            for (task, end) in ended {
                let told = if let End::Told(ending) = &end { Some(ending.clone().map_err(Error::from)) } else { None };
                let rest = settle(&task.name, &task.work, told)?;
                lost.extend(self.try_again(task, end, rest)?);
            }
        }
        Ok(lost)
    }

    /// Takes the tasks that have ended out of the live ones.
    fn ended(&mut self, asks_slurm: bool) -> Result<Vec<(Attempt, End)>> {
        let states = match (asks_slurm && !self.live.is_empty()).then(|| self.batches.states()) {
            Some(Err(error)) => self.bear(error).map(|()| None)?,
            Some(Ok(states)) => {
                self.stuck_since = self.stuck_since.filter(|_| !self.waiting.is_empty());
                Some(states)
            }
            None => None,
        };
        // Listed after Slurm was asked, so that a task which it shows as ended has had its word.
        let told: BTreeSet<_> = self.journal.names("end").into_iter().collect();
        let mut ended = Vec::new();
        for mut task in self.live.clone() {
            // One that Slurm has forgotten has ended, and its files may still be on their way.
            let state = states.as_ref().map_or(Some(&task.state), |states| states.get(&task.name));
            let state = state.cloned().unwrap_or(State::Completed);
            if state != task.state {
                (task.state, task.state_since) = (state.clone(), Instant::now());
            }
            let end = match state {
                _ if told.contains(&task.name) => self.journal.get(&format!("{}.end", task.name))?.map(End::Told),
                State::Ended(word, code) => Some(End::Died(word, code)),
                State::Completed if task.state_since.elapsed() < FILE_DELAY => None,
                State::Completed => Some(End::Died("gone without a result".into(), 0)),
                State::Pending if task.node.is_some() && task.state_since.elapsed() > PATIENCE => {
                    self.batches.withdraw(task.batch())?;
                    self.batches.cancel(task.batch()).ok().map(|()| End::Impatient)
                }
                State::Pending | State::Running => None,
            };
            ended.push((task, end));
        }
        self.live = ended.extract_if(.., |(_, end)| end.is_none()).map(|(task, _)| task).collect();
        Ok(ended.into_iter().filter_map(|(task, end)| Some((task, end?))).collect())
    }

    /// Returns what is given up.
    fn try_again(&mut self, mut task: Attempt, end: End, rest: Rest) -> Result<Vec<(Work, Error)>> {
        if rest.work.is_empty() {
            return Ok(Vec::new());
        }
        let cause = task.cause(&end, &self.batches.script(task.batch()), self.journal)?;
        task.count(&end, rest.has_advanced);
        if task.failures > self.settings.retries.unwrap_or(RETRIES) {
            let error = cause.during(format!("a task was given up after {}", count(task.failures as usize, "attempt")));
            return Ok(rest.work.into_iter().map(|work| (work, error.clone())).collect());
        }
        let cause = cause.to_string();
        self.watcher.remark(&format!("a task is tried again: {}", cause.lines().next().unwrap_or_default()));
        self.waiting.extend(rest.work.into_iter().map(|work| task.followed_by(work, &end)));
        Ok(Vec::new())
    }

    fn submit(&mut self) -> Result<()> {
        let mut most = self.limits.array;
        while let Some(first) = self.waiting.front().filter(|_| !self.watcher.is_interrupted()) {
            let (node, room) =
                (first.node.clone(), self.most_live.min(self.most_tasks()).saturating_sub(self.live.len()));
            let free = self.waiting.iter().take_while(|task| task.node.is_none()).count();
            let size = free.max(1).min(most).min(room);
            if size == 0 {
                break;
            }
            let batch = self.journal.next_name();
            let work: Vec<_> = self.waiting.iter().take(size).map(|task| &task.work).collect();
            let what = work[0].name();
            match self.batches.submit(&batch, &work, node.as_deref())? {
                Submitted::Job(id) => {
                    self.watcher.remark(&format!("submitted job {id}: {what}, {}", count(size, "task")));
                    let named = |(task, index): (Attempt, usize)| task.submitted_as(&batch, index);
                    self.live.extend(self.waiting.drain(..size).zip(0..).map(named));
                    self.stuck_since = None;
                }
                _ if self.watcher.is_interrupted() => self.batches.cancel(&batch)?,
                Submitted::NotNow(_) if size > 1 => most = size / 2,
                Submitted::NotNow(why) => {
                    self.stuck_since = self.stuck_since.filter(|_| self.live.is_empty());
                    return self.bear(Error::new(format!("Slurm takes no more jobs: {why}")));
                }
                Submitted::Refused(_) if node.is_some() => self.waiting[0].node = None,
                Submitted::Refused(why) => {
                    return Err(Error::new(format!("sbatch refused the job: {why}"))
                        .with_hint("its options come from --partition, --account, --time, --sbatch and [slurm]"));
                }
            }
        }
        Ok(())
    }

    /// Puts up with a refusal until it has lasted too long.
    fn bear(&mut self, error: Error) -> Result<()> {
        if self.stuck_since.is_none() && self.live.is_empty() {
            self.watcher.remark(&format!("waiting: {error}"));
        }
        match self.stuck_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            true => Err(error.with_hint("--resume goes on later")),
            false => Ok(()),
        }
    }

    fn report(&self) {
        let running = self.live.iter().filter(|task| task.state == State::Running).count();
        let left = count(self.live.len() + self.waiting.len(), "task");
        self.watcher.step(&format!("waiting for Slurm: {left} left, {running} seen running"));
    }
}
