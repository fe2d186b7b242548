//! Knows the rings of io_uring that libuv makes, as in Node.js and Julia.

use std::fs::File;
use std::os::unix::fs::FileExt;

use bstr::ByteSlice;
use memchr::memmem::Finder;

use super::{SystemCall, Tracee};
use crate::model::path::as_path;

const SIGNATURE: &str = "UV_USE_IO_URING";
const SETUP_SQPOLL: u64 = 2;

/// libuv does without either, where the kernel has none.
pub enum Ring {
    /// It gathers calls of `epoll_ctl`, and opens nothing.
    ForPolling,
    /// Versions 1.45 to 1.48 make it unasked, and seldom use it.
    ForFiles,
}

/// For an `io_uring_setup`. `None` if it is not libuv's.
pub fn ring(tracee: Tracee, call: &SystemCall) -> Option<Ring> {
    let has_thread = tracee.read_word(call.args[1].wrapping_add(8)).ok()? & SETUP_SQPOLL != 0;
    holds_signature(&callers_file(tracee)?).then_some(if has_thread { Ring::ForFiles } else { Ring::ForPolling })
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

/// libuv calls the C library's `syscall`, which calls nothing itself.
fn callers_file(tracee: Tracee) -> Option<File> {
    let caller = tracee.registers().ok()?.caller(|address| tracee.read_word(address).ok())?;
    let (_, line) = tracee.mappings().into_iter().find(|(range, _)| range.contains(&caller))?;
    let file = [format!("/proc/{}/root", tracee.0).as_bytes(), &line[line.find_byte(b'/')?..]].concat();
    File::open(as_path(&file)).ok()
}
