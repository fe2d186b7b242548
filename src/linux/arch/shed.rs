//! An `exec` that leaves evarc's memory out of the program's peak.
//!
//! The kernel carries a process's peak over an `exec`, and one touch of a page of code can map
//! megabytes around it. So the code is given up, the peak is reset and the program is started in one
//! run of system calls, which touches nothing else.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags};

use super::code::make_calls;
use super::page_size;

/// Its number and three arguments.
pub(super) type SystemCall = [usize; 4];

/// Returns the error number if it fails. `at_last_moment` is called if there is such a program.
///
/// # Safety
/// `args` and `env` must be null-terminated arrays of C strings.
pub unsafe fn execve(
    program: &CStr,
    args: *const *const c_char,
    env: *const *const c_char,
    at_last_moment: impl Fn(),
) -> i32 {
    let mut calls: Vec<SystemCall> = Vec::new();
    // Most places along PATH have no such program.
    let is_there = rustix::fs::stat(program).is_ok();
    let open = || rustix::fs::open(c"/proc/self/clear_refs", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()).ok();
    let counters = is_there.then(open).flatten();
    if let Some(counters) = &counters {
        // SAFETY: the callback is given the list that it expects, and keeps none of its arguments.
        unsafe { libc::dl_iterate_phdr(Some(give_up_code), (&raw mut calls).cast()) };
        calls.push([libc::SYS_write as usize, counters.as_raw_fd() as usize, c"5".as_ptr() as usize, 1]);
    }
    calls.push([libc::SYS_execve as usize, program.as_ptr() as usize, args as usize, env as usize]);
    if is_there {
        at_last_moment();
    }
    // SAFETY: what the calls point at outlives them, and pages that cannot be written to are read from
    // their file again when they are next used.
    -unsafe { make_calls(calls.as_ptr(), calls.len()) } as i32
}

unsafe extern "C" fn give_up_code(object: *mut libc::dl_phdr_info, _: usize, calls: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid description, and `execve` its list.
    let (object, calls) = unsafe { (&*object, &mut *calls.cast::<Vec<SystemCall>>()) };
    // SAFETY: the description says how many there are.
    let segments = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let page = page_size() as usize;
    let own = make_calls as *const () as usize / page * page;
    for segment in segments.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
        let start = (object.dlpi_addr + segment.p_vaddr) as usize;
        let (start, end) = (start.next_multiple_of(page), (start + segment.p_memsz as usize) / page * page);
        let around_own = [start..end.min(own), start.max(own + 2 * page)..end];
        for pages in around_own.into_iter().filter(|pages| !pages.is_empty()) {
            calls.push([libc::SYS_madvise as usize, pages.start, pages.len(), libc::MADV_DONTNEED as usize]);
        }
    }
    0
}
