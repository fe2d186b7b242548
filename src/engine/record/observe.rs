//! The one traced run of a command, on this machine as it is.

use crate::capture::Observer;
use crate::capture::streams::Streams;
use crate::capture::trace::{self, Tracer};
use crate::engine::evaluate::Survey;
use crate::engine::runner::GRACE;
use crate::engine::workspace::{Workspace, now};
use crate::error::Result;
use crate::model::{Run, World};
use crate::run::pump::Pump;
use crate::run::{Change, Ending, Launch, Supervisor};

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
    survey: &mut Survey,
    lingering: &mut Lingering,
) -> Result<Result<Run, std::io::Error>> {
    let Workspace { staging, watcher, .. } = workspace;
    let (supervisor, secrets) = (Supervisor::start()?, survey.secrets.clone());
    let (streams, hooks, ends) = Streams::interpose(staging, &secrets)?;
    let filter = Some(trace::filter::program(&hooks.calls()));
    let process = survey.world.process.clone();
    let launch =
        Launch { process, descriptors: ends.numbers, terminal: None, cpus: None, fixed_addresses: false, filter };
    let observer = Observer::new(survey.ledger()?, hooks);
    let started = now();
    let mut spawned = supervisor.spawn(launch, ends.descriptors)?;
    let tracer = spawned.attach(|pid| Tracer::attach(pid, observer))?;
    watcher.command_started(supervisor.signaller());
    let Ending { exit, usage, not_executed } = loop {
        match spawned.next_change(None)? {
            Some(Change::Ended(ending)) => break ending,
            Some(Change::Stopped(signal)) => {
                streams.drain();
                watcher.command_stopped(signal);
            }
            Some(Change::Continued) | None => watcher.command_continued(),
        }
    };
    let (observer, survivors) = tracer.conclude(GRACE)?;
    lingering.push(Survivors { tracer, pumps: streams.pumps() });
    streams.drain();
    watcher.command_ended();
    if let Some(errno) = not_executed {
        return Ok(Err(std::io::Error::from_raw_os_error(errno)));
    }

    watcher.step("saving the run");
    let observed = observer.finish(exit, survivors)?;
    let streamed = streams.finish(observed.typed, staging, &secrets)?;
    let World { process, files, .. } = &mut survey.world;
    (process.streams, process.interrupt, *files) = (streamed.streams, observed.interrupt, observed.files.inputs);
    survey.world.mend_hard_links();
    survey.gaps.extend(observed.files.gaps.into_iter().chain(streamed.gaps));
    survey.lost_output = streamed.loss;
    survey.withheld.extend(streamed.withheld);
    let (stdout, stderr, outputs) = (streamed.stdout, streamed.stderr, observed.files.outputs);
    Ok(Ok(Run { cell: None, started, exit, usage, stdout, stderr, outputs }))
}
