//! Knows the one use of io_uring that opens no file.

use std::fs::File;
use std::os::unix::fs::FileExt;

use memchr::memmem::Finder;

use super::{SystemCall, Tracee};

const SIGNATURE: &str = "UV_USE_IO_URING";
const SETUP_SQPOLL: u64 = 2;

/// Whether this `io_uring_setup` is that with which libuv, as in Node.js and Julia, gathers its calls of `epoll_ctl`.
/// Its ring for files has a polling thread, and is made only on request.
pub fn batches_epoll(tracee: Tracee, call: &SystemCall) -> bool {
    let has_no_thread = tracee.read_word(call.args[1].wrapping_add(8)).is_ok_and(|flags| flags & SETUP_SQPOLL == 0);
    has_no_thread && callers_file(tracee, call).is_some_and(|file| holds_signature(&file))
}

fn holds_signature(file: &File) -> bool {
    let (finder, mut piece, mut start) = (Finder::new(SIGNATURE), vec![0; 1 << 18], 0);
    while let Some(length) = file.read_at(&mut piece, start).ok().filter(|length| *length > SIGNATURE.len()) {
        if finder.find(&piece[..length]).is_some() {
            return true;
        }
        start += (length - SIGNATURE.len()) as u64;
    }
    false
}

/// libuv calls the C library's `syscall`, which has only its return address on the stack.
fn callers_file(tracee: Tracee, call: &SystemCall) -> Option<File> {
    let caller = tracee.read_word(call.stack).ok()?;
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", tracee.0)).ok()?;
    let holds_caller = |line: &&str| {
        let mut ends = line.split(['-', ' ']).map(|end| u64::from_str_radix(end, 16).unwrap_or(0));
        ends.next().zip(ends.next()).is_some_and(|(start, end)| (start..end).contains(&caller))
    };
    let line = maps.lines().find(holds_caller)?;
    File::open(format!("/proc/{}/root{}", tracee.0, &line[line.find('/')?..])).ok()
}
