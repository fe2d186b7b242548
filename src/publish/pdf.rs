//! A paper that carries its bundle.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::naming::file_name;
use super::target::{self, Kind};
use crate::error::{Context, Result};
use crate::formats::pdf::{Attachment, Pdf};
use crate::session::Workspace;
use crate::store::{Found, write_atomically};

/// What becomes of the bundles that a paper has already.
#[derive(Clone, Copy)]
pub enum Earlier<'a> {
    Replace,
    /// But for one of the same name.
    Keep,
    /// Only the one that this chooses is replaced, and its name stays.
    Update(Option<&'a str>),
}

pub struct Attached {
    /// As viewers list it.
    pub name: String,
    /// The bundle file.
    pub size: u64,
    pub replaced: Vec<String>,
}

/// `content` gives the bundle file, once the paper is known to be able to take it.
pub fn attach(
    workspace: &Workspace,
    found: &Found,
    content: impl FnOnce() -> Result<File>,
    (paper, output): (&Path, &Path),
    earlier: Earlier,
) -> Result<Attached> {
    let is_in_place = paper.canonicalize().is_ok_and(|paper| output.canonicalize().is_ok_and(|output| output == paper));
    if !is_in_place {
        target::check(output, Kind::Paper)?;
    }
    let action = || format!("cannot attach a bundle to {}", paper.display());
    let mut document = Pdf::read(paper).and_then(|it| it.check_writable().map(|()| it)).with_context(action)?;
    let mut name = file_name(&found.bundle.name);
    let replaced: Vec<Attachment> = match earlier {
        Earlier::Replace => document.bundles(),
        Earlier::Keep => document.bundles().into_iter().filter(|bundle| bundle.name == name).collect(),
        Earlier::Update(choice) => vec![document.choose(choice).inspect(|bundle| name = bundle.name.clone())?],
    };
    let check = |holder: &Pdf, lost: &[Attachment]| {
        // An attachment that cannot be read is no copy.
        let files = lost.iter().filter_map(|attachment| workspace.staging.open_attachment(holder, attachment).ok());
        files.into_iter().try_for_each(|old| target::check_bundle(workspace, &old, output, Some(found)))
    };
    if is_in_place {
        check(&document, &replaced)?;
    } else if let Ok(earlier) = Pdf::read(output) {
        check(&earlier, &earlier.bundles())?;
    }
    workspace.watcher.step(&format!("writing {}", output.display()));
    let content = content()?;
    let size = content.metadata()?.len();
    let description =
        format!("The record of this paper's experiment, with the id {}. `evarc replay` runs it again.", found.id);
    document.attach(&name, &description, content, &replaced).with_context(action)?;
    write_atomically(output, |file| {
        let mut file = BufWriter::new(file);
        document.write(&mut file)?;
        Ok(file.flush()?)
    })?;
    Ok(Attached { name, size, replaced: replaced.into_iter().map(|bundle| bundle.name).collect() })
}
