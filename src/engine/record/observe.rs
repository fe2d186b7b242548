//! The one traced run of a command, on this machine as it is or on an image.

use super::WorldBuilder;
use crate::error::Result;
use crate::linux::launch::Command;
use crate::linux::observe::streams::Streams;
use crate::linux::observe::{Dealer, Observer};
use crate::linux::process::pump::Pump;
use crate::linux::process::{Change, Ending};
use crate::linux::tracer::Tracer;
use crate::model::http::Asker;
use crate::model::{Run, World};
use crate::session::gateway::tell_of_first_peer;
use crate::session::workspace::{Workspace, now};

pub type Lingering = Vec<Survivors>;

/// What serves the processes that a command may have left behind. It must live as long as they do.
pub struct Survivors {
    tracer: Tracer,
    pumps: Vec<Pump>,
}

impl Survivors {
    pub fn outlast(self) {
        self.tracer.outlast();
        self.pumps.iter().for_each(Pump::drain);
    }
}

/// Runs the world's own command with evarc's streams. The inner error says why it could not be started.
pub fn observe(
    workspace: &Workspace,
    builder: &mut WorldBuilder,
    lingering: &mut Lingering,
) -> Result<Result<Run, std::io::Error>> {
    let Workspace { staging, watcher, .. } = workspace;
    let (supervisor, secrets) = (builder.ground.supervisor()?, builder.secrets.clone());
    let (streams, hooks, ends) = Streams::interpose(staging, &secrets)?;
    let observer = Some(Observer::new(builder.access_log()?, hooks));
    let dealer = (!secrets.withholds_all_chance()).then(Dealer::recording);
    let (process, gateway) = (builder.world.process.clone(), builder.gateway(Asker::default())?);
    let on_first_peer = Some(tell_of_first_peer(watcher.clone(), gateway.is_some(), secrets.clone()));
    let layout = builder.ground.layout();
    let command = Command {
        process,
        ends,
        observer,
        dealer,
        gateway: gateway.clone(),
        on_first_peer,
        layout,
        ..Command::default()
    };
    let started = now();
    let mut running = command.launch(&supervisor)?;
    watcher.command_started(supervisor.signaller());
    let Ending { exit, usage, not_executed } = loop {
        match running.spawned.next_change(None)? {
            Some(Change::Ended(ending)) => break ending,
            Some(Change::Stopped(signal)) => {
                streams.drain();
                watcher.command_stopped(signal);
            }
            Some(Change::Continued) | None => watcher.command_continued(),
        }
    };
    let (observer, survivors) = running.end_observation()?;
    let passed = running.end_gateway()?;
    let drawn = running.end_recording_of_chance();
    lingering.extend(running.tracer.map(|tracer| Survivors { tracer, pumps: streams.pumps() }));
    streams.drain();
    watcher.command_ended();
    if let Some(errno) = not_executed {
        return Ok(Err(std::io::Error::from_raw_os_error(errno)));
    }

    watcher.step("saving the run");
    let mut observed = observer.finish(exit, survivors)?;
    gateway.inspect(|gateway| gateway.leave_out_of(&mut observed.files.inputs));
    observed.reach.exposed.extend(passed.exposed);
    builder.gaps.extend(passed.gaps);
    builder.add_traffic(passed.traffic, Asker::default())?;
    let streamed = streams.finish(observed.typed, staging, &secrets)?;
    let World { process, files, chance, .. } = &mut builder.world;
    *chance = drawn.map(|drawn| drawn.with_contacts(observed.files.users, &observed.reach.exposed)).unwrap_or_default();
    (process.streams, process.interrupt, *files) = (streamed.streams, observed.interrupt, observed.files.inputs);
    process.uses_own_address = observed.reach.uses_own_address;
    builder.world.mend_hard_links();
    builder.gaps.extend(observed.files.gaps.into_iter().chain(streamed.gaps));
    builder.lost_output = streamed.loss;
    builder.withheld.extend(streamed.withheld);
    let (stdout, stderr, outputs) = (streamed.stdout, streamed.stderr, observed.files.outputs);
    Ok(Ok(Run { cell: None, started, exit, usage, stdout, stderr, outputs }))
}
