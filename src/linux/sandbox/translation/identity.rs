//! Shows a command the recorded user, group and host name.

use rustix::io::Errno;

use super::edit::Edit;
use super::{After, Outcome, Step};
use crate::linux::tracer::Tracee;
use crate::model::Process;

const UNCHANGED: u32 = u32::MAX;

/// Each as user and group.
pub struct Ids {
    recorded: [u32; 2],
    real: [u32; 2],
}

impl Ids {
    pub fn of(process: &Process) -> Self {
        let real = [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()];
        Self { recorded: [process.uid, process.gid], real }
    }

    pub fn differ(&self) -> bool {
        self.recorded != self.real
    }

    /// git and ssh refuse files that are not their user's. `result` is the argument that points at the answer.
    pub fn with_owner(&self, step: Step, call: &Edit, result: usize) -> Step {
        if self.differ() { Step::Run(After::Owner(owner_in(call, result))) } else { step }
    }

    pub fn show_owner(&self, tracee: Tracee, address: u64) {
        if self.differ()
            && let Ok(both) = tracee.read_word(address)
        {
            let found = [both as u32, (both >> 32) as u32];
            let shown = [0, 1].map(|it| if found[it] == self.real[it] { self.recorded[it] } else { found[it] });
            let _ = tracee.write(address, shown.map(u32::to_ne_bytes).as_flattened());
        }
    }

    /// Everything has this owner already, and can have no other.
    pub fn check_owner(&self, user: u32, group: u32) -> Outcome<()> {
        let is_same = |id, index: usize| id == UNCHANGED || id == self.recorded[index];
        if is_same(user, 0) && is_same(group, 1) { Ok(()) } else { Err(Errno::PERM) }
    }

    fn recorded_for(&self, call: &Edit) -> u32 {
        let of_groups = [libc::SYS_getresgid, libc::SYS_setgid, libc::SYS_setregid, libc::SYS_setresgid];
        self.recorded[usize::from(of_groups.into_iter().any(|number| call.is(number)))]
    }

    pub fn get_all(&self, call: &Edit) -> Outcome {
        call.args[..3].iter().try_for_each(|address| call.write(*address, &self.recorded_for(call).to_ne_bytes()))?;
        Ok(Step::Return(0))
    }

    pub fn set(&self, call: &Edit, count: usize) -> Outcome {
        let is_same = |id: &u64| [UNCHANGED, self.recorded_for(call)].contains(&(*id as u32));
        if call.args[..count].iter().all(is_same) { Ok(Step::Return(0)) } else { Err(Errno::PERM) }
    }
}

/// Where the owner's ids lie in the answer at which this argument points.
pub fn owner_in(call: &Edit, result: usize) -> u64 {
    let offset = match call.is(libc::SYS_statx) {
        true => std::mem::offset_of!(rustix::fs::Statx, stx_uid),
        false => std::mem::offset_of!(libc::stat, st_uid),
    };
    call.args[result].wrapping_add(offset as u64)
}

/// `address` is that of a `utsname`.
pub fn show_host_name(tracee: Tracee, address: u64, name: &[u8]) {
    const LONGEST: usize = 64;
    let mut field = name[..name.len().min(LONGEST)].to_vec();
    field.resize(LONGEST + 1, 0);
    let _ = tracee.write(address + std::mem::offset_of!(libc::utsname, nodename) as u64, &field);
}
