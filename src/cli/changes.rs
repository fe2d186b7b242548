//! The flags that change a recorded world, for the commands that run one.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::error::{Error, Result};
use crate::model::path;
use crate::session;

#[derive(clap::Args)]
pub struct Changes {
    /// Keep the project, data and settings, and take the software from this machine
    #[arg(long)]
    host: bool,
    /// Likewise, from this container image
    #[arg(long, value_name = "IMAGE", conflicts_with = "host")]
    image: Option<String>,
    /// Let the command use this many CPUs [default: as many as it had]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    cpus: Option<u16>,
    #[command(flatten)]
    supplies: Supplies,
}

#[derive(clap::Args)]
pub struct Supplies {
    /// Set a variable; a bare NAME takes its value from your environment
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<OsString>,
    /// Put a local file or folder in the place of PATH (relative to the project)
    #[arg(long, value_name = "PATH=LOCAL")]
    with: Vec<OsString>,
    /// Let the command use this machine's network
    #[arg(long)]
    network: bool,
}

/// For the commands that only need to be told where a thin bundle's files are.
#[derive(clap::Args)]
pub struct Whereabouts {
    /// Say where a file or folder is that a thin bundle lacks
    #[arg(long, value_name = "PATH=LOCAL")]
    with: Vec<OsString>,
}

impl Whereabouts {
    pub fn pairs(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        self.with.iter().map(|text| replacement(text)).collect()
    }
}

impl Changes {
    pub fn changes(&self) -> Result<session::Changes> {
        Ok(session::Changes {
            host: self.host || self.image.is_some(),
            image: self.image.clone(),
            cpus: self.cpus.map(usize::from),
            ..self.supplies.changes()?
        })
    }
}

impl Supplies {
    pub fn changes(&self) -> Result<session::Changes> {
        Ok(session::Changes {
            env: self.env.iter().map(|text| variable(text)).collect::<Result<_>>()?,
            with: self.with.iter().map(|text| replacement(text)).collect::<Result<_>>()?,
            network: self.network,
            ..session::Changes::default()
        })
    }
}

fn variable(text: &OsStr) -> Result<(OsString, OsString)> {
    let owned = |bytes| OsString::from(path::as_path(bytes));
    let pair = match path::of(text).split_once_str("=") {
        Some((name, value)) => Some((owned(name), owned(value))),
        None => std::env::var_os(text).map(|value| (text.to_owned(), value)),
    };
    match pair {
        Some(pair) if !pair.0.is_empty() => Ok(pair),
        Some(_) => Err(Error::new("--env has no name before its `=`").with_hint("write --env NAME=VALUE")),
        None => Err(Error::new(format!("--env {0} has no value, and {0} is not set here", text.display()))
            .with_hint("write --env NAME=VALUE")),
    }
}

/// Either side may hold `=`, as in `year=2024/a.csv`: the text is split where the rest is a file.
fn replacement(text: &OsStr) -> Result<(PathBuf, PathBuf)> {
    let bytes = path::of(text);
    let splits = bytes.find_iter("=").map(|at| (path::as_path(&bytes[..at]), path::as_path(&bytes[at + 1..])));
    let mut splits = splits
        .filter(|(place, _)| !place.as_os_str().is_empty())
        .map(|(place, local)| (place.to_owned(), expand_home(local)));
    let first = splits.clone().next();
    let usage = || {
        Error::new(format!("--with {} is not of the form PATH=LOCAL", text.display()))
            .with_hint("for example: --with data/train.csv=my.csv")
    };
    splits.find(|(_, local)| local.exists()).or(first).ok_or_else(usage)
}

/// A shell leaves the tilde alone after `a/b=`.
fn expand_home(local: &std::path::Path) -> PathBuf {
    match (local.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) if !local.exists() => home.join(rest),
        _ => local.to_owned(),
    }
}
