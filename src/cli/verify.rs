use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::json;

use super::output::{BAD, BOLD, DOUBTFUL, GOOD, Page};
use super::sign::attestation;
use super::{Context, Status};
use crate::error::Result;
use crate::model::Digest;
use crate::model::judgement::Note;
use crate::publish::printed_id;
use crate::publish::sign::{self, AllowedSigners, Checked, Standing};
use crate::remote::Link;
use crate::store::Damage;
use crate::text::{count, short_id, size, some_of};

/// Check a bundle, or the whole store, against its digests and signatures
#[derive(clap::Args)]
pub struct Args {
    bundle: Option<OsString>,
    /// Require a signature by a key in this file, which has the format of ssh-keygen(1)
    #[arg(long, value_name = "FILE")]
    allowed_signers: Option<PathBuf>,
    /// Require it to be this principal's key
    #[arg(long, value_name = "NAME", requires = "allowed_signers")]
    signer: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let allowed = args.allowed_signers.map(|file| AllowedSigners::read(&file, args.signer)).transpose()?;
    let workspace = context.workspace()?;
    workspace.watcher.step("verifying");
    let staging = &workspace.staging;
    let found = match &args.bundle {
        None => staging.verify_all()?,
        Some(bundle) => match Link::parse(bundle)? {
            Some(link) => staging.verify_staged(staging.download(&link)?.found.id)?,
            None => staging.verify_named(bundle)?,
        },
    };
    let is_sound = |id: &&Digest| found.damage.iter().all(|damage| !damage.bundles.contains(id));
    let sound: Vec<Digest> = found.bundles.iter().filter(is_sound).copied().collect();
    let file = args.bundle.as_deref().zip(found.signed.as_ref());
    let signatures = sign::check_all(&workspace, &sound, file, allowed.as_ref())?;
    let unvouched = if allowed.is_some() { sign::unvouched(&sound, &signatures) } else { Vec::new() };
    let is_own = |it: &Checked| sound.iter().any(|id| id.to_string() == it.bundle);
    let is_forged = signatures.iter().any(|it| it.status == Standing::Bad && is_own(it));
    let paper = args.bundle.as_ref().zip(sound.first());
    let mismatch = paper.map(|(paper, id)| printed_id::mismatch_in(&workspace, paper.as_ref(), *id)).transpose()?;
    let mismatch = mismatch.flatten().map(Note::from);
    let ok = found.damage.is_empty() && unvouched.is_empty() && !is_forged && mismatch.is_none();
    let ids = |ids: &[Digest]| ids.iter().map(ToString::to_string).collect::<Vec<_>>();
    let damage = |it: &Damage| {
        let object = it.object.map(|object| object.to_string());
        json!({ "object": object, "bundles": ids(&it.bundles), "detail": it.cause.to_string() })
    };
    let mut report = json!({
        "ok": ok,
        "bundles": ids(&found.bundles),
        "objects": found.objects,
        "bytes": found.bytes,
        "damage": found.damage.iter().map(damage).collect::<Vec<_>>(),
        "lacking": found.lacking.iter().flat_map(|(_, lacks)| lacks).collect::<Vec<_>>(),
        "signatures": signatures,
        "unsigned": ids(&unvouched),
    });
    if let Some(note) = &mismatch {
        report["mismatch"] = note.text.clone().into();
    }
    context.out.show(&report, |page| {
        for damage in &found.damage {
            page.row(BAD, "damaged", damage.cause.to_string());
            if !damage.bundles.is_empty() {
                page.row(BOLD, "affects", some_of(&damage.bundles.iter().map(Digest::short).collect::<Vec<_>>(), 10));
            }
        }
        match found.damage.first() {
            Some(damage) => page.rows(BOLD, "hint", damage.cause.hint().map(String::from)),
            None => {
                let (bundles, objects) =
                    (count(found.bundles.len(), "bundle"), count(found.objects as usize, "object"));
                page.row(GOOD, "intact", format!("{bundles}, {objects}, {}", size(found.bytes)));
            }
        }
        for (id, lacks) in &found.lacking {
            for (label, line) in super::size::lacks(lacks) {
                page.row(BOLD, label, format!("{}: {line}", id.short()));
            }
        }
        signatures.iter().for_each(|signature| write_signature(signature, page));
        if let Some(Note { text, hint, .. }) = &mismatch {
            page.row(BAD, "mismatch", text);
            page.rows(BOLD, "hint", hint.clone());
        }
        for id in &unvouched {
            page.row(BAD, "unsigned", format!("{} has no signature by an allowed signer", id.short()));
        }
    })?;
    Ok(if ok { Status::Yes } else { Status::No })
}

fn write_signature(Checked { bundle, status, key, signer, detail, attests }: &Checked, page: &mut Page) {
    let (style, label) = match status {
        Standing::Allowed => (GOOD, "signed"),
        Standing::Unchecked | Standing::Unknown => (DOUBTFUL, "signed"),
        Standing::Untested => (DOUBTFUL, "untested"),
        Standing::Bad => (BAD, "bad signature"),
    };
    let key = key.as_deref().unwrap_or("no key");
    let by = signer.as_ref().map_or(key.into(), |signer| format!("{signer} ({key})"));
    let detail = detail.as_ref().map(|detail| format!("; {detail}")).unwrap_or_default();
    page.row(style, label, format!("{} by {by}{detail}", short_id(bundle)));
    if let Some(attests) = &attests {
        page.row(BOLD, "attestation", attestation(attests));
    }
}
