//! The tightest limits of this process's control groups and their ancestors, in versions 1 and 2.

use std::path::{Path, PathBuf};

use crate::capture::inquire;

pub struct Limits {
    /// Rounded up.
    pub cpus: Option<u64>,
    pub memory: Option<u64>,
}

pub fn limits(root: &Path) -> Limits {
    let membership = inquire::text(root.join("proc/self/cgroup")).unwrap_or_default();
    let mounts = inquire::text(root.join("proc/self/mountinfo")).unwrap_or_default();
    let groups = |controller| {
        let visible = mounts.lines().filter_map(|mount| groups_in(root, mount, &membership, controller));
        visible.flatten().collect::<Vec<_>>()
    };
    Limits {
        cpus: groups("cpu").iter().filter_map(|group| cpus(group)).min(),
        memory: groups("memory").iter().filter_map(|group| memory(group)).min(),
    }
}

/// The folders of our group and its ancestors in one line of `mountinfo`.
fn groups_in(root: &Path, mount: &str, membership: &str, controller: &str) -> Option<Vec<PathBuf>> {
    let (place, source) = mount.split_once(" - ")?;
    let has = |list: &str, name| list.split(',').any(|item| item == name);
    let hierarchy = match source.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => "",
        ["cgroup", _, options] if has(options, controller) => controller,
        _ => return None,
    };
    let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, group) = lines.find(|(controllers, _)| has(controllers, hierarchy))?;
    let mut fields = place.split(' ').skip(3).map(|field| field.replace("\\040", " ").replace("\\134", "\\"));
    // A container often sees only its own part of the hierarchy.
    let (mounted_part, mount_point) = (fields.next()?, fields.next()?);
    let top = root.join(mount_point.trim_start_matches('/'));
    Some(Path::new(group).strip_prefix(mounted_part).ok()?.ancestors().map(|group| top.join(group)).collect())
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
