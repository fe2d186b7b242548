//! Keeps a command to its own processes and terminals.

use std::collections::HashMap;

use bstr::{BString, ByteSlice};
use rustix::io::Errno;
use rustix::process::{Pid, getpgid};

use super::{Outcome, Step};
use crate::linux::tracer::Tracee;
use crate::model::path;

const MOST_IDS: usize = 1000;

#[derive(Default)]
pub struct Processes {
    /// What each living thread runs.
    programs: HashMap<Tracee, BString>,
    /// The first command's parent.
    helper: i32,
    /// The ids of the first threads, in the order in which they began.
    pub ids: Vec<u32>,
}

impl Processes {
    pub fn begin(&mut self, first: Tracee) {
        self.helper = first.parent();
        self.programs.insert(first, BString::default());
        self.ids.push(first.0 as u32);
    }

    pub fn set_program(&mut self, tracee: Tracee, program: BString) {
        self.programs.insert(tracee, program);
    }

    /// The child may have run already, and even have ended.
    pub fn inherit(&mut self, parent: Tracee, child: Tracee) {
        self.ids.extend((self.ids.len() < MOST_IDS).then_some(child.0 as u32));
        if !self.programs.contains_key(&child) && is_traced(child) {
            self.set_program(child, self.program(parent).unwrap_or_default());
        }
    }

    pub fn forget(&mut self, tracee: Tracee) {
        self.programs.remove(&tracee);
    }

    pub fn program(&self, tracee: Tracee) -> Option<BString> {
        let known = |tracee: Tracee| self.programs.get(&tracee).cloned();
        known(tracee).or_else(|| known(Tracee(tracee.process()))).or_else(|| known(Tracee(tracee.parent())))
    }

    /// One that has ended is no longer traced, and is there until its parent waits for it.
    fn is_member(&self, pid: i32) -> bool {
        let tracee = Tracee(pid);
        self.programs.contains_key(&tracee) || is_traced(tracee) || self.programs.contains_key(&Tracee(tracee.parent()))
    }

    pub fn reach(&self, pid: i32) -> Outcome {
        if pid == 0 || self.is_member(pid) { Ok(Step::Pass) } else { Err(Errno::SRCH) }
    }

    pub fn kill(&self, target: i32) -> Outcome {
        let group_of = |member: &Tracee| getpgid(Pid::from_raw(member.0)).map(Pid::as_raw_pid);
        match target {
            // It stands for process 1, which takes no notice either.
            _ if target == self.helper => Ok(Step::Return(0)),
            0.. => self.reach(target),
            // The run has a session of its own, so none of its groups holds a stranger.
            ..=-2 if self.programs.keys().any(|member| group_of(member) == Ok(target.wrapping_neg())) => Ok(Step::Pass),
            _ => Err(Errno::SRCH),
        }
    }

    pub fn any_holds(&self, file: &[u8]) -> bool {
        self.programs.keys().any(|member| holds(*member, file))
    }

    /// Whether this name in this folder is there for the command.
    pub fn may_see(&self, tracee: Tracee, dir: &[u8], name: &[u8]) -> bool {
        let number = || name.to_str().ok().and_then(|name| name.parse::<i32>().ok());
        match dir {
            b"/proc" => number().is_none_or(|pid| self.is_member(pid)),
            b"/dev/pts" => number().is_none() || holds(tracee, &path::join(dir, name)),
            _ => true,
        }
    }
}

fn is_traced(tracee: Tracee) -> bool {
    tracee.fact("status", "TracerPid") == Some(rustix::thread::gettid().as_raw_pid().into())
}

fn holds(tracee: Tracee, file: &[u8]) -> bool {
    let mut descriptors = std::fs::read_dir(format!("/proc/{}/fd", tracee.0)).into_iter().flatten().flatten();
    descriptors.any(|found| found.path().read_link().is_ok_and(|target| target == path::as_path(file)))
}
