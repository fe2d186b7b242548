//! What to record: the options, and the plan that they and evarc.toml make together.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use crate::error::{Error, Result};
use crate::formats::spec::{self, SlurmSettings, Spec};
use crate::formula;
use crate::judge::outputs;
use crate::model::thin::LargeData;
use crate::model::{Evaluation, Rules, TableLayout, path};
use crate::privacy::Secrets;
use crate::session::Placement;

/// What to record.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RecordOptions {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// By default, the evaluation's name, else the program's.
    pub name: Option<String>,
    /// Takes the place of the program's name.
    pub(crate) default_name: Option<String>,
    /// Regular expressions for fields of the output that are not judged.
    pub ignore: Vec<String>,
    /// Globs for output files that are not judged.
    pub ignore_files: Vec<String>,
    /// Globs for variables and files to treat as secrets.
    pub withhold: Vec<String>,
    /// Globs for variables and files to keep although they look like secrets.
    pub reveal: Vec<String>,
    /// Globs for data files to hold by digest only.
    pub digest_only: Vec<String>,
    /// Inputs above this many bytes are held by digest only. By default, 4 GB.
    pub digest_above: Option<u64>,
    /// Keep the HTTP and HTTPS exchanges with servers outside the run. This opens its TLS.
    pub http: bool,
    /// The hosts whose TLS is not opened.
    pub http_except: Vec<String>,
    /// The members of a request's body, and the fields of its query, by which it is not matched.
    pub ignore_fields: Vec<String>,
    /// The container image to run in: an archive, a folder, or `docker://HOST/NAME:TAG`.
    pub image: Option<String>,
    /// Further folders that the image gets beside the project, each at its own path.
    pub mounts: Vec<PathBuf>,
    /// How many untraced, timed trials follow the run; for an evaluation, how many rounds.
    pub trials: Option<u32>,
    /// Numbers to read from the output, each as `NAME=REGEX`.
    pub metrics: Vec<String>,
    /// The file of results that the command writes, or `-` for its standard output. It holds the measurements.
    pub(crate) read: Option<String>,
    pub(crate) layout: TableLayout,
    /// For each trial.
    pub timeout: Option<Duration>,
    /// Run the trials on the real file system, and not in a sandbox.
    pub in_place: bool,
    /// The evaluation to run where there is no command. By default, `evarc.toml`.
    pub spec: Option<PathBuf>,
    pub(crate) placement: Placement,
}

impl RecordOptions {
    /// Those that `--resume` has to be given again, and that are not checked under a name of their own.
    pub(super) fn flags_that_bind(&self) -> String {
        let judging = json!([self.ignore, self.ignore_files, self.metrics, self.read, self.layout, self.timeout]);
        let of_http = self.http.then(|| json!([self.http_except, self.ignore_fields]).to_string());
        let others = json!([judging, self.withhold, self.reveal, self.digest_only, self.digest_above]);
        others.to_string() + &of_http.unwrap_or_default()
    }

    /// The run never reads the evaluation's file, yet its values go into the bundle.
    pub(in crate::engine) fn screen_spec(&self, secrets: &Secrets, project: &[u8]) {
        let file = self.spec.as_deref().unwrap_or(spec::FILE_NAME.as_ref());
        secrets.screen_file(&path::join(project, spec::FILE_NAME), || File::open(file).ok());
        // A failure to read it has been reported by `plan`.
        let _ = File::open(file).map(|content| secrets.search_file(&path::join(project, spec::FILE_NAME), content));
    }
}

/// All that the options and the file ask for, checked.
pub fn plan(options: &RecordOptions) -> Result<Spec> {
    check_reading(options)?;
    let mut spec = match (&options.command[..], &options.spec) {
        ([], file) if file.is_some() || options.image.is_none() || Path::new(spec::FILE_NAME).exists() => {
            read_spec(file.as_deref())?
        }
        (_, Some(_)) => {
            return Err(
                Error::new("--spec and a command exclude each other").with_hint("put the command under [subjects]")
            );
        }
        (_, None) => {
            let evaluation = Evaluation::of_command(1, Vec::new(), 0);
            Spec {
                name: None,
                evaluation,
                rules: Rules::default(),
                withhold: Vec::new(),
                reveal: Vec::new(),
                slurm: SlurmSettings::default(),
                large: LargeData::default(),
                http: false,
                image: None,
            }
        }
    };
    let Evaluation { requirements, quantities, .. } = &mut spec.evaluation;
    requirements.trials = options.trials.or(requirements.trials);
    requirements.timeout = options.timeout.map(|timeout| timeout.as_secs_f64()).or(requirements.timeout);
    for metric in &options.metrics {
        quantities.push(spec::parse_metric(metric)?);
    }
    spec.name = options.name.clone().or(spec.name).or(options.default_name.clone());
    spec.rules.ignore_text.extend(options.ignore.clone());
    spec.rules.ignore_files.extend(options.ignore_files.clone());
    spec.rules.ignore_fields.extend(options.ignore_fields.clone());
    spec.http |= options.http;
    spec.image = options.image.clone().or(spec.image);
    if spec.image.is_none() && !options.mounts.is_empty() {
        return Err(Error::new("--mount needs --image").with_hint("without an image, a run sees all your folders"));
    }
    spec.withhold.extend(options.withhold.clone());
    spec.reveal.extend(options.reveal.clone());
    spec.large.patterns.extend(options.digest_only.clone());
    spec.large.above = options.digest_above.or(spec.large.above);
    outputs::check_rules(&spec.rules)?;
    formula::validate(&spec.evaluation, &[])?;
    Ok(spec)
}

fn check_reading(RecordOptions { read, layout, command, placement, .. }: &RecordOptions) -> Result<()> {
    let (cause, hint) = match read {
        None if *layout == TableLayout::default() => return Ok(()),
        None => ("the flags for tables need --read", "name the table that the command writes"),
        Some(file) if file.is_empty() => ("--read names no file", "name the file of results, or `-` for stdout"),
        Some(_) if command.is_empty() => (
            "--read needs a command, and does not go with an evaluation's file",
            "write the harness after `--`; in evarc.toml, a quantity names its own `file`",
        ),
        Some(_) if placement.on_slurm => ("--read does not go with --on slurm", "run `evarc record` inside a job"),
        Some(_) => return Ok(()),
    };
    Err(Error::new(cause).with_hint(hint))
}

fn read_spec(chosen: Option<&Path>) -> Result<Spec> {
    let file = chosen.unwrap_or(spec::FILE_NAME.as_ref());
    if chosen.is_none() && !file.exists() {
        return Err(Error::new(format!("there is no command to record, and no {} here", spec::FILE_NAME)).with_hint(
            "write a command after `--`, as in `evarc record -- python train.py`, or start with `evarc init`",
        ));
    }
    spec::read_spec(&file.display().to_string(), &spec::read_file(file)?)
}
