//! Rewrites a world so that it holds no secret, and no digest of content that holds one.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};
use rayon::prelude::*;

use super::edit::Editor;
use super::files::{self, Role, SEARCH_LIMIT};
use super::find::Source;
use super::mask::{Inputs, MARK, Masker, mark};
use super::overrules::Choice;
use super::rewrite::Rewriter;
use super::vault::{Place, Secret};
use super::{Secrets, State};
use crate::error::{Context, Result};
use crate::model::layer::is_software;
use crate::model::{
    Blob, Digest, Gap, MACHINE, Node, Repository, Run, Stream, Tree, Variable, World, path, withhold_machine,
};
use crate::store::Staging;

/// Larger input files are data, and are stored as they are.
pub const MASK_LIMIT: u64 = 64 << 20;

impl Secrets {
    /// Returns the names of the components that are withheld, whole or in part, sorted.
    pub fn seal(
        &self,
        world: &mut World,
        runs: &mut [Run],
        gaps: &mut [Gap],
        staging: &Staging,
    ) -> Result<Vec<String>> {
        self.learn_world(world, staging)?;
        let secrets = self.settle(staging)?;
        let mut withheld: BTreeSet<String> = self.remove_variables(world).collect();
        withheld.extend(self.recorded.iter().flat_map(|recorded| recorded.withheld.iter().cloned()));
        if self.choices.component(MACHINE) == Some(Choice::Withhold) {
            withhold_machine(&mut world.hardware);
            withheld.insert(MACHINE.into());
        }
        withheld.extend(self.withhold_streams(&mut world.process.streams, staging)?);
        if self.is_masking(&secrets) {
            let masker = Masker::new(&secrets)?;
            let inputs = Inputs(&masker);
            if !secrets.is_empty() {
                self.mask_files(&mut world.files, &inputs, staging)?;
            }
            for stream in &mut world.process.streams {
                let Some(input) = stream.input else { continue };
                let masked = inputs.blob(input, staging)?.unwrap_or(input);
                let masked = mask_lines(masked, &secrets, staging)?;
                withheld.extend((masked != input).then(|| stream.name()));
                stream.input = Some(masked);
            }
            let rewriter = Rewriter { editor: &inputs, project: &self.project };
            rewriter.world(world);
            gaps.iter_mut().for_each(|gap| rewriter.string(&mut gap.detail));
            withheld.extend(marked_components(world));
        }
        part_from_withheld(&mut world.files);
        world.git.iter_mut().for_each(|repository| hide_changes(repository, &world.files, &world.project));
        withheld.extend(withheld_files(&world.files, &world.project));
        for run in runs {
            self.seal_outputs(run, &secrets, staging)?;
            let whole = run.outputs.iter().filter(|(_, entry)| entry.node == Node::Withheld);
            withheld.extend(whole.map(|(file, _)| path::component_name(file, &world.project)));
        }
        Ok(withheld.into_iter().collect())
    }

    /// For a run whose world is sealed already.
    pub fn seal_run(&self, run: &mut Run, staging: &Staging) -> Result<()> {
        self.seal_outputs(run, &self.settle(staging)?, staging)
    }

    /// The secrets to mask, once those that are public anyway are left out.
    fn settle(&self, staging: &Staging) -> Result<Vec<Secret>> {
        let mut state = self.state();
        let State { vault, public, .. } = &mut *state;
        public.search(vault, staging)?;
        Ok(state.to_mask())
    }

    /// A replay without the secrets still prints marks.
    pub(super) fn is_masking(&self, secrets: &[Secret]) -> bool {
        !secrets.is_empty() || self.recorded.as_ref().is_some_and(|recorded| !recorded.withheld.is_empty())
    }

