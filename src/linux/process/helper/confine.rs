//! Takes from a command the rights with which it could reach past its sandbox.

use std::os::fd::{BorrowedFd, OwnedFd};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope,
};
use rustix::fs::{Mode, OFlags};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::error::{Error, Result};
use crate::linux::process::protocol::{Confinement, Launch};

/// The newest whose rights are known here.
const LANDLOCK: ABI = ABI::V9;
/// What a command that was recorded as root keeps of root's rights over files.
const OVER_FILES: CapabilitySet = CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::FOWNER);
/// What it keeps in namespaces. None of them reaches past the sandbox's mounts.
const HARMLESS_IN_NAMESPACES: CapabilitySet = OVER_FILES
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    // For containers of its own: without the first, root may not map itself into a user namespace.
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW);

pub(super) fn in_namespaces() -> Result<()> {
    bound_capabilities(HARMLESS_IN_NAMESPACES)?;
    rustix::thread::set_no_new_privs(true)?;
    Ok(set_dumpable_behavior(DumpableBehavior::Dumpable)?)
}

pub(super) fn on_this_machine(confinement: &Confinement, launch: &Launch) -> Result<()> {
    if launch.filter.is_none() {
        return Err(Error::new("its paths would not be translated"));
    }
    // Only root can, and only root has any to gain.
    let _ = bound_capabilities(kept_by(confinement.uid));
    rustix::thread::set_no_new_privs(true)?;
    if landlock_version().is_some() {
        restrict(confinement, &launch.descriptors).map_err(|error| Error::new(error.to_string()))?;
    }
    Ok(shed_rights(confinement.uid, CapabilitySet::empty())?)
}

fn kept_by(recorded_user: u32) -> CapabilitySet {
    if recorded_user == 0 { OVER_FILES } else { CapabilitySet::empty() }
}

/// Leaves this thread, if it is root's, with the recorded user's rights and those that it `needs`.
pub fn shed_rights(recorded_user: u32, needs: CapabilitySet) -> rustix::io::Result<()> {
    let kept = rustix::thread::capabilities(None)?.permitted & (kept_by(recorded_user) | needs);
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    rustix::thread::set_capabilities(None, sets)
}

fn bound_capabilities(kept: CapabilitySet) -> rustix::io::Result<()> {
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if !kept.contains(capability) {
            match rustix::thread::remove_capability_from_bounding_set(capability) {
                Err(rustix::io::Errno::INVAL) => break,
                result => result?,
            }
        }
    }
    Ok(())
}

pub fn landlock_version() -> Option<u32> {
    const ASK_FOR_VERSION: usize = 1;
    // SAFETY: with this flag the call reads no memory.
    u32::try_from(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) }).ok()
}

/// An older kernel enforces as much of this as it knows.
fn restrict(confinement: &Confinement, descriptors: &[i32]) -> Result<(), RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(LANDLOCK))?.scope(Scope::Signal)?;
    if !confinement.network {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        if confinement.tracer_connects {
            ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        }
    }
    let own = AccessFs::from_all(LANDLOCK) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    let places = [
        (&confinement.own, own),
        (&confinement.readable, AccessFs::from_read(LANDLOCK)),
        (&confinement.devices, device),
    ];
    let open = |place: &[u8]| rustix::fs::open(place, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    let rules = places.into_iter().flat_map(|(places, rights)| places.iter().map(move |place| (open(place), rights)));
    // Through this, `exec` leaves evarc's memory out of the command's peak.
    let counters: (Option<OwnedFd>, BitFlags<AccessFs>) = (open(b"/proc/self/clear_refs"), AccessFs::WriteFile.into());
    let mut ruleset = ruleset.create()?;
    for (place, rights) in rules.chain([counters]).filter_map(|(place, rights)| Some((place?, rights))) {
        ruleset = ruleset.add_rule(PathBeneath::new(place, rights))?;
    }
    // SAFETY: the descriptors have just been put in place, and one that could not be is no terminal.
    let streams = descriptors.iter().map(|fd| unsafe { BorrowedFd::borrow_raw(*fd) });
    for terminal in streams.filter(|stream| rustix::termios::isatty(stream)) {
        ruleset = ruleset.add_rule(PathBeneath::new(terminal, device))?;
    }
    ruleset.restrict_self().map(drop)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::model::path;

    /// No tracer is at work here, so this is what holds if one is cheated.
    #[test]
    fn landlock_alone_keeps_a_thread_to_its_places() {
        let version = landlock_version().expect("this test needs a kernel with Landlock");
        let [own, lent, outside] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let files = [&own, &lent, &outside].map(|folder| folder.path().join("file"));
        files.iter().for_each(|file| fs::write(file, "before").unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let confinement = Confinement {
            own: vec![path::of(own.path()).into()],
            readable: vec![path::of(lent.path()).into()],
            devices: Vec::new(),
            uid: 0,
            network: false,
            tracer_connects: true,
        };
        let confined = std::thread::spawn(move || {
            restrict(&confinement, &[]).unwrap();
            let rights = files.map(|file| (fs::read(&file).is_ok(), fs::write(&file, "after").is_ok()));
            (rights, TcpStream::connect(listener.local_addr().unwrap()).is_ok())
        });
        assert_eq!(confined.join().unwrap(), ([(true, true), (true, false), (false, false)], version < 4));
    }
}
