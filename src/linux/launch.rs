//! The one place where a command is started: its filter, its process, and its tracer.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::observe::{FastClocks, Observer, Peers};
use super::process::protocol::Containment;
use super::process::{Ends, Launch, Spawned, Supervisor};
use super::sandbox::{Layout, Translated, Translator};
use super::tracer::{Handler, Tracer};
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
    /// Of a sandbox whose paths have to be translated.
    pub layout: Option<Arc<Layout>>,
}

pub struct Running {
    pub spawned: Spawned,
    /// A command that nothing observes or translates has none.
    pub tracer: Option<Tracer>,
}

impl Command {
    pub fn launch(self, supervisor: &Supervisor) -> Result<Running> {
        let Self { process, ends, cpus, fixed_addresses, fast_clocks, containment, observer, layout } = self;
        // The observers have to see a path before it is translated.
        let peers = observer.as_ref().and_then(Observer::peers).map(|peers| Box::new(peers) as Box<dyn Handler>);
        let observer = observer.map(|observer| Box::new(observer) as Box<dyn Handler>);
        let translator = layout.map(|layout| Box::new(Translator::new(layout)) as Box<dyn Handler>);
        let mut handlers: Vec<_> = peers.into_iter().chain(observer).chain(translator).collect();
        if let Some(is_overrun) = fast_clocks {
            handlers.push(Box::new(FastClocks::after(handlers.last().map(|handler| handler.filter()), is_overrun)));
        }
        let filter = handlers.last().map(|handler| handler.filter());
        let is_traced = filter.is_some();
        tracing::debug!(is_traced, cpus, arguments = process.args.len(), "launching a command");
        let launch =
            Launch { process, descriptors: ends.numbers, terminal: ends.terminal, cpus, fixed_addresses, filter };
        let spawned = supervisor.spawn(launch, containment, ends.descriptors)?;
        let tracer = is_traced.then(|| spawned.attach(|pid| Tracer::attach(pid, handlers))).transpose()?;
        Ok(Running { spawned, tracer })
    }
}

impl Running {
    /// Stops observing once the tree has ended or the grace is over, and names what is still running.
    pub fn end_observation(&self) -> Result<(Observer, Vec<String>)> {
        let ended = self.tracer.as_ref().and_then(|tracer| {
            let survivors = tracer.survivors(GRACE);
            tracer.take::<Peers>()?.finish();
            Some((tracer.take()?, survivors))
        });
        ended.ok_or_else(|| Error::new("the command was not observed"))
    }

    /// Only after `Supervisor::finish`: from here on, no path is translated.
    pub fn end_translation(&self) -> Translated {
        self.tracer.as_ref().and_then(Tracer::take).map(Translator::end).unwrap_or_default()
    }
}
