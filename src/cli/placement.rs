//! The flags that say where trials run, and whether they go on from an earlier run's.

use clap::value_parser;

use super::Context;
use crate::formats::spec::{SlurmSettings, sbatch_option};
use crate::session::Placement;

const HEADING: &str = "Long runs and clusters";

#[derive(clap::Args)]
pub struct PlacementFlags {
    /// Go on from the finished trials of the same command, which was killed or interrupted
    #[arg(long, help_heading = HEADING)]
    resume: bool,
    /// Where the trials run [default: local]
    #[arg(long, value_name = "WHERE", value_parser = ["local", "slurm"], help_heading = HEADING)]
    on: Option<String>,
    /// Slurm's partition
    #[arg(long, value_name = "NAME", requires = "on", help_heading = HEADING)]
    partition: Option<String>,
    /// The account that Slurm charges
    #[arg(long, value_name = "NAME", requires = "on", help_heading = HEADING)]
    account: Option<String>,
    /// The limit for each task, such as 2h or 02:00:00
    #[arg(long, value_name = "TIME", requires = "on", help_heading = HEADING)]
    time: Option<String>,
    /// Any other option for sbatch, as in --sbatch=--mem=4G
    #[arg(long, value_name = "OPTION", requires = "on", help_heading = HEADING)]
    #[arg(allow_hyphen_values = true, value_parser = sbatch_option)]
    sbatch: Vec<String>,
    /// How often a task that failed is tried again [default: 3]
    #[arg(long, value_name = "N", requires = "on", help_heading = HEADING)]
    retries: Option<u16>,
    /// Keep no more than this many tasks in the queue at once
    #[arg(long, value_name = "N", requires = "on", help_heading = HEADING)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    parallel: Option<u32>,
    /// Divide the trials among this many tasks [default: one for every two minutes, from 4 to 1000]
    #[arg(long, value_name = "N", requires = "on", help_heading = HEADING)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    jobs: Option<u32>,
}

impl PlacementFlags {
    pub fn placement(&self, context: &Context) -> Placement {
        let named = [("partition", &self.partition), ("account", &self.account), ("time", &self.time)];
        let named =
            named.into_iter().filter_map(|(name, value)| sbatch_option(&format!("{name}={}", value.as_ref()?)).ok());
        let options = named.chain(self.sbatch.clone()).collect();
        Placement {
            on_slurm: self.on.as_deref() == Some("slurm"),
            resume: self.resume,
            slurm: SlurmSettings {
                options,
                retries: self.retries.map(u32::from),
                parallel: self.parallel,
                jobs: self.jobs,
            },
            arguments: std::env::args_os().skip(1).collect(),
            task: context.task.clone(),
        }
    }
}
