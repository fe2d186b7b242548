//! Reasons why a replay that differs may say nothing about the recorded result.

use std::collections::BTreeSet;

use crate::linux::sandbox::{Isolation, Mode, SandboxOptions};
use crate::model::component::Key;
use crate::model::notice::Notice;
use crate::model::{
    Bundle, Entry, Exit, FailureCause, GapKind, Hardware, Node, World, fact, layer, missing_features, path,
    same_machine_kind,
};
use crate::privacy::git;
use crate::session::runner::Observation;

const MOST_MISSING: usize = 10;
/// Nearly every program reads these, and they are the same on machines of one kind.
const USUAL_KERNEL_FILES: [&str; 11] = [
    "environ",
    "clear_refs",
    "maps",
    "auxv",
    "cmdline",
    "filesystems",
    "cpuinfo",
    "overcommit_memory",
    "cpu",
    "mm",
    "crypto",
];

pub struct Setting<'a> {
    pub recorded: &'a Bundle,
    pub recorded_world: &'a World,
    /// As it ran, with the secrets that were supplied.
    pub world: &'a World,
    pub here: &'a Hardware,
    pub host: bool,
    pub sandbox: &'a SandboxOptions,
    pub isolation: Isolation,
    pub world_changed: bool,
}

/// What these runs tried, and could have done in the full sandbox.
pub fn refusals<'a>(runs: impl Iterator<Item = &'a Observation>) -> Vec<Notice> {
    let refusals: BTreeSet<_> = runs.flat_map(|ran| &ran.unsupported).collect();
    refusals.into_iter().map(|text| Notice::Refused(text.clone())).collect()
}

/// Container runtimes mount it, and a bare chroot does not. Even /dev/stdout leads there.
fn absent_proc() -> Option<Notice> {
    (!std::path::Path::new("/proc/self").exists()).then_some(Notice::NoProc)
}

