//! Stands between a run and the HTTP servers outside it: it records what passes, or serves what was recorded.
//!
//! Each connection gets a listener of its own, which takes that one connection. So the gateway knows where the run
//! meant to go, and nobody else can use it.

mod authority;
mod conversation;
mod names;
mod redirect;
mod relay;
mod roots;
mod serve;
mod shelf;
mod trust;
mod upstream;
mod wire;

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use authority::Authority;
use bstr::BString;
use conversation::{Conversation, Other};
use names::Names;
pub use redirect::Redirect;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
pub use shelf::Shelf;
use tempfile::TempDir;
use upstream::Upstream;

use crate::error::{Error, Result};
use crate::linux::host::addresses::{NAME_SERVICE, is_loopback};
use crate::linux::process::{Bind, Errands};
use crate::linux::tracer::Tracee;
use crate::model::http::{Asker, Exchange, Miss, Traffic};
use crate::model::{Gap, GapKind, Process, Tree, World, path};
use crate::store::Staging;
use crate::sync::locked;

/// A call that is made again, or that fails, leaves its listener waiting.
const ARRIVAL: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };
/// For the exchanges that are still under way when the run has ended.
const LAST_WORDS: Duration = Duration::from_secs(2);
const MOST_GAPS: usize = 50;
const HOSTS: &str = "/etc/hosts";

#[derive(Clone)]
pub struct Gateway(Arc<Hub>);

/// What all connections of one run share.
struct Hub {
    source: Source,
    authority: Authority,
    staging: Staging,
    folder: TempDir,
    /// Where the run finds that folder.
    trust: BString,
    state: Mutex<State>,
    /// Signals the end of each conversation.
    quieter: Condvar,
}

enum Source {
    Live(Arc<Upstream>),
    Recorded { shelf: Arc<Shelf>, names: Names, has_network: bool },
}

#[derive(Default)]
struct State {
    conversations: usize,
    dialled_ports: BTreeSet<u16>,
    /// `None` for one that could not be kept.
    exchanges: Vec<Option<Exchange>>,
    passed: Passed,
    /// What kept an exchange from being stored.
    failure: Option<Error>,
}

/// What the gateway has learnt of a run.
#[derive(Default)]
pub struct Passed {
    /// Of live servers.
    pub traffic: Traffic,
    pub gaps: BTreeSet<Gap>,
    /// The threads that have reached one.
    pub exposed: BTreeSet<i32>,
    /// The first request that had no recorded reply.
    pub miss: Option<Miss>,
    /// The run asked a name server, which a replay does not have.
    pub has_looked_up: bool,
}

