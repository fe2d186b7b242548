use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::json;

use super::output::DOUBTFUL;
use super::size::Contents;
use super::{Context, Status, anonymous};
use crate::error::{Error, Result};
use crate::formats::pdf::{Pdf, split_choice};
use crate::model::judgement::Note;
use crate::publish::pdf::{Earlier, attach};
use crate::publish::printed_id;
use crate::publish::target::check_writable;
use crate::store::Found;
use crate::text::{size, some_of};

/// Embed a bundle in a PDF, which then stands for it in every command
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    #[arg(value_name = "PAPER.pdf")]
    paper: PathBuf,
    /// The PDF to write; it may be the paper itself
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep the paper's other bundles; a reader then chooses one with paper.pdf#NAME
    #[arg(long)]
    add: bool,
    /// Take the author's names out of the bundle, for double-blind review; it then has an id of its own
    #[arg(long, conflicts_with = "add")]
    anonymous: bool,
    /// Attach it although the paper prints the id of another bundle
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    check_writable(&args.output)?;
    let workspace = context.workspace()?;
    let (staging, original) = (&workspace.staging, workspace.resolve(&args.bundle)?);
    let left_out = staging.left_out(original.id);
    let (found, anonymous) =
        args.anonymous.then(|| anonymous::make(&workspace, &original, &[], &args.output)).transpose()?.unzip();
    if let Some(Found { id, bundle }) = &found {
        staging.leave_out(*id, bundle, &left_out & &bundle.omissible())?;
    }
    let found = found.unwrap_or(original);
    // What is wrong with the PDF itself is told when it is written.
    if let Some(paper) = Pdf::read(&args.paper).ok().filter(|_| !args.force)
        && let Some(notice) = printed_id::mismatch(&workspace, &paper, found.id, args.add)?
    {
        return Err(Error::new(Note::from(notice).text)
            .with_hint("run `evarc latex` on this bundle and typeset the paper again; --force attaches it as it is"));
    }
    // A file goes in as it is: thin, signed or not, as its author made it.
    let file = staging.file_named(&args.bundle)?.filter(|file| split_choice(file).0.is_file() && !args.anonymous);
    let signatures =
        if file.is_some() { staging.signatures_in_file(found.id)? } else { staging.signatures(found.id)? };
    let content = || file.map_or_else(|| staging.exported(&found), |file| staging.open_bundle_file(file));
    let earlier = if args.add { Earlier::Keep } else { Earlier::Replace };
    let contents = Contents::of(&workspace, &found, &signatures)?;
    let attached = attach(&workspace, &found, content, (&args.paper, &args.output), earlier)?;
    let (name, output) = (&found.bundle.name, args.output.to_string_lossy());
    let mut report = json!({
        "id": found.id.to_string(),
        "name": name,
        "file": output,
        "attachment": attached.name,
        "size": attached.size,
        "replaced": attached.replaced,
        "anonymous": anonymous,
    });
    for (field, value) in json!(contents).as_object().into_iter().flatten() {
        report[field] = value.clone();
    }
    context.out.show(&report, |page| {
        page.line(format!(
            "attached {name} ({}) to {output} as {}: {}",
            found.id.short(),
            attached.name,
            size(attached.size)
        ));
        if !attached.replaced.is_empty() {
            page.line(format!("it replaces {}", some_of(&attached.replaced, 6)));
        }
        if let Some(anonymous) = &anonymous {
            anonymous.write(page);
        }
        for (label, line) in contents.in_short(attached.size) {
            page.styled(DOUBTFUL, format!("{label}: {line}"));
        }
    })?;
    Ok(Status::Yes)
}