impl Setting<'_> {
    /// These are given whatever the verdict.
    pub fn without_gpu(&self) -> Vec<Notice> {
        self.sandbox.gpus.lacks.iter().cloned().map(Notice::WithoutGpu).collect()
    }

    pub fn emulation(&self, is_suspect: bool) -> Option<Notice> {
        Some(Notice::Emulated { emulator: self.here.get(fact::EMULATOR)?.clone(), is_suspect })
    }

    /// What the recorded run used and this one does not have.
    pub fn lacks(&self) -> Vec<Notice> {
        let mut notes = self.without_gpu();
        for gap in self.recorded.gaps.iter().filter(|gap| !gap.is_of_prepare) {
            let may_matter = match gap.kind {
                GapKind::Network => !self.sandbox.network,
                GapKind::Device => !self.sandbox.gpus.answers_for(gap),
                GapKind::ChangedInput | GapKind::Interrupted => true,
                // These are often harmless, and a change by the reviewer is then the likelier cause.
                GapKind::Daemon | GapKind::IoUring | GapKind::Stream | GapKind::Unreadable | GapKind::Untraced => {
                    !self.world_changed
                }
                GapKind::Metadata => false,
            };
            notes.extend(may_matter.then(|| Notice::Gap(gap.clone())));
        }
        let still_masked = |path, entry: &Entry| {
            entry.masked && self.recorded_world.files.get(path).is_some_and(|recorded| recorded.node == entry.node)
        };
        let files =
            self.world.files.iter().filter(|(path, entry)| entry.node == Node::Withheld || still_masked(*path, entry));
        let files = files.map(|(path, _)| Key::File(path::portable(path, &self.world.project).into()));
        let streams = self.world.process.streams.iter().map(|stream| Key::Stream(stream.fd));
        let streams = streams.filter(|stream| self.recorded.withholds(stream));
        let lines = self.recorded.withheld_components().filter(Key::starts_cells);
        let masked = self.world.http.iter().flat_map(|traffic| traffic.exchanges.iter());
        let masked = masked.filter(|it| it.reply.as_ref().is_some_and(|reply| reply.masked)).map(|it| it.request.key());
        notes.extend(files.chain(streams).chain(lines).chain(masked.take(1)).map(Notice::SecretTakenFrom));
        if !self.world_changed && self.isolation.mode == Mode::Container {
            notes.extend(self.unordered_listing().into_iter().chain(absent_proc()));
        }
        notes
    }

    /// On a machine like the author's, these are the likeliest reasons for a difference that no change accounts for.
    pub fn unrestored<'f>(&self, kernel_files: impl Iterator<Item = &'f bstr::BString>) -> Option<Notice> {
        let telling = kernel_files.filter(|file| !path::has_component(file, &USUAL_KERNEL_FILES));
        let files: Vec<_> = telling.map(|file| path::text(file)).collect();
        (self.is_on_like_machine() && !files.is_empty()).then_some(Notice::ReadKernelFiles(files))
    }

    pub fn is_on_like_machine(&self) -> bool {
        same_machine_kind(&self.recorded_world.hardware, self.here)
    }

    fn unordered_listing(&self) -> Option<Notice> {
        let World { files, project, .. } = self.world;
        let (dir, _) = files.iter().find(|(dir, entry)| {
            entry.order.as_ref().is_some_and(|names| names.len() > 1) && !layer::is_software(dir, project)
        })?;
        Some(Notice::OrderNotRestored(Key::Order(path::portable(dir, project).into())))
    }

    fn missing_instructions(&self) -> Vec<String> {
        missing_features(&self.recorded_world.hardware, self.here)
    }

    /// Why this run did not come to its own end.
    pub fn failure(&self, ran: &Observation) -> Option<Notice> {
        let missing = self.missing_instructions();
        let is_illegal = |exit: Exit| exit.status() == Exit::Signal(libc::SIGILL).status();
        if let Some(miss) = ran.passed.miss.clone() {
            Some(Notice::Missed { miss, lacks_entropy: self.recorded.withholds(&Key::Entropy) })
        } else if ran.failure_cause() == Some(FailureCause::Timeout) {
            Some(Notice::TimedOut { seconds: ran.run.usage.time })
        } else if let Some(failure) = &ran.failure {
            Some(Notice::Failed(failure.clone()))
        } else if is_illegal(ran.run.exit) && !missing.is_empty() {
            Some(Notice::NeedsInstructions(missing))
        } else if ran.passed.has_looked_up
            && !self.sandbox.network
            && self.recorded.runs.iter().all(|it| it.exit != ran.run.exit)
        {
            Some(Notice::LookedUpName)
        } else {
            None
        }
    }

    /// Things that could not be given back to the run, and that most runs never use.
    pub fn suspects(&self) -> Vec<Notice> {
        let (recorded, now) = (&self.recorded_world.process, &self.world.process);
        let label_in = |index: usize| {
            let arg = std::str::from_utf8(recorded.args.get(index)?).ok()?;
            Some(arg.split_once("[withheld:")?.1.split_once(']')?.0)
        };
        let served = self.recorded.traffic().filter(|_| !self.sandbox.network);
        let suspect = |key: Key| {
            let label = match &key {
                Key::Env(name) if served.is_some_and(|traffic| traffic.keys.contains(&name.to_string())) => {
                    return None;
                }
                Key::Env(name) if now.variable(name) == recorded.variable(name) => name.to_string(),
                Key::Arg(index) if now.args == recorded.args => label_in(*index).unwrap_or("LABEL").into(),
                _ => return None,
            };
            Some(Notice::Withheld(key, label))
        };
        let mut suspects: Vec<_> = self.recorded.withheld_components().filter_map(suspect).collect();
        let missing = self.missing_instructions();
        suspects.extend((!missing.is_empty()).then_some(Notice::LacksInstructions(missing)));
        suspects.extend(self.emulation(true));
        suspects
    }

    /// The sandbox has only a placeholder for a file that the recording saw and did not read.
    pub fn read_a_placeholder(&self, missing: &[String]) -> Option<Notice> {
        let World { files, project, .. } = self.world;
        let is_placeholder = |name: &&String| {
            let path = path::absolute(project, name.as_bytes());
            let mut listed = path::parent(&path)
                .and_then(|dir| files.get(dir))
                .into_iter()
                .flat_map(|dir| dir.order.iter().flatten());
            match files.get(&path) {
                Some(entry) => matches!(entry.node, Node::Outline(1..)),
                None => listed.any(|listed| listed.0 == path::name(&path)),
            }
        };
        let name = missing
            .iter()
            .filter(|name| !layer::is_software(&path::absolute(project, name.as_bytes()), project))
            .find(is_placeholder)?;
        Some(Notice::ReadPlaceholder(name.clone()))
    }

    /// A bundle holds little of a repository's history, and git looks for what no pack has among the loose objects.
    pub fn wanted_history(&self, missing: &mut Vec<String>) -> Option<Notice> {
        let project = &self.world.project;
        let is_object = |name: &String| git::is_loose_object(&path::absolute(project, name.as_bytes()));
        let object = missing.iter().find(|name| is_object(name))?.clone();
        missing.retain(|name| !is_object(name));
        Some(Notice::WantedHistory(object.rsplit_once("/objects/")?.0.into()))
    }

    /// The paths that a traced run wanted and did not get; data and project files first.
    pub fn missing(&self, ran: &Observation) -> Vec<String> {
        let project = &self.world.project;
        let wanted = ran.trace.iter().flat_map(|trace| &trace.lacking);
        let is_withheld =
            |path: &&bstr::BString| self.world.files.get(*path).is_some_and(|entry| entry.node == Node::Withheld);
        let mut wanted: Vec<_> =
            wanted.filter(|path| !(is_withheld(path) || self.host && layer::is_software(path, project))).collect();
        // This machine's C library asks for its own daemons.
        wanted.retain(|path| !(self.host && ["/run", "/var/run"].iter().any(|dir| path::is_within(path, dir))));
        wanted.retain(|path| !git::is_folder_of_loose_objects(path));
        wanted.sort_by_key(|path| {
            (!git::is_loose_object(path), !path::is_within(path, project), layer::is_software(path, project))
        });
        wanted.into_iter().take(MOST_MISSING).map(|path| path::shown(path, project)).collect()
    }
}
