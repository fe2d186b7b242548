//! Resource limits by name, and evarc's own use of memory.

use std::collections::BTreeMap;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::model::Limit;

/// Those that follow the size of the machine (`nproc`, `sigpending`) say nothing about an experiment.
const RESOURCES: [(&str, Resource); 8] = [
    ("as", Resource::As),
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("memlock", Resource::Memlock),
    ("nofile", Resource::Nofile),
    ("stack", Resource::Stack),
];

pub fn current() -> BTreeMap<String, Limit> {
    let read = |(name, resource): (&str, Resource)| {
        let limit = getrlimit(resource);
        (name.to_owned(), Limit { soft: limit.current, hard: limit.maximum })
    };
    RESOURCES.map(read).into()
}

/// Comes as close as this machine's hard limits allow.
pub fn apply(limits: &BTreeMap<String, Limit>) -> rustix::io::Result<()> {
    let lower = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).min();
    for (name, resource) in RESOURCES {
        if let Some(limit) = limits.get(name) {
            let maximum = lower(limit.hard, getrlimit(resource).maximum);
            setrlimit(resource, Rlimit { current: lower(limit.soft, maximum), maximum })?;
        }
    }
    Ok(())
}

/// glibc keeps what one thread has freed from all others, so the tracer's tables would add to the peak of saving.
pub fn release_free_memory() {
    // SAFETY: it only returns pages that are not in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
