//! Turns a forked helper into the command.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use bstr::{BString, ByteSlice};
use rustix::fs::Mode;
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CpuSet;
use rustix::time::ClockId;

use super::{Enclosure, clock, confine, server};
use crate::error::{Context, Result};
use crate::linux::arch::shed;
use crate::linux::process::channel::Channel;
use crate::linux::process::limits;
use crate::linux::process::protocol::{Containment, Event, Instruction, Launch};
use crate::linux::process::signals::{self, SignalSet, checked};
use crate::model::Process;

pub fn become_command(
    launch: &Launch,
    containment: Option<&Containment>,
    mut channel: Channel,
    descriptors: Vec<OwnedFd>,
    enclosure: &Enclosure,
) -> ! {
    let prepared = prepare(launch, &mut channel, descriptors, enclosure);
    let is_ready = prepared.and_then(|()| match containment.and_then(|containment| containment.server.as_ref()) {
        Some(server) => server::start(server, &launch.process, &channel),
        None => Ok(true),
    });
    let event = match is_ready {
        Ok(true) => {
            restore_signals(&launch.process);
            let announce = || {
                let cpu_time = clock(ClockId::ProcessCPUTime);
                let _ = channel.send(&Event::Executing { at: clock(ClockId::Monotonic), cpu_time }, &[]);
            };
            Event::NotExecuted { errno: execute(&launch.process, announce) }
        }
        Ok(false) => signals::exit_at_once(127),
        Err(error) => Event::Failed(error.to_string()),
    };
    let _ = channel.send(&event, &[]);
    signals::exit_at_once(127)
}

fn prepare(launch: &Launch, channel: &mut Channel, descriptors: Vec<OwnedFd>, enclosure: &Enclosure) -> Result<()> {
    let process = &launch.process;
    install_descriptors(&launch.descriptors, descriptors, channel).context("cannot set up the command's streams")?;
    match enclosure {
        Enclosure::None => Ok(()),
        Enclosure::Namespaces | Enclosure::Rooted => confine::in_namespaces(),
        Enclosure::Confined(confinement) => confine::on_this_machine(confinement, launch),
    }
    .context("cannot confine the command")?;
    let cwd = process.cwd.as_slice();
    let enter = || rustix::process::chdir(cwd).with_context(|| format!("cannot enter {}", process.cwd));
    let is_translated = matches!(enclosure, Enclosure::Confined(_));
    if !is_translated && !std::env::current_dir().is_ok_and(|here| here.as_os_str().as_encoded_bytes() == cwd) {
        enter()?;
    }
    rustix::process::umask(Mode::from_bits_truncate(process.umask));
    if launch.fixed_addresses {
        fix_addresses().context("cannot fix the addresses")?;
    }
    if let Some(count) = launch.cpus {
        keep_cpus(count).context("cannot set the CPU count")?;
    }
    if let Some(pretence) = &launch.pretence {
        install_filter(pretence).context("cannot make the command root")?;
    }
    if let Some(filter) = &launch.filter {
        channel.send(&Event::Waiting, &[])?;
        if channel.receive::<()>()?.is_none() {
            signals::exit_at_once(127);
        }
        install_filter(filter).context("cannot install the seccomp filter")?;
    }
    if is_translated {
        enter()?;
    }
    limits::apply(&process.limits).context("cannot set the resource limits")
}

/// For the programs that this thread goes on to start.
fn fix_addresses() -> io::Result<()> {
    const ASK: libc::c_ulong = 0xffff_ffff;
    // SAFETY: personality touches no memory.
    checked(unsafe { libc::personality((libc::personality(ASK) | libc::ADDR_NO_RANDOMIZE) as _) }).map(drop)
}

/// A container's filter may forbid it.
pub fn can_fix_addresses() -> bool {
    std::thread::Builder::new().spawn(fix_addresses).is_ok_and(|trial| trial.join().is_ok_and(|done| done.is_ok()))
}

pub fn restore_signals(process: &Process) {
    signals::all().for_each(|signal| signals::set_ignored(signal, process.ignored_signals.contains(&signal)));
    signals::reset_reserved();
    SignalSet::of([]).block_only();
}