    /// Learns what shows only once the whole world is known.
    fn learn_world(&self, world: &mut World, staging: &Staging) -> Result<()> {
        self.learn_process(&world.process);
        self.withhold_link_targets(&mut world.files, staging);
        let State { vault, public, .. } = &mut *self.state();
        for repository in &world.git {
            let Some(remote) = &repository.remote else { continue };
            match self.choices.component(&git_name(repository, &self.project)) {
                Some(Choice::Reveal) => public.add_text(remote.as_bytes()),
                Some(Choice::Withhold) => vault.add(Secret::at("git.REMOTE", remote.as_bytes(), 0..remote.len())),
                None => vault.add_text("git", remote.as_bytes(), Source::CommandLine),
            }
        }
        for stream in &world.process.streams {
            let (Some(input), name) = (stream.input, stream.name()) else { continue };
            let is_small = (1..=SEARCH_LIMIT as u64).contains(&input.size);
            match self.choices.component(&name) {
                Some(Choice::Reveal) => public.add_blobs([input]),
                Some(Choice::Withhold) if is_small => vault.add_credentials(name.as_bytes(), &staging.read(input)?),
                None if is_small => vault.add_text(&name, &staging.read(input)?, Source::Script),
                _ => {}
            }
        }
        if !self.choices.is_empty() {
            let is_revealed = |file: &[u8]| self.choice_for_file(file) == Some(Choice::Reveal);
            let revealed = world.files.iter().filter(|(file, _)| is_revealed(file));
            public.add_blobs(revealed.filter_map(|(_, entry)| entry.content()));
        }
        Ok(())
    }

    /// Files are screened by their real path, but in `.netrc -> dotfiles/net` only the link's name tells.
    fn withhold_link_targets(&self, tree: &mut Tree, staging: &Staging) {
        let follow = |link: &BString| match &tree.get(link)?.node {
            Node::Link(target) => Some(path::absolute(path::parent(link)?, target)),
            _ => None,
        };
        let links = tree.iter().filter(|(_, entry)| matches!(entry.node, Node::Link(_)));
        let targets = links.filter_map(|(link, _)| {
            let target = std::iter::successors(follow(link), follow).take(path::MOST_LINKS).last()?;
            let blob = tree.get(&target)?.content().filter(|blob| blob.size <= SEARCH_LIMIT as u64)?;
            let is_open = self.choice_for_file(&target).is_none()
                && self.recorded.as_ref().is_none_or(|recorded| !recorded.has_content(&target));
            (is_open && self.screen_file(link, |_| staging.read(blob).ok())).then_some(target)
        });
        for target in targets.collect::<Vec<_>>() {
            tree.entry(target).and_modify(|entry| entry.node = Node::Withheld);
        }
    }

    fn remove_variables(&self, world: &mut World) -> impl Iterator<Item = String> {
        let names = self.state().vault.variables.clone();
        world.process.env.retain(|variable| !names.contains(&variable.0));
        names.into_iter().map(|name| format!("env:{}", path::text(&name)))
    }

    fn withhold_streams(&self, streams: &mut [Stream], staging: &Staging) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for stream in streams.iter_mut().filter(|stream| stream.input.is_some()) {
            let name = stream.name();
            if self.choices.component(&name) == Some(Choice::Withhold) {
                stream.input = Some(staging.put_bytes(&mark(&name.to_uppercase(), ""))?);
                names.push(name);
            }
        }
        Ok(names)
    }

    /// Software is left alone, but for the few settings files in it that are screened.
    pub(super) fn is_maskable(&self, file: &[u8]) -> bool {
        !is_software(file, &self.project) || files::role(file, &self.project).is_some()
    }

    fn mask_files(&self, tree: &mut Tree, inputs: &Inputs, staging: &Staging) -> Result<()> {
        tree.par_iter_mut().try_for_each(|(file, entry)| {
            // A package's files are software wherever its environment lies. Only those in /etc get edited.
            let is_shipped = entry.package.is_some() && !path::is_within(file, "/etc");
            let blob =
                entry.held_content().filter(|blob| blob.size <= MASK_LIMIT && !is_shipped && self.is_maskable(file));
            let masked = blob.map(|blob| inputs.blob(blob, staging)).transpose();
            let masked = masked.with_context(|| self.mask_text(&format!("cannot search {file} for secrets")))?;
            if let Some(masked) = masked.flatten() {
                (entry.node, entry.masked) = (Node::File(masked), true);
            }
            Ok(())
        })
    }
}

