//! Asks files and programs that belong to others, without ever waiting for them for good.

#[cfg(test)]
pub mod scene;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use bstr::ByteSlice;
use rustix::process::{Pid, Signal, kill_process};

use crate::error::{Context, Error, Result};
use crate::text::after_byte_order_mark;

/// The largest real file lists are some tens of megabytes.
const MAX_FILE: u64 = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// The content of a regular file, or `None` if nothing is there.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let content = || {
        // Even opening a FIFO would disturb its writer.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > MAX_FILE {
            return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE >> 20)));
        }
        let mut content = Vec::with_capacity(metadata.len() as usize);
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        file.take(MAX_FILE).read_to_end(&mut content)?;
        Ok(content)
    };
    match content() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The trimmed text of a file, where its absence and its being unreadable mean the same.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let content = read(path.as_ref()).ok()??;
    Some(content.trim().to_str_lossy().into_owned()).filter(|text| !text.is_empty())
}

/// The sorted names in a folder; none if it cannot be listed.
pub fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().map_while(io::Result::ok);
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// The value of the first line `NAME: value`, as dpkg, Python, R and `/proc` write them.
pub fn field(text: &[u8], name: &str) -> Option<String> {
    fields(text, name).next()
}

pub fn fields<'a>(text: &'a [u8], name: &'a str) -> impl Iterator<Item = String> + 'a {
    let lines = after_byte_order_mark(text).lines();
    let values = lines.filter_map(|line| line.strip_prefix(name.as_bytes())?.trim_ascii_start().strip_prefix(b":"));
    values.map(|value| value.trim_ascii().to_str_lossy().into_owned()).filter(|value| !value.is_empty())
}

/// The result of `work`, which is left behind on its thread if it takes too long.
pub fn patiently<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work()).ok())?;
    receiver.recv_timeout(PATIENCE).map_err(|_| Error::new(format!("no answer in {} s", PATIENCE.as_secs())))?
}

/// The standard output of a program that must succeed.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    output_for(command, b"")
}

pub fn output_for(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    #[cfg(target_os = "linux")]
    let given = File::from(rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let given = tempfile::tempfile()?;
    given.write_all_at(input, 0)?;
    let program = command.get_program().display().to_string();
    command.env("LC_ALL", "C").stdin(given).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
    let pid = Pid::from_child(&child);
    let output = patiently(move || Ok(child.wait_with_output()))
        .inspect_err(|_| kill_process(pid, Signal::KILL).unwrap_or_default())
        .context(&program)??;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let reason = output.stderr.lines().next().map(|line| line.to_str_lossy().into_owned());
    Err(Error::new(format!("{program}: {}", reason.unwrap_or_else(|| output.status.to_string()))))
}