/// Leaves the command with these descriptors and no others.
fn install_descriptors(numbers: &[i32], sources: Vec<OwnedFd>, channel: &mut Channel) -> io::Result<()> {
    // A descriptor can be older than the limit that it exceeds. The command's own limit is set later.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let is_possible = |number: i32| most.is_none_or(|most| (number as u64) < most);
    channel.0 = copy_clear_of(numbers, &channel.0)?;
    let moved = sources.iter().map(|source| copy_clear_of(numbers, source)).collect::<Result<Vec<_>, _>>()?;
    drop(sources);
    // SAFETY: these calls change only the descriptor table, and nothing in this process uses the
    // numbers that they replace before it executes or exits.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) < 0 {
            for fd in 0..1024 {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
        for (number, source) in numbers.iter().zip(&moved).filter(|(number, _)| is_possible(**number)) {
            checked(libc::dup2(source.as_raw_fd(), *number))?;
        }
    }
    Ok(())
}

fn copy_clear_of(numbers: &[i32], source: &OwnedFd) -> rustix::io::Result<OwnedFd> {
    let mut copy = fcntl_dupfd_cloexec(source, 3)?;
    while numbers.contains(&copy.as_raw_fd()) {
        copy = fcntl_dupfd_cloexec(source, copy.as_raw_fd() + 1)?;
    }
    Ok(copy)
}

/// Those that a run which is held to so many gets.
pub fn first_cpus(count: usize) -> rustix::io::Result<Vec<usize>> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).take(count.max(1)).collect())
}

fn keep_cpus(count: usize) -> rustix::io::Result<()> {
    let mut kept = CpuSet::new();
    first_cpus(count)?.into_iter().for_each(|cpu| kept.set(cpu));
    rustix::thread::sched_setaffinity(None, &kept)
}

fn install_filter(filter: &[Instruction]) -> io::Result<()> {
    let mut instructions: Vec<_> =
        filter.iter().map(|&Instruction(code, jt, jf, k)| libc::sock_filter { code, jt, jf, k }).collect();
    let program = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    // Without SPEC_ALLOW, older kernels slow every filtered process down with a speculation barrier.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the program and its instructions outlive the call.
    let install =
        || checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) });
    // Root needs no promise to gain no rights, and its setuid programs go on working.
    if install().is_err() {
        rustix::thread::set_no_new_privs(true)?;
        install()?;
    }
    Ok(())
}

/// Searches the command's own PATH as `execvp` would, and returns the error if that fails.
pub fn execute(process: &Process, at_last_moment: impl Fn()) -> i32 {
    let Some(program) = process.args.first().filter(|program| !program.is_empty()) else { return libc::ENOENT };
    let in_folder = |folder: &[u8]| BString::from([if folder.is_empty() { b"." } else { folder }, program].join(&b'/'));
    let search_path = process.variable("PATH").unwrap_or(b"/bin:/usr/bin".as_bstr());
    let candidates = if program.contains(&b'/') {
        vec![program.clone()]
    } else {
        search_path.split_str(":").map(in_folder).collect()
    };
    let args = Strings::new(process.args.iter().map(|arg| arg.to_vec()));
    let env = Strings::new(process.env.iter().map(|variable| [&variable.0[..], &variable.1[..]].join(&b'=')));
    let mut failure = libc::ENOENT;
    for candidate in candidates {
        match execve(&candidate, &args, &env, &at_last_moment) {
            libc::ENOEXEC => {
                let rest = process.args.iter().skip(1).map(|arg| arg.to_vec());
                let args = Strings::new([b"/bin/sh".to_vec(), candidate.into()].into_iter().chain(rest));
                execve(b"/bin/sh", &args, &env, &at_last_moment);
                return libc::ENOEXEC;
            }
            libc::ENOENT | libc::ENOTDIR => {}
            libc::EACCES => failure = libc::EACCES,
            errno => return errno,
        }
    }
    failure
}

/// C strings, and the null-terminated array that points at them.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const libc::c_char>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = Vec<u8>>) -> Self {
        let owned: Vec<_> = strings.map(|bytes| CString::new(bytes).unwrap_or_default()).collect();
        let pointers = owned.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Self { _owned: owned, pointers }
    }
}

fn execve(program: &[u8], args: &Strings, env: &Strings, at_last_moment: impl Fn()) -> i32 {
    let program = CString::new(program).unwrap_or_default();
    // SAFETY: all three are null-terminated and outlive the call.
    unsafe { shed::execve(&program, args.pointers.as_ptr(), env.pointers.as_ptr(), at_last_moment) }
}
