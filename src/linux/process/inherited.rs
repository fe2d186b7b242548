//! The settings that a command inherits from evarc.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use bstr::BString;
use rustix::fs::Mode;

use super::{limits, startup};
use crate::error::{Context, Result};
use crate::model::{Process, Variable};

/// Without its streams, which are known only when the run has ended.
pub fn inherited(args: &[OsString]) -> Result<Process> {
    let bytes = |text: OsString| BString::from(text.into_vec());
    let cwd = std::env::current_dir().context("cannot tell the working folder")?;
    Ok(Process {
        args: args.iter().cloned().map(bytes).collect(),
        cwd: bytes(cwd.into()),
        env: std::env::vars_os().map(|(name, value)| Variable(bytes(name), bytes(value))).collect(),
        limits: limits::current(),
        umask: umask(),
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
        hostname: rustix::system::uname().nodename().to_bytes().into(),
        ignored_signals: startup::inherited().ignored_signals.clone(),
        streams: Vec::new(),
        interrupt: None,
        uses_own_address: false,
        fakes_root: false,
    })
}

/// It can only be read by setting it. A file that another thread makes meanwhile comes out private.
fn umask() -> u32 {
    let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(mask);
    mask.bits()
}
