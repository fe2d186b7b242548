//! The one place where a command is started: its filter, its process, and its tracer.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::arch::Convention;
use super::emulator::Emulation;
use super::gateway::{Gateway, Passed, Redirect};
use super::observe::Peers;
use super::observe::streams::StandIns;
use super::observe::{Dealer, Dealt, Drawn, FastClocks, FirstPeer, Observer, Peer};
use super::process::protocol::Containment;
use super::process::{Ends, Instruction, Launch, Spawned, Supervisor, can_fix_addresses};
use super::sandbox::{Layout, Translated, Translator};
use super::tracer::filter;
use super::tracer::ring;
use super::tracer::{Handler, Tracer, filter_of_waits};
use crate::error::{Error, Result};
use crate::model::Process;

/// How long a command's children may take to follow it, as `tee` in `>(...)` or Python's helpers do.
pub const GRACE: Duration = Duration::from_millis(250);

/// What to start, and how.
#[derive(Default)]
pub struct Command {
    pub process: Process,
    pub ends: Ends,
    pub cpus: Option<usize>,
    /// Switches address randomisation off.
    pub fixed_addresses: bool,
    /// Makes its clocks go fast. The flag is set if it reads them too often for that.
    pub fast_clocks: Option<Arc<AtomicBool>>,
    /// With it, nothing of the command is left after `Supervisor::finish`.
    pub containment: Option<Containment>,
    pub observer: Option<Observer>,
    pub dealer: Option<Dealer>,
    pub emulation: Option<Emulation>,
    pub gateway: Option<Gateway>,
    /// Of a command that is observed.
    pub on_first_peer: Option<FirstPeer>,
    /// Of a sandbox whose paths have to be translated.
    pub layout: Option<Arc<Layout>>,
}

pub struct Running {
    pub spawned: Spawned,
    /// A command that nothing observes or translates has none.
    pub tracer: Option<Tracer>,
    gateway: Option<Gateway>,
    has_addresses: bool,
}

impl Command {
    pub fn launch(self, supervisor: &Supervisor) -> Result<Running> {
        let Self { mut process, ends, cpus, fixed_addresses, fast_clocks, containment, observer, mut dealer, .. } =
            self;
        let Self { emulation, gateway, on_first_peer, layout, .. } = self;
        let redirect = gateway.clone().map(|gateway| {
            gateway.introduce_to(&mut process);
            let connects = layout.as_ref().is_some_and(|layout| layout.tracer_connects && !layout.network);
            supervisor.errands().map(|errands| Redirect::new(gateway, errands, connects, process.uses_own_address))
        });
        if let Some(dealer) = dealer.as_mut().filter(|_| emulation.is_some()) {
            dealer.expect_emulators();
        }
        let fixed_addresses = fixed_addresses || dealer.is_some() && can_fix_addresses();
        // The translator and the emulator load programs themselves, at other addresses than the kernel would.
        let has_addresses = fixed_addresses && layout.is_none() && emulation.is_none();
        let (patcher, ring, answers) = match (&observer, &layout) {
            (Some(observer), None) if observer.sees_this_machine() => {
                let (patcher, ring) = ring::for_logging().unzip();
                (patcher, ring, None)
            }
            (None, Some(_)) => {
                let (patcher, answers) = ring::for_answering().unzip();
                (patcher, None, answers)
            }
            _ => (None, None, None),
        };
        let (peers, stand_ins) =
            (observer.as_ref().and_then(Observer::peers), observer.as_ref().map(Observer::stand_ins));
        let peers = peers.map(|mut peers| {
            peers.on_first = on_first_peer;
            peers
        });
        // The observers have to see a path before it is translated.
        let handlers = [
            patcher,
            boxed(fast_clocks.map(FastClocks::new)),
            boxed(dealer),
            boxed(emulation),
            boxed(redirect.transpose()?),
            boxed(peers),
            boxed(observer),
            boxed(stand_ins),
            boxed(layout.map(|layout| Translator::new(layout, answers))),
        ];
        let handlers: Vec<_> = handlers.into_iter().flatten().collect();
        let filter =
            (!handlers.is_empty()).then(|| handlers.iter().fold(filter_of_waits(), |others, one| one.filter(others)));
        let is_traced = filter.is_some();
        tracing::debug!(is_traced, cpus, arguments = process.args.len(), "launching a command");
        let (pretence, descriptors) = (process.fakes_root.then(pretence_of_root), ends.numbers);
        let launch = Launch { process, descriptors, terminal: ends.terminal, cpus, fixed_addresses, filter, pretence };
        let spawned = supervisor.spawn(launch, containment, ends.descriptors)?;
        let tracer = is_traced.then(|| spawned.attach(|pid| Tracer::attach(pid, handlers, ring))).transpose()?;
        Ok(Running { spawned, tracer, gateway, has_addresses })
    }
}

/// A namespace without root's help has one user, so these calls would fail, and with them `tar x` and the like.
fn pretence_of_root() -> Vec<Instruction> {
    const CALLS: &str = "chown lchown fchown fchownat setuid setgid setreuid setregid setresuid setresgid setgroups";
    let numbers = Vec::from_iter(CALLS.split(' ').filter_map(|name| Convention::NATIVE.number(name)));
    filter::succeeding(&numbers)
}

fn boxed(handler: Option<impl Handler>) -> Option<Box<dyn Handler>> {
    handler.map(|handler| Box::new(handler) as _)
}

impl Running {
    /// Stops observing once the tree has ended or the grace is over, and names what is still running.
    pub fn end_observation(&self) -> Result<(Observer, Vec<String>)> {
        let ended = self.tracer.as_ref().and_then(|tracer| {
            let survivors = tracer.survivors(GRACE);
            let (peers, mut observer) = (tracer.take::<Peers>()?, tracer.take::<Observer>()?);
            // It holds the real outputs open, for whose end a reader may be waiting.
            tracer.take::<StandIns>();
            observer.reach = peers.finish(|peer| match (peer, &self.gateway) {
                (Peer::Internet { address, is_tcp }, Some(gateway)) => gateway.stands_for(*address, *is_tcp),
                (peer, gateway) => matches!(peer, Peer::Resolver(_)) && gateway.is_some(),
            });
            Some((observer, survivors))
        });
        ended.ok_or_else(|| Error::new("the command was not observed"))
    }

    /// After the observation has ended. What survives the command then connects as it would without evarc.
    pub fn end_gateway(&self) -> Result<Passed> {
        self.tracer.as_ref().and_then(|tracer| tracer.with(Redirect::stand_down));
        self.gateway.as_ref().map_or_else(|| Ok(Passed::default()), Gateway::finish)
    }

    pub fn end_recording_of_chance(&self) -> Option<Drawn> {
        self.tracer.as_ref()?.with(Dealer::end_recording)
    }

    pub fn dealt(&self) -> Option<Dealt> {
        self.tracer.as_ref()?.with(|dealer: &mut Dealer| dealer.dealt(self.has_addresses))
    }

    /// Only after `Supervisor::finish`: from here on, no path is translated.
    pub fn end_translation(&self) -> Translated {
        self.tracer.as_ref().and_then(Tracer::take).map(Translator::end).unwrap_or_default()
    }
}
