use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::amounts::Large;
use super::anonymous::{self, Anonymity};
use super::changes::Whereabouts;
use super::size::Contents;
use super::{Context, Status};
use crate::error::{Error, Result};
use crate::model::thin::LargeData;
#[cfg(target_os = "linux")]
use crate::publish::oci;
use crate::publish::ro_crate::{self, Credit};
use crate::publish::target::{self, Kind};
use crate::publish::{csv, prov};
use crate::session::{Workspace, thin};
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
    /// Take the author's names out, for double-blind review; the result has an id of its own
    #[arg(long, conflicts_with = "author")]
    anonymous: bool,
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
    fn kind(self) -> Kind {
        match self {
            Self::Evarc => Kind::Bundle,
            Self::Csv => Kind::Csv,
            Self::Oci => Kind::Image,
            Self::Prov => Kind::Prov,
            Self::RoCrate => Kind::Crate,
        }
    }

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
    anonymous: Option<Anonymity>,
    #[serde(flatten)]
    contents: Option<Contents>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    target::check(&args.output, args.format.kind())?;
    if args.anonymous && matches!(args.format, Format::Prov | Format::RoCrate) {
        return Err(Error::new(
            "--anonymous is not for --format ro-crate and prov, which name the bundles that came before",
        )
        .with_hint("export the bundle itself, or an image"));
    }
    let credit = Credit { license: args.license.clone(), authors: args.author.clone() };
    if !matches!(args.format, Format::Prov | Format::RoCrate)
        && (credit.license.is_some() || !credit.authors.is_empty())
    {
        return Err(Error::new("--license and --author are for --format ro-crate and prov")
            .with_hint("a bundle itself takes `license` and `authors` from evarc.toml when it is recorded"));
    }
    let workspace = context.workspace()?;
    let original = workspace.resolve(&args.bundle)?;
    let made = args.anonymous.then(|| anonymous::make(&workspace, &original, &args.with.pairs()?, &args.output));
    let (found, anonymous) = made.transpose()?.unzip();
    choose_contents(&args, &workspace, &original)?.iter().for_each(|remark| context.out.remark(remark));
    if let Some(Found { id, bundle }) = &found {
        // What was rewritten cannot come again from a package.
        workspace.staging.leave_out(*id, bundle, &workspace.staging.left_out(original.id) & &bundle.omissible())?;
    }
    let found = found.unwrap_or(original);
    target::check_for(&workspace, &args.output, args.format.kind(), Some(&found))?;
    match args.format {
        Format::Evarc => drop(write(&workspace, &found, &args.output)?),
        Format::Csv => write_atomically(&args.output, |file| csv::write(&found.bundle, file))?,
        #[cfg(target_os = "macos")]
        Format::Oci => return Err(super::macos::needs_linux("--format oci")),
        #[cfg(target_os = "linux")]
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
    let signatures = workspace.staging.signatures(found.id)?;
    let contents = args.format.holds_the_bundle().then(|| Contents::of(&workspace, &found, &signatures)).transpose()?;
    let (id, name) = (found.id.to_string(), &found.bundle.name);
    let report =
        Report { id, name, file: &file, format: args.format, size: bytes, thin: args.thin, anonymous, contents };
    context.out.show(&report, |page| {
        page.line(format!("wrote {} ({}) to {file}: {}", found.bundle.name, found.id.short(), size(bytes)));
        if let Some(anonymous) = &report.anonymous {
            anonymous.write(page);
        }
        if let Some(contents) = &report.contents {
            contents.write(page);
        }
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
