//! A change without effect clears its component only if it has reached the run.

use bstr::ByteSlice;

use crate::linux::host::settings::{LOCALE_FOLDER, locale_files};
use crate::linux::observe::files::Files;
use crate::linux::sandbox::{Mode, cpus};
use crate::model::{Edit, path};
use crate::search::{Set, Stopped};
use crate::session::explorer::Explorer;

/// Why this edit may have passed the runs of `world` by, if it may.
pub fn doubt(explorer: &mut Explorer, edit: &Edit, world: &Set) -> Result<Option<String>, Stopped> {
    let of_trace: &dyn Fn(Option<&Files>) -> Option<String> = match edit {
        Edit::Cpus(_) if explorer.workspace.is_isolated_by(Mode::Container) => {
            return Ok(Some("a container hides no CPU from a program that counts them".into()));
        }
        Edit::Cpus(count) => &|trace| {
            let file = trace?.kernel_files.iter().find(|file| cpus::tells_real_count(file, *count))?;
            Some(format!("the run also reads {file}, which shows all of this machine's"))
        },
        Edit::Set(name, locale) if name == "LC_ALL" && locale != "C" => &|trace| unloaded(locale, trace),
        _ => return Ok(None),
    };
    for cell in explorer.meter.cells() {
        if let Some(doubt) = of_trace(explorer.traced(world, cell)?.observation.trace.as_ref()) {
            return Ok(Some(doubt));
        }
    }
    Ok(None)
}

/// A run that never looks for a locale has none to load.
fn unloaded(locale: &str, trace: Option<&Files>) -> Option<String> {
    let is_installed = locale_files(locale).iter().any(|place| place.exists());
    let language = format!("{LOCALE_FOLDER}/{}", locale.split('.').next().unwrap_or_default());
    let has_failed = trace.map_or(!is_installed, |trace| {
        let tried = || trace.inputs.iter().filter(|(file, _)| file.starts_with_str(&language));
        let has_looked = tried().next().is_some() || trace.lacking.iter().any(|file| file.starts_with_str(&language));
        has_looked && !tried().any(|(file, entry)| entry.content().is_some() && path::name(file).starts_with(b"LC_"))
    });
    let why = if is_installed { "the run could not load this machine's files for it" } else { "this machine lacks it" };
    has_failed.then(|| why.into())
}
