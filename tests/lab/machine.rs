//! Machines that allow less than this one, played by a seccomp filter on a lab's own processes.

use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::*;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Machine {
    #[default]
    Open,
    /// It grants a user namespace, and then refuses its use.
    Ubuntu,
    /// As Docker's default filter has it.
    Container,
    /// A cluster's: no namespaces, and a kernel from before Landlock.
    OldKernel,
    /// As Lustre when it is mounted with `noflock`.
    NoLocks,
    /// As GPFS across nodes: every lock is granted.
    LocalLocks,
}

impl Machine {
    fn refusals(self) -> Vec<(c_long, c_int)> {
        let (calls, errno): (&[c_long], _) = match self {
            Self::Open => (&[], 0),
            Self::NoLocks => (&[SYS_flock], ENOSYS),
            Self::LocalLocks => (&[SYS_flock], 0),
            Self::Ubuntu => (&[SYS_mount], EPERM),
            Self::Container => (&[SYS_unshare, SYS_mount, SYS_setns, SYS_pidfd_getfd, SYS_keyctl], EPERM),
            Self::OldKernel => {
                (&[SYS_unshare, SYS_landlock_create_ruleset, SYS_pidfd_getfd, SYS_openat2, SYS_close_range], ENOSYS)
            }
        };
        calls.iter().map(|call| (*call, errno)).collect()
    }

    pub(super) fn impose_on(self, command: &mut Command) {
        if self == Self::Open {
            return;
        }
        let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
        let mut filter = vec![instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
        for (call, errno) in self.refusals() {
            filter.push(instruction(BPF_JMP | BPF_JEQ, 1, call as u32));
            filter.push(instruction(BPF_RET, 0, SECCOMP_RET_ERRNO | errno as u32));
        }
        filter.push(instruction(BPF_RET, 0, SECCOMP_RET_ALLOW));
        let install = move || {
            rustix::thread::set_no_new_privs(true)?;
            let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            // SAFETY: the program and its instructions outlive the call.
            match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) } {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        };
        // SAFETY: it makes two system calls, and allocates nothing.
        unsafe { command.pre_exec(install) };
    }
}
