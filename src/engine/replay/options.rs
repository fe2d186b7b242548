//! What the reviewer asks of a replay.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::session::{Changes, Placement};

/// What to change in the recorded world, and where to put the result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Take the software from this machine.
    pub host: bool,
    /// Take it from this container image.
    pub image: Option<String>,
    /// How many CPUs the command may use. By default, as many as it had.
    pub cpus: Option<usize>,
    /// Variables to set.
    pub env: Vec<(OsString, OsString)>,
    /// Paths of the bundle, each with the local file or folder that takes its place.
    pub with: Vec<(PathBuf, PathBuf)>,
    /// A command line to run in place of the recorded one, unless it is empty.
    pub command: Vec<OsString>,
    /// A new or empty folder for the project as the replay leaves it.
    pub keep: Option<PathBuf>,
    /// Let the command use this machine's network, and have the real servers answer its recorded requests.
    pub network: bool,
    /// Draw anew, and serve none of the recorded randomness.
    pub fresh: bool,
    /// For each run. By default a minute, and fifty times the recorded time.
    pub timeout: Option<Duration>,
    /// How many rounds of trials to run at least. By default, as many as were recorded.
    pub trials: Option<u32>,
    /// For all trials together. By default, the author's.
    pub budget: Option<Duration>,
    /// Do not look for the causes of a divergence.
    pub no_explain: bool,
    /// Run only a random subset of the instances, large enough to estimate the values. Of a single command, only
    /// as much as fits the budget.
    pub quick: bool,
    /// For the draw of that subset. By default, the bundle's.
    pub seed: Option<u64>,
    /// Regular expressions for fields of the output that are not judged, beside the author's.
    pub ignore: Vec<String>,
    /// Globs for output files that are not judged, beside the author's.
    pub ignore_files: Vec<String>,
    /// The fields by which a request is not matched, beside the author's.
    pub ignore_fields: Vec<String>,
    /// Results to read from the output, each as `NAME=REGEX`.
    pub metrics: Vec<String>,
    /// The file of results that the command writes, or `-` for its standard output.
    pub(crate) read: Option<String>,
    pub(crate) placement: Placement,
}

impl ReplayOptions {
    /// The flags with which the reader chooses what is judged.
    pub(crate) fn choices(&self) -> Vec<String> {
        let lists = [
            ("--metric", &self.metrics[..]),
            ("--read", self.read.as_slice()),
            ("--ignore", &self.ignore),
            ("--ignore-file", &self.ignore_files),
            ("--ignore-field", &self.ignore_fields),
        ];
        lists
            .into_iter()
            .flat_map(|(flag, values)| values.iter().flat_map(move |value| [flag.into(), value.clone()]))
            .collect()
    }

    /// The flags that say how much is run, and where.
    pub(crate) fn effort(&self) -> Vec<Vec<String>> {
        let time = |time: Duration| format!("{}s", time.as_secs_f64());
        let valued = [
            ("--timeout", self.timeout.map(time)),
            ("--trials", self.trials.map(|trials| trials.to_string())),
            ("--budget", self.budget.map(time)),
            ("--seed", self.seed.map(|seed| seed.to_string())),
            ("--on", self.placement.on_slurm.then(|| "slurm".into())),
        ];
        let switches = [("--fresh", self.fresh), ("--quick", self.quick), ("--no-explain", self.no_explain)];
        let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| vec![flag.into()]);
        switches.chain(valued.into_iter().filter_map(|(flag, value)| Some(vec![flag.into(), value?]))).collect()
    }

    pub(super) fn names_results(&self) -> bool {
        !self.metrics.is_empty() || self.read.is_some()
    }

    pub(crate) fn takes_other_software(&self) -> bool {
        self.host || self.image.is_some()
    }

    pub(crate) fn changes(&self) -> Changes {
        let Self { cpus, network, timeout, .. } = *self;
        let (env, with, command) = (self.env.clone(), self.with.clone(), self.command.clone());
        Changes {
            host: self.takes_other_software(),
            image: self.image.clone(),
            cpus,
            env,
            with,
            command,
            network,
            asks_servers: network,
            timeout,
        }
    }
}
