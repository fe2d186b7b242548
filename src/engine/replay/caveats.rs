//! Reasons why a replay that differs may say nothing about the recorded result.

use std::collections::BTreeSet;

use crate::linux::host::hardware;
use crate::linux::sandbox::{Isolation, Mode, SandboxOptions};
use crate::model::component::Key;
use crate::model::judgement::Note;
use crate::model::{Bundle, Entry, Exit, FailureCause, GapKind, Hardware, Node, World, layer, path};
use crate::privacy::git;
use crate::session::runner::Observation;

const MOST_MISSING: usize = 10;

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
pub fn refusals<'a>(runs: impl Iterator<Item = &'a Observation>) -> Vec<Note> {
    let hint = "replay it where user namespaces are allowed; see `evarc doctor`";
    let refusals: BTreeSet<_> = runs.flat_map(|ran| &ran.unsupported).collect();
    refusals.into_iter().map(|text| Note::new(text.clone(), hint.to_owned())).collect()
}

/// Container runtimes mount it, and a bare chroot does not. Even /dev/stdout leads there.
fn absent_proc() -> Option<Note> {
    let note = || Note::new("this container has no /proc", "mount it, as container runtimes do".to_owned());
    (!std::path::Path::new("/proc/self").exists()).then(note)
}

impl Setting<'_> {
    /// These are given whatever the verdict.
    pub fn without_gpu(&self) -> Vec<Note> {
        let note = |lack| Note::new(format!("the replay ran without a GPU: the recorded command {lack}"), None);
        self.sandbox.gpus.lacks.iter().map(note).collect()
    }

    /// What the recorded run used and this one does not have.
    pub fn lacks(&self) -> Vec<Note> {
        let mut notes = self.without_gpu();
        for gap in self.recorded.gaps.iter().filter(|gap| !gap.is_of_prepare) {
            let hint = match gap.kind {
                GapKind::Network if self.sandbox.network => continue,
                GapKind::Device if self.sandbox.gpus.answers_for(gap) => continue,
                GapKind::Network => Some("--network lets the replay reach it, and all else on your network".into()),
                GapKind::Device | GapKind::ChangedInput | GapKind::Interrupted => None,
                // These are often harmless, and a change by the reviewer is then the likelier cause.
                GapKind::Daemon | GapKind::IoUring | GapKind::Stream | GapKind::Unreadable | GapKind::Untraced
                    if !self.world_changed =>
                {
                    None
                }
                _ => continue,
            };
            notes.push(Note::new(format!("when recorded, {gap}"), hint));
        }
        let still_masked = |path, entry: &Entry| {
            entry.masked && self.recorded_world.files.get(path).is_some_and(|recorded| recorded.node == entry.node)
        };
        for (path, _) in
            self.world.files.iter().filter(|(path, entry)| entry.node == Node::Withheld || still_masked(*path, entry))
        {
            let name = path::shown(path, &self.world.project);
            notes.push(Note::new(
                format!("the secrets of file:{name} were withheld"),
                format!("supply it: --with {name}=LOCAL"),
            ));
        }
        let streams = self.world.process.streams.iter().map(|stream| stream.name());
        let withheld_streams = streams.filter(|name| self.recorded.withheld.contains(name));
        notes.extend(withheld_streams.map(|name| Note::new(format!("a secret in {name} was withheld"), None)));
        let is_declared = |key: &Key| matches!(key, Key::Subject(_) | Key::Instance(_) | Key::Factor(_));
        let lines = self.recorded.withheld_components().filter(is_declared);
        let hint = "only its author can put that right, by passing it in a variable";
        notes.extend(lines.map(|name| Note::new(format!("a secret in {name} was withheld"), hint.to_owned())));
        if !self.world_changed && self.isolation.mode == Mode::Container {
            notes.extend(self.unordered_listing().into_iter().chain(absent_proc()));
        }
        notes
    }

    fn unordered_listing(&self) -> Option<Note> {
        let World { files, project, .. } = self.world;
        let (dir, _) = files.iter().find(|(dir, entry)| {
            entry.order.as_ref().is_some_and(|names| names.len() > 1) && !layer::is_software(dir, project)
        })?;
        let text = format!("a container cannot restore order:{}", path::shown(dir, project));
        Some(Note::new(text, "EVARC_ISOLATION=translation does, if the container allows ptrace".to_owned()))
    }

    /// Why this run did not come to its own end.
    pub fn failure(&self, ran: &Observation) -> Option<Note> {
        let missing = hardware::missing_features(&self.recorded_world.hardware, self.here);
        let is_illegal = |exit: Exit| exit.status() == Exit::Signal(libc::SIGILL).status();
        if ran.failure_cause() == Some(FailureCause::Timeout) {
            let text = format!("the replay was ended after {:.0} s", ran.run.usage.time);
            Some(Note::new(text, "allow it more time with --timeout".to_owned()))
        } else if let Some(failure) = &ran.failure {
            Some(Note::new(failure.detail.clone(), None))
        } else if is_illegal(ran.run.exit) && !missing.is_empty() {
            let text = format!("the program needs instructions that this CPU lacks, among: {}", missing.join(" "));
            Some(Note::new(text, "replay it on a CPU that has them".to_owned()))
        } else {
            None
        }
    }

    /// Things that could not be given back to the run, and that most runs never use.
    pub fn suspects(&self) -> Vec<Note> {
        let (recorded, now) = (&self.recorded_world.process, &self.world.process);
        let label_in = |index: usize| {
            let arg = std::str::from_utf8(recorded.args.get(index)?).ok()?;
            Some(arg.split_once("[withheld:")?.1.split_once(']')?.0)
        };
        let suspect = |key: Key| {
            let label = match &key {
                Key::Env(name) if now.variable(name) == recorded.variable(name) => name.to_string(),
                Key::Arg(index) if now.args == recorded.args => label_in(*index).unwrap_or("LABEL").into(),
                _ => return None,
            };
            Some(Note::new(format!("{key} was withheld"), format!("if the run uses it: --env {label}=VALUE")))
        };
        let mut suspects: Vec<_> = self.recorded.withheld_components().filter_map(suspect).collect();
        let missing = hardware::missing_features(&self.recorded_world.hardware, self.here);
        if !missing.is_empty() {
            let text = format!("this CPU lacks instructions that the recording had: {}", missing.join(" "));
            suspects.push(Note::new(text, None));
        }
        suspects
    }

    /// The sandbox has only a stand-in for a file that the recording saw and did not read.
    pub fn read_a_stand_in(&self, missing: &[String]) -> Option<Note> {
        let World { files, project, .. } = self.world;
        let is_stand_in = |name: &&String| {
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
            .find(is_stand_in)?;
        Some(Note::new(format!("the run read {name}, which the recording saw but did not read"), None))
    }

    /// A bundle holds little of a repository's history, and git looks for what no pack has among the loose objects.
    pub fn wanted_history(&self, missing: &mut Vec<String>) -> Option<Note> {
        let project = &self.world.project;
        let is_object = |name: &String| git::is_loose_object(&path::absolute(project, name.as_bytes()));
        let object = missing.iter().find(|name| is_object(name))?.clone();
        missing.retain(|name| !is_object(name));
        let git_dir = object.rsplit_once("/objects/")?.0;
        let hint = format!("supply it: --with {git_dir}=LOCAL; its author can record with --reveal {git_dir}");
        Some(Note::new(format!("the run wanted history of {git_dir}, which the bundle leaves out"), hint))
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
