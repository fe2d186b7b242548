//! Gives threads and processes their recorded ids, in a sandbox that has ids of its own.

use std::collections::{HashMap, VecDeque};

use crate::linux::process::Errands;
use crate::linux::tracer::{Resume, Tracee};
use crate::model::chance::ThreadName;

pub struct Ids {
    chooser: Errands,
    recorded: HashMap<ThreadName, i32>,
    /// The kernel has one next id, so children are made one at a time: by the first of these.
    parents: VecDeque<(Tracee, ThreadName)>,
    pub has_failed: bool,
}

impl Ids {
    pub fn new(chooser: Errands, recorded: &[(ThreadName, i32)]) -> Self {
        Self { chooser, recorded: recorded.iter().copied().collect(), parents: VecDeque::new(), has_failed: false }
    }

    pub fn choose(&mut self, name: ThreadName) {
        if let Some(id) = self.recorded.get(&name).filter(|_| !self.has_failed) {
            self.has_failed = !self.chooser.choose_id(*id);
        }
    }

    pub fn before_child(&mut self, parent: Tracee, name: ThreadName) -> Resume {
        self.parents.push_back((parent, name));
        if self.parents.len() > 1 {
            return Resume::Later;
        }
        self.choose(name);
        Resume::UntilCallReturns
    }

    /// It has made its child, has failed to, or has ended.
    pub fn after_child(&mut self, parent: Tracee) {
        let Some(place) = self.parents.iter().position(|(other, _)| *other == parent) else { return };
        self.parents.remove(place);
        if let Some((next, name)) = self.parents.front().copied().filter(|_| place == 0) {
            self.choose(name);
            next.resume(Resume::UntilCallReturns);
        }
    }
}
