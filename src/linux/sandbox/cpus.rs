//! Shows a changed number of CPUs to programs that count the machine's, as `sysconf` and `os.cpu_count()` do.

use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::Result;
use crate::linux::process::Bind;
use crate::linux::process::helper::first_cpus;
use crate::model::path;

const FOLDER: &str = "/sys/devices/system/cpu";
const ONLINE: &str = "/sys/devices/system/cpu/online";
/// Programs size arrays by these, and index them by the number of a CPU.
const BOUNDS: [&str; 2] = ["/sys/devices/system/cpu/possible", "/sys/devices/system/cpu/present"];
const DESCRIPTIONS: &str = "/proc/cpuinfo";
const STATISTICS: &str = "/proc/stat";

fn has_no_gap(cpus: &[usize]) -> bool {
    cpus.iter().copied().eq(0..cpus.len())
}

/// Adds the files that stand in for the kernel's. They last as long as the result.
pub fn show(count: usize, binds: &mut Vec<Bind>) -> Result<Vec<NamedTempFile>> {
    let cpus = first_cpus(count)?;
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let list = Vec::from_iter(cpus.chunk_by(|a, b| a + 1 == *b).map(range)).join(",") + "\n";
    let is_kept = |block: &&str| {
        let number = block.lines().next().and_then(|line| line.strip_prefix("processor")?.split_once(':'));
        number.and_then(|(_, number)| number.trim().parse().ok()).is_none_or(|cpu| cpus.contains(&cpu))
    };
    let all = std::fs::read_to_string(DESCRIPTIONS).unwrap_or_default();
    let descriptions: String = all.split_inclusive("\n\n").filter(is_kept).collect();
    let lists = BOUNDS.into_iter().filter(|_| has_no_gap(&cpus)).chain([ONLINE]).map(|target| (target, &list));
    let stand_in = |(target, text): (&str, &String)| {
        let mut file = NamedTempFile::new()?;
        file.write_all(text.as_bytes())?;
        binds.push(Bind { source: path::of(file.path()).into(), target: target.into() });
        Ok(file)
    };
    lists
        .chain([(DESCRIPTIONS, &descriptions)])
        .filter(|(target, _)| Path::new(target).exists())
        .map(stand_in)
        .collect()
}

/// Whether a run that is shown `count` CPUs can learn the machine's own number from this file or folder.
pub fn tells_real_count(file: &[u8], count: usize) -> bool {
    let is_bound = BOUNDS.iter().any(|bound| file == bound.as_bytes());
    [FOLDER, STATISTICS].iter().any(|it| file == it.as_bytes())
        || is_bound && !first_cpus(count).is_ok_and(|it| has_no_gap(&it))
}
