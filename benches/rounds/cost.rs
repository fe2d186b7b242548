//! The time and the peak memory of one evarc command.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use super::seconds;
use crate::lab::Lab;

pub struct Cost {
    pub seconds: f64,
    pub megabytes: u64,
}

impl Cost {
    /// While recording, the process that does the work is a child of the one that was started.
    pub fn of(lab: &Lab, args: &[&str]) -> Self {
        let mut kibibytes = 0;
        let seconds = seconds(|| {
            let mut evarc =
                lab.command("evarc").args(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            let read = |file: String| fs::read_to_string(file).unwrap_or_default();
            let peak = |pid: &str| {
                let status = read(format!("/proc/{pid}/status"));
                status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
            };
            while evarc.try_wait().unwrap().is_none() {
                let family = format!("{0} {1}", evarc.id(), read(format!("/proc/{0}/task/{0}/children", evarc.id())));
                kibibytes = family.split_whitespace().filter_map(peak).fold(kibibytes, u64::max);
                std::thread::sleep(Duration::from_millis(10));
            }
            assert!(evarc.wait().unwrap().success(), "evarc {args:?} failed");
        });
        Self { seconds, megabytes: kibibytes * 1024 / 1_000_000 }
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:.2} s, in {} MB", self.seconds, self.megabytes)
    }
}
