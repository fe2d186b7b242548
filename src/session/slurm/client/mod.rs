//! The site's Slurm, through `sbatch`, `squeue`, `scancel` and `scontrol`. Not every site has `sacct`.

mod answers;
mod node;
mod script;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

pub use answers::{Limits, Queued, State};
pub use node::{NodeFolder, job_variables};
pub use script::Script;

use crate::error::{Context, Error, Result};

/// The user's own settings for these programs would filter what they show or do.
const FOREIGN_VARIABLES: [&str; 4] = ["SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX"];
/// Inside a job, every other `SLURM` variable describes that job, and must not pass to ours.
const SITE_VARIABLES: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"];

pub struct Slurm<'a> {
    /// For sbatch.
    pub options: &'a [String],
    /// Those to which sbatch has said that it sent a job.
    pub clusters: &'a RefCell<BTreeSet<String>>,
    pub is_interrupted: &'a dyn Fn() -> bool,
}

pub enum Submitted {
    Job(String),
    /// A limit is reached or the controller is busy: fewer tasks, or a later try, may succeed.
    NotNow(String),
    Refused(String),
}

struct Answer {
    is_success: bool,
    stdout: String,
    stderr: String,
}

impl Slurm<'_> {
    /// Where the site does not tell, Slurm's defaults are assumed, and a refusal corrects them.
    pub fn limits(&self) -> Result<Limits> {
        Ok(Limits::parse(&self.ask(self.inquiry("scontrol").args(["show", "config"]), &[], true)?.stdout))
    }

    /// One task is no array, so that a site without arrays can run it.
    pub fn submit(&self, name: &str, tasks: usize, node: Option<&str>, script: &Script) -> Result<Submitted> {
        let mut sbatch = self.command("sbatch");
        sbatch.args(self.options).args(["--parsable", "--no-requeue", "--export=ALL", "--output=/dev/null"]);
        sbatch.args(["--error=/dev/null", &format!("--job-name={name}")]);
        sbatch.args((tasks > 1).then(|| format!("--array=0-{}", tasks - 1)));
        sbatch.args(node.map(|node| format!("--nodelist={node}")));
        let (variable, value) = script.arguments();
        let answer = self.ask(sbatch.env(variable, value), &script.text(), true)?;
        let complaint = answer.complaint();
        Ok(match answers::job(&answer.stdout) {
            Some((id, cluster)) if answer.is_success => {
                self.clusters.borrow_mut().extend(cluster.filter(|name| !name.is_empty()).map(String::from));
                Submitted::Job(id.into())
            }
            _ if (self.is_interrupted)() || answers::may_pass(&complaint) => Submitted::NotNow(complaint),
            _ => Submitted::Refused(complaint),
        })
    }

    /// This user's tasks whose job's name begins so, in one request to the controller.
    pub fn queue(&self, prefix: &str) -> Result<Vec<Queued>> {
        let mut squeue = self.inquiry("squeue");
        squeue.args(["--noheader", "--array", "--all", "--states=all", &user(), "--Format", answers::COLUMNS]);
        let answer = self.ask(&mut squeue, &[], true)?;
        if !answer.is_success {
            return Err(Error::new(format!("squeue failed: {}", answer.complaint())));
        }
        Ok(answer.stdout.lines().filter_map(Queued::parse).filter(|task| task.job_name.starts_with(prefix)).collect())
    }

    /// Ends this user's job of exactly this name.
    pub fn cancel(&self, name: &str) -> Result<()> {
        let answer = self.ask(self.inquiry("scancel").args([user(), format!("--name={name}")]), &[], false)?;
        match answer.is_success {
            true => Ok(()),
            false => Err(Error::new(format!("the job {name} could not be cancelled: {}", answer.complaint()))),
        }
    }

    /// sbatch has more ways to be sent to another cluster than the other programs have.
    fn inquiry(&self, program: &str) -> Command {
        let in_option = |option: &String| {
            ["--clusters=", "--cluster=", "-M"].iter().find_map(|flag| option.strip_prefix(flag)).map(String::from)
        };
        let named = self.options.iter().rev().find_map(in_option).or_else(|| std::env::var("SBATCH_CLUSTERS").ok());
        let mut clusters = self.clusters.borrow().clone();
        clusters
            .extend(named.iter().flat_map(|list| list.split(',')).filter(|name| !name.is_empty()).map(String::from));
        let list = if clusters.contains("all") { "all".into() } else { Vec::from_iter(clusters).join(",") };
        let mut command = self.command(program);
        command.args((!list.is_empty()).then(|| format!("--clusters={list}")));
        command
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let is_in_job = std::env::var_os("SLURM_JOB_ID").is_some();
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if FOREIGN_VARIABLES.iter().any(|start| name.starts_with(start))
                || is_in_job && name.starts_with("SLURM") && !SITE_VARIABLES.contains(&name.as_str())
            {
                command.env_remove(name);
            }
        }
        // Ctrl-C is for evarc to act on.
        command.process_group(0);
        command
    }

    /// sbatch can wait for minutes while the controller is full, so a request may have to be broken off.
    fn ask(&self, command: &mut Command, input: &[u8], may_break_off: bool) -> Result<Answer> {
        let program = command.get_program().to_string_lossy().into_owned();
        let [mut stdin, stdout, stderr] = [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
        stdin.write_all(input).and_then(|()| stdin.rewind())?;
        command.stdin(stdin).stdout(Stdio::from(stdout.try_clone()?)).stderr(Stdio::from(stderr.try_clone()?));
        let mut child = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::new(format!("--on slurm needs Slurm's `{program}`, which is not on the PATH"))
                    .with_hint("run evarc on the cluster's login node, or load the site's Slurm module"));
            }
            spawned => spawned.with_context(|| format!("cannot run {program}"))?,
        };
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if may_break_off && (self.is_interrupted)() => child.kill()?,
                None => {}
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let text = |mut file: std::fs::File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| String::from_utf8_lossy(&bytes).into())
        };
        Ok(Answer { is_success: status.success(), stdout: text(stdout)?, stderr: text(stderr)? })
    }
}

impl Answer {
    fn complaint(&self) -> String {
        let lines = self.stderr.lines().map(|line| line.split_once(": error: ").map_or(line, |(_, rest)| rest).trim());
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")
    }
}

fn user() -> String {
    format!("--user={}", rustix::process::getuid().as_raw())
}