/// Masks short typed values, which have no name beside them.
fn mask_lines(input: Blob, secrets: &[Secret], staging: &Staging) -> Result<Blob> {
    let typed: Vec<_> = secrets.iter().filter(|secret| secret.place == Place::Line).collect();
    if typed.is_empty() || input.size > MASK_LIMIT {
        return Ok(input);
    }
    let mut masked = Vec::new();
    for line in staging.read(input)?.split_inclusive(|byte| b"\r\n".contains(byte)) {
        let (text, end) = line.split_at(line.find_byteset("\r\n").unwrap_or(line.len()));
        let secret = typed.iter().find(|secret| secret.value == text);
        masked.extend(secret.map_or_else(|| text.to_vec(), |secret| mark(&secret.label, "")));
        masked.extend(end);
    }
    staging.put_bytes(&masked)
}

/// A hard link to a withheld file is that file.
pub fn part_from_withheld(tree: &mut Tree) {
    let is_withheld = |file: &BString| tree.get(file).is_some_and(|entry| entry.node == Node::Withheld);
    let pairs = tree.iter().filter_map(|(file, entry)| Some([file, entry.same_as.as_ref()?]));
    let linked: Vec<_> = pairs.filter(|pair| pair.iter().any(|file| is_withheld(file))).flatten().cloned().collect();
    for file in linked {
        tree.entry(file).and_modify(|entry| (entry.node, entry.same_as, entry.masked) = (Node::Withheld, None, false));
    }
}

/// The digest of uncommitted changes would let a guess at a secret in them be checked.
/// It is made again from what the bundle holds anyway.
fn hide_changes(repository: &mut Repository, tree: &Tree, project: &[u8]) {
    let changed: Vec<_> = repository.changed.iter().map(|file| path::join(&repository.path, file)).collect();
    let holds_secret = |file: &BString| match tree.get(file) {
        Some(entry) if entry.masked || entry.node == Node::Withheld => true,
        Some(entry) if entry.content().is_some() => MARK.is_match(file),
        _ => files::role(file, project).is_some_and(|role| role != Role::Text(Source::Script)),
    };
    if changed.iter().any(holds_secret) {
        let content = |file| tree.get(file).and_then(|entry| entry.content()).map(|blob| blob.digest.0.to_vec());
        let parts = repository
            .changed
            .iter()
            .zip(&changed)
            .flat_map(|(name, file)| [name.to_vec(), content(file).unwrap_or_default()]);
        repository.changes = Some(Digest::of_parts(parts));
    }
}

fn marked_components(world: &World) -> Vec<String> {
    let args = world.process.args.iter().enumerate().map(|(index, arg)| (format!("arg:{index}"), arg.as_bytes()));
    let env =
        world.process.env.iter().map(|Variable(name, value)| (format!("env:{}", path::text(name)), value.as_bytes()));
    let git = world.git.iter().filter_map(|git| Some((git_name(git, &world.project), git.remote.as_ref()?.as_bytes())));
    let texts = args.chain(env).chain(git).filter(|(_, text)| MARK.is_match(text)).map(|(name, _)| name);
    let files = world.files.keys().filter(|file| MARK.is_match(path::name(file)));
    texts.chain(files.map(|file| path::component_name(file, &world.project))).collect()
}

fn withheld_files(tree: &Tree, project: &[u8]) -> impl Iterator<Item = String> {
    let withheld = tree.iter().filter(|(_, entry)| entry.masked || entry.node == Node::Withheld);
    withheld.map(|(file, _)| path::component_name(file, project))
}

fn git_name(repository: &Repository, project: &[u8]) -> String {
    format!("git:{}", path::shown(&repository.path, project))
}
