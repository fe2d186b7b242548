//! The tightest limits of this process's control groups and their ancestors, in versions 1 and 2.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::linux::host::inquire;
use crate::linux::host::mount_table::{self, Mount};
use crate::model::path::{self, as_path};

pub struct Limits {
    /// Rounded up.
    pub cpus: Option<u64>,
    pub memory: Option<u64>,
}

pub fn limits(root: &Path) -> Limits {
    let membership = inquire::text(root.join("proc/self/cgroup")).unwrap_or_default();
    let table = inquire::read(&root.join("proc/self/mountinfo")).ok().flatten().unwrap_or_default();
    let mounts: Vec<_> = mount_table::parse(&table).collect();
    let groups = |controller| {
        let visible = mounts.iter().filter_map(|mount| groups_in(root, mount, &membership, controller));
        visible.flatten().collect::<Vec<_>>()
    };
    Limits {
        cpus: groups("cpu").iter().filter_map(|group| cpus(group)).min(),
        memory: groups("memory").iter().filter_map(|group| memory(group)).min(),
    }
}

/// The folders of our group and its ancestors in one mount.
fn groups_in(root: &Path, mount: &Mount, membership: &str, controller: &str) -> Option<Vec<PathBuf>> {
    let has = |list: &[u8], name: &str| list.split_str(",").any(|item| item == name.as_bytes());
    let hierarchy = match mount.file_system.as_slice() {
        b"cgroup2" => "",
        b"cgroup" if has(&mount.options, controller) => controller,
        _ => return None,
    };
    let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, group) = lines.find(|(controllers, _)| has(controllers.as_bytes(), hierarchy))?;
    // A container often sees only its own part of the hierarchy.
    let visible = Path::new(group).strip_prefix(as_path(&mount.part)).ok()?;
    let top = root.join(as_path(path::relative(&mount.place)));
    Some(visible.ancestors().map(|group| top.join(group)).collect())
}

/// `max` and `-1`, which mean no limit, do not parse.
fn cpus(group: &Path) -> Option<u64> {
    let value = |name| inquire::text(group.join(name));
    let version_1 = || Some(format!("{} {}", value("cpu.cfs_quota_us")?, value("cpu.cfs_period_us")?));
    let pair = value("cpu.max").or_else(version_1)?;
    let (quota, period) = pair.split_once(' ')?;
    let period = period.parse().ok().filter(|&period| period > 0)?;
    Some(quota.parse::<u64>().ok()?.div_ceil(period).max(1))
}

fn memory(group: &Path) -> Option<u64> {
    ["memory.max", "memory.limit_in_bytes"].iter().find_map(|name| inquire::text(group.join(name)))?.parse().ok()
}
