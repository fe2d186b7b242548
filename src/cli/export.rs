use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::amounts::Large;
use super::changes::Whereabouts;
use super::size::Contents;
use super::{Context, Status};
use crate::engine::{Workspace, thin};
use crate::error::{Error, Result};
use crate::model::thin::LargeData;
use crate::publish::ro_crate::{self, Credit};
use crate::publish::target::check_writable;
use crate::publish::{csv, oci, prov, target};
use crate::store::{Found, write_atomically};
use crate::text::size;

/// Write a bundle to one file
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// The file to write, such as table2.evarc
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Leave out the files of packages and large data: a replay finds them on its machine
    #[arg(long)]
    thin: bool,
    #[command(flatten)]
    large: Large,
    #[command(flatten)]
    with: Whereabouts,
    /// The file's format
    #[arg(long, value_enum, default_value_t = Format::Evarc)]
    format: Format,
    /// The licence of an RO-Crate: an SPDX identifier, an address or text [default: `license` in evarc.toml]
    #[arg(long, alias = "licence", value_name = "LICENCE")]
    license: Option<String>,
    /// An author for an RO-Crate or PROV, with an ORCID if any; may be repeated [default: `authors` in evarc.toml]
    #[arg(long, alias = "authors", value_name = "NAME")]
    author: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Format {
    /// The bundle itself
    Evarc,
    /// Its samples, one in each row
    Csv,
    /// A container image that replays it
    Oci,
    /// W3C PROV-JSON: what it read and made, and the bundles before it
    Prov,
    /// A Process Run Crate, as a zip: the bundle, its report, and the project's inputs and outputs
    RoCrate,
}

impl Format {
    fn holds_the_bundle(self) -> bool {
        matches!(self, Self::Evarc | Self::Oci | Self::RoCrate)
    }
}

#[derive(Serialize)]
struct Report<'a> {
    id: String,
    name: &'a str,
    file: &'a str,
    format: Format,
    size: u64,
    thin: bool,
    #[serde(flatten)]
    contents: Option<Contents>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    check_writable(&args.output)?;
    match args.format {
        Format::Evarc => target::check_for_bundle(&args.output)?,
        _ => target::check_for_document(&args.output)?,
    }
    let credit = Credit { license: args.license.clone(), authors: args.author.clone() };
    if !matches!(args.format, Format::Prov | Format::RoCrate)
        && (credit.license.is_some() || !credit.authors.is_empty())
    {
        return Err(Error::new("--license and --author are for --format ro-crate and prov")
            .with_hint("a bundle itself takes `license` and `authors` from evarc.toml when it is recorded"));
    }
    let workspace = context.workspace()?;
    let found = workspace.resolve(&args.bundle)?;
    choose_contents(&args, &workspace, &found)?.iter().for_each(|remark| context.out.remark(remark));
    match args.format {
        Format::Evarc => drop(write(&workspace, &found, &args.output)?),
        Format::Csv => write_atomically(&args.output, |file| csv::write(&found.bundle, file))?,
        Format::Oci => oci::write(&workspace, &found, &args.output)?.iter().for_each(|it| context.out.remark(it)),
        Format::Prov => prov::write(&workspace, &found, &credit.completed(&found.bundle)?, &args.output)?,
        Format::RoCrate => {
            let credit = credit.completed(&found.bundle)?;
            ro_crate::write(&workspace, &found, &credit, &args.output)?;
            credit.remarks().for_each(|remark| context.out.remark(remark));
        }
    }
    let bytes = std::fs::metadata(&args.output)?.len();
    let file = args.output.to_string_lossy();
    let contents = args.format.holds_the_bundle().then(|| Contents::of(&workspace, &found)).transpose()?;
    let (id, name) = (found.id.to_string(), &found.bundle.name);
    let report = Report { id, name, file: &file, format: args.format, size: bytes, thin: args.thin, contents };
    context.out.show(&report, |page| {
        page.line(format!("wrote {} ({}) to {file}: {}", found.bundle.name, found.id.short(), size(bytes)));
        report.contents.iter().for_each(|contents| contents.write(page));
    })?;
    Ok(Status::Yes)
}

/// Returns remarks for the author.
fn choose_contents(args: &Args, workspace: &Workspace, found: &Found) -> Result<Vec<String>> {
    match (args.thin, args.format.holds_the_bundle()) {
        (true, true) if args.format != Format::Oci => thin::make_thin(workspace, found, &args.large.data()),
        (true, _) => Err(Error::new("this format has no thin form").with_hint("leave out --thin or --format")),
        _ if args.large.data() != LargeData::default() => {
            Err(Error::new("--digest-only and --digest-above say what a thin export leaves out")
                .with_hint("add --thin"))
        }
        (false, true) => thin::make_full(workspace, found, &args.with.pairs()?).map(|()| Vec::new()),
        (false, false) => Ok(Vec::new()),
    }
}

pub fn write(workspace: &Workspace, found: &Found, file: &Path) -> Result<u64> {
    workspace.watcher.step(&format!("writing {}", file.display()));
    workspace.staging.export(found, file)
}