/// Where a run finds its certificates.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// In a sandbox, to which `add_binds` brings them.
    SeenAt(&'a BString),
    /// In a new folder of this machine, below this one or that for temporary files.
    Below(Option<&'a std::path::Path>),
}

impl Gateway {
    /// To the real servers, but for the hosts that are `spared`.
    pub fn live(process: &Process, asker: Asker, spared: &[String], trust: Trust, staging: &Staging) -> Result<Self> {
        let roots = roots::of_user(process);
        Self::new(Source::Live(Upstream::new(&roots, asker, spared)?.into()), roots, trust, staging)
    }

    /// With a network, connections to servers that the recording does not have go their own way.
    pub fn recorded(shelf: Shelf, process: &Process, has_network: bool, staging: &Staging) -> Result<Self> {
        let (names, trust) = (Names::of(shelf.traffic(), process), shelf.traffic().trust.clone());
        let roots = if has_network { roots::of_user(process) } else { Vec::new() };
        Self::new(Source::Recorded { shelf: shelf.into(), names, has_network }, roots, Trust::SeenAt(&trust), staging)
    }

    fn new(source: Source, mut roots: roots::Roots, trust: Trust, staging: &Staging) -> Result<Self> {
        let (authority, folder) =
            (Authority::new()?, trust::new_folder(if let Trust::Below(above) = trust { above } else { None })?);
        let trust = if let Trust::SeenAt(place) = trust { place.clone() } else { path::of(folder.path()).into() };
        roots.push(authority.certificate().clone());
        trust::write(folder.path(), &trust, &roots)?;
        let (state, quieter) = Default::default();
        Ok(Self(Arc::new(Hub { source, authority, staging: staging.clone(), folder, trust, state, quieter })))
    }

    /// These variables are no part of the run's world.
    pub fn introduce_to(&self, process: &mut Process) {
        trust::point_to(&self.0.trust, process);
    }

    /// Nor are its files among what the run has read.
    pub fn leave_out_of(&self, inputs: &mut Tree) {
        let (trust, has_hosts) = (&self.0.trust, matches!(self.0.source, Source::Recorded { .. }));
        inputs.retain(|file, _| !(path::is_within(file, trust) || has_hosts && file == HOSTS));
        let listing = path::parent(trust).and_then(|dir| inputs.get_mut(dir)?.order.as_mut());
        listing.into_iter().for_each(|names| names.retain(|listed| listed.0 != path::name(trust)));
    }

    /// Gives a sandbox the gateway's files, and the names of the recorded servers.
    pub fn add_binds(&self, binds: &mut Vec<Bind>, world: &World) -> Result<()> {
        let (folder, staging) = (self.0.folder.path(), &self.0.staging);
        binds.push(Bind { source: path::of(folder).into(), target: self.0.trust.clone() });
        let Source::Recorded { names, .. } = &self.0.source else { return Ok(()) };
        let recorded = world.resolve(HOSTS.as_bytes()).and_then(|file| world.files.get(&file)?.held_content());
        let before = match binds.iter().any(|bind| path::is_within(HOSTS.as_bytes(), &bind.target)) {
            true => std::fs::read(HOSTS).unwrap_or_default(),
            false => recorded.map(|content| staging.read(content)).transpose()?.unwrap_or_default(),
        };
        let file = folder.join("hosts");
        std::fs::write(&file, names.in_front_of(&before))?;
        binds.retain(|bind| bind.target != HOSTS);
        binds.push(Bind { source: path::of(&file).into(), target: HOSTS.into() });
        Ok(())
    }

    /// Whether the recording has reached a server there.
    fn knows(&self, peer: SocketAddr) -> bool {
        match &self.0.source {
            Source::Live(_) => false,
            Source::Recorded { shelf, .. } if is_loopback(peer.ip()) => {
                shelf.traffic().local_ports.contains(&peer.port())
            }
            Source::Recorded { names, .. } => names.has(peer.ip()),
        }
    }

    fn note_lookup(&self) {
        locked(&self.0.state).passed.has_looked_up = true;
    }

    /// The port on the run's loopback at which this connection is awaited. `None` if it is to go its own way.
    fn admit(&self, tracee: Tracee, peer: SocketAddr, errands: &Errands) -> Option<u16> {
        let other = match &self.0.source {
            Source::Live(upstream) => {
                locked(&self.0.state).dialled_ports.insert(peer.port());
                let Ok(socket) = upstream.dial(peer) else {
                    self.0.note_unreachable(peer);
                    return None;
                };
                let passed = &mut locked(&self.0.state).passed;
                passed.exposed.insert(tracee.0);
                passed.traffic.local_ports.extend(is_loopback(peer.ip()).then_some(peer.port()));
                Other::Live(upstream.clone(), socket)
            }
            Source::Recorded { shelf, has_network, .. } => {
                let has_failed = shelf.traffic().unreachable.contains(&peer.to_string());
                // A stranger's request is taken in too, so that it can be named as a miss.
                let is_known = self.knows(peer);
                if !is_known && (*has_network || has_failed || is_loopback(peer.ip())) {
                    return None;
                }
                Other::Recorded { shelf: shelf.clone(), is_known }
            }
        };
        let (listener, hub) = (errands.listener()?, self.0.clone());
        let port = listener.local_addr().ok()?.port();
        std::thread::Builder::new().spawn(move || hub.converse(listener, peer, other)).ok().map(|_| port)
    }

    /// Whether a replay can do without this peer, which the run has named and which was not led here.
    pub fn stands_for(&self, peer: SocketAddr, is_tcp: bool) -> bool {
        /// The C libraries and Go ask the kernel for a route by connecting a socket of UDP, on which they send nothing.
        const ROUTE_PROBES: [u16; 2] = [9, u16::MAX];
        let state = locked(&self.0.state);
        let is_probe = !is_tcp && (ROUTE_PROBES.contains(&peer.port()) || state.dialled_ports.contains(&peer.port()));
        is_probe || peer.port() == NAME_SERVICE || state.passed.traffic.unreachable.contains(&peer.to_string())
    }

    pub fn has_missed(&self) -> bool {
        locked(&self.0.state).passed.miss.is_some()
    }

    /// After the run. What its survivors ask from now on still passes, and is not kept.
    pub fn finish(&self) -> Result<Passed> {
        let is_busy = |state: &mut State| state.conversations > 0 && matches!(self.0.source, Source::Live(_));
        drop(self.0.quieter.wait_timeout_while(locked(&self.0.state), LAST_WORDS, is_busy));
        let state = &mut *locked(&self.0.state);
        if let Some(error) = state.failure.take() {
            return Err(error.during("cannot keep an HTTP exchange"));
        }
        let mut passed = std::mem::take(&mut state.passed);
        passed.traffic.trust = self.0.trust.clone();
        passed.traffic.exchanges = Arc::new(state.exchanges.iter_mut().filter_map(Option::take).collect());
        Ok(passed)
    }
}

impl Hub {
    fn converse(&self, listener: TcpListener, peer: SocketAddr, other: Other) {
        let arrived = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&ARRIVAL)));
        let Some(Ok((client, _))) = (arrived == Ok(1)).then(|| listener.accept()) else { return };
        drop(listener);
        locked(&self.state).conversations += 1;
        // Whatever has ended it, the client sees its connection close, as it would have without evarc.
        let _ = Conversation::hold(self, client, peer, other);
        locked(&self.state).conversations -= 1;
        self.quieter.notify_all();
    }

    fn note_gap(&self, what: String) {
        let gaps = &mut locked(&self.state).passed.gaps;
        gaps.extend((gaps.len() < MOST_GAPS).then(|| Gap::new(GapKind::Network, what)));
    }

    fn note_unreachable(&self, peer: SocketAddr) {
        let unreachable = &mut locked(&self.state).passed.traffic.unreachable;
        unreachable.extend((!is_loopback(peer.ip()) && unreachable.len() < 10_000).then(|| peer.to_string()));
    }
}
