//! The processes below the helper, and the memory that they hold together.

use std::fs;
use std::time::{Duration, Instant};

use rustix::time::ClockId;

use super::{clock, server};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);
/// Looking may take at most this share of one CPU.
const SHARE_OF_TIME: u32 = 50;
/// A shell or a small filter beside the main program is below this. Whether a look happens to catch
/// one must not change the figure.
const WORTH_ADDING: u64 = 4 << 20;

/// Follows the peak of a sum, where the kernel keeps only that of the largest process.
pub struct PeakMemory {
    pub bytes: u64,
    pub next_look: Instant,
    started: Instant,
}

impl PeakMemory {
    pub fn new() -> Self {
        Self { bytes: 0, next_look: Instant::now() + SHORTEST_INTERVAL, started: Instant::now() }
    }

    pub fn look_if_due(&mut self) {
        if Instant::now() < self.next_look {
            return;
        }
        let start = clock(ClockId::ProcessCPUTime);
        let all: Vec<_> = of_command().into_iter().filter_map(|pid| Some((pid, resident(pid)?))).collect();
        let own: Vec<u64> = all.iter().map(|(_, (own, _))| *own).collect();
        // The programs' code is mostly the same libraries, so it is counted once.
        let files = all.iter().map(|(_, (_, files))| *files).max().unwrap_or(0);
        let (sum, largest) = (own.iter().sum::<u64>(), own.iter().copied().max().unwrap_or(0));
        if sum - largest > WORTH_ADDING && sum + files > self.bytes {
            let shares = all.iter().map(|(pid, (own, _))| proportional(*pid).unwrap_or(*own));
            self.bytes = self.bytes.max(shares.sum::<u64>() + files);
        }
        let interval = (self.started.elapsed() / SHARE_OF_TIME).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        self.next_look = Instant::now() + interval.max((clock(ClockId::ProcessCPUTime) - start) * SHARE_OF_TIME);
    }
}

/// Bytes of its own, and bytes of files.
fn resident(pid: i32) -> Option<(u64, u64)> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some((bytes(&status, "RssAnon:")?, bytes(&status, "RssFile:")? + bytes(&status, "RssShmem:")?))
}

/// Its own bytes, with those that it still shares since a fork divided among the sharers. This is slow to read.
fn proportional(pid: i32) -> Option<u64> {
    bytes(&fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?, "Pss_Anon:")
}

fn bytes(table: &str, label: &str) -> Option<u64> {
    let kibibytes = table.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

pub fn name(pid: i32) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim_end().to_owned())
}

fn is_keeper(pid: i32) -> bool {
    name(pid).is_some_and(|name| name.as_bytes() == server::KEEPER.to_bytes())
}

/// Everything but a server.
pub fn of_command() -> Vec<i32> {
    descendants(|pid| !is_keeper(pid))
}

pub fn all() -> Vec<i32> {
    descendants(|_| true)
}

fn descendants(is_wanted: impl Fn(i32) -> bool) -> Vec<i32> {
    let mut found: Vec<i32> = children("self").into_iter().filter(|pid| is_wanted(*pid)).collect();
    let mut done = 0;
    while let Some(pid) = found.get(done) {
        found.extend(children(&pid.to_string()));
        done += 1;
    }
    found
}

/// The kernel lists them by the thread that started them.
fn children(process: &str) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect::<Vec<_>>()).collect()
}
