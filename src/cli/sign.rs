use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::json;

use super::output::BOLD;
use super::{Context, Status, export};
use crate::error::Result;
use crate::formats::pdf;
use crate::publish::pdf::{Earlier, attach};
use crate::publish::sign::{self, Attestation, NAMESPACE};
use crate::publish::target::{self, Kind, check_writable};
use crate::text::{command_line, short_id, word};

/// Sign a bundle with an SSH key
///
/// The signature is over manifest.cbor, in the namespace `evarc`, and leaves the bundle's id as it is.
/// A bundle file or a PDF is signed in place, unless -o names another file.
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// A private key, or the .pub file of a key in your agent
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Write the signed bundle to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write manifest.cbor and manifest.cbor.sig into this folder, for `ssh-keygen -Y verify`
    #[arg(long, value_name = "DIR")]
    detach: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let workspace = context.workspace()?;
    let (staging, found) = (&workspace.staging, workspace.resolve(&args.bundle)?);
    let source = staging.file_named(&args.bundle)?.map(pdf::split_choice);
    let target = args.output.as_deref().or(source.map(|(file, _)| file));
    target.map(check_writable).transpose()?;
    let wants_bundle = target.is_some_and(|file| args.output.is_some() && file.extension() == Some("evarc".as_ref()));
    let paper = source.filter(|(file, _)| pdf::is_at(file) && !wants_bundle);
    match (target, paper) {
        (Some(file), None) => target::check_for(&workspace, file, Kind::Bundle, Some(&found))?,
        (Some(file), Some(_)) => target::check(file, Kind::Paper)?,
        (None, _) => {}
    }

    // ssh-keygen may ask for a passphrase.
    context.progress.clear();
    let signature = sign::sign(staging, found.id, &args.key)?;
    match (target, paper) {
        (Some(file), Some((paper, choice))) => {
            attach(&workspace, &found, || staging.exported(&found), (paper, file), Earlier::Update(choice))?;
        }
        (Some(file), None) => drop(export::write(&workspace, &found, file)?),
        (None, _) => {}
    }
    let detached = args.detach.map(|folder| sign::detach(staging, found.id, &signature, &folder)).transpose()?;
    let detached = detached.map(|paths| paths.map(|path| path.display().to_string()));

    let (file, attests) = (target.map(|file| file.display().to_string()), Attestation::of(&found.bundle));
    let report = json!({
        "id": found.id.to_string(),
        "name": found.bundle.name,
        "namespace": NAMESPACE,
        "key": signature.key,
        "public_key": signature.public_key,
        "signature": signature.armoured,
        "file": file,
        "detached": detached,
        "attests": attests,
    });
    context.out.show(&report, |page| {
        page.row(BOLD, "signed", format!("{} ({}) with {}", found.bundle.name, found.id.short(), signature.key));
        page.row(BOLD, "namespace", NAMESPACE);
        if let Some(attests) = &attests {
            page.row(BOLD, "attestation", attestation(attests));
        }
        page.row(
            BOLD,
            "kept in",
            file.as_deref().unwrap_or("the store; `evarc export` and `evarc attach` take it along"),
        );
        page.row(BOLD, "allow it", format!("NAME {}", signature.public_key));
        if let Some([manifest, signature]) = &detached {
            let [manifest, signature] = [manifest, signature].map(|path| command_line(std::slice::from_ref(path)));
            let check =
                format!("ssh-keygen -Y verify -n {NAMESPACE} -f ALLOWED_SIGNERS -I NAME -s {signature} < {manifest}");
            page.row(BOLD, "check it", check);
        }
    })?;
    Ok(Status::Yes)
}

pub fn attestation(Attestation { parent, verdict, equivalence, subset, chosen }: &Attestation) -> String {
    let result = verdict.zip(*equivalence).map(|(verdict, equivalence)| {
        let chosen = if chosen.is_empty() { String::new() } else { format!(", judged with {}", command_line(chosen)) };
        format!(", with the verdict {} (equivalence: {}){chosen}", word(verdict), word(equivalence))
    });
    let part = subset.map(|[run, all]| format!(" on {run} of its {all} instances")).unwrap_or_default();
    format!("the signer vouches for a replay of {}{part}{}", short_id(parent), result.unwrap_or_default())
}
