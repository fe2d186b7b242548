//! Rewrites a bundle so that it holds no secret, no digest of content that holds one, and nothing about the person.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::content::Reach;
use super::files::{self, SEARCH_LIMIT};
use super::find::Source;
use super::inputs::{self, Masked};
use super::mask::{Inputs, MARK, Masker, mark};
use super::mentions::Mentions;
use super::overrules::Choice;
use super::rewrite::Rewriter;
use super::scans::{File, Purpose};
use super::vault::{Place, Secret};
use super::{Secrets, State, accounts, git, histories, texts, variables};
use crate::error::Result;
use crate::model::component;
use crate::model::{
    Blob, Bundle, Condition, Digest, Gap, GapKind, Lock, MACHINE, Node, Repository, Run, Sealed, Stream, Tree,
    Variable, World, path, withhold_machine,
};
use crate::store::Staging;

/// Typed passwords are looked for in no longer an input.
const LONGEST_TYPED: u64 = 64 << 20;

/// Only this module can make one.
pub struct Key(());

impl Lock for Sealed<()> {
    type Key = Key;
}

impl Secrets {
    /// Also works out the evaluation condition, of what is left. Sealing a sealed bundle again changes nothing.
    pub fn seal(&self, mut bundle: Bundle, staging: &Staging) -> Result<Sealed<Bundle>> {
        let Bundle { world, runs, gaps, .. } = &mut bundle;
        let withheld = world.as_mut().map(|world| self.take_out(world, runs, gaps, staging)).transpose()?;
        bundle.withheld.extend(withheld.into_iter().flatten());
        if !self.state().vault.secrets.is_empty() {
            let (mask, names) = (self.text_masker(), std::mem::take(&mut bundle.withheld));
            let changed = texts::rewrite(&mut bundle, &mask)?;
            // A name with a labelled mark in it is that of a path in the world.
            bundle.withheld = names
                .iter()
                .map(|name| if MARK.is_match(name.as_bytes()) { name.clone() } else { mask(name) })
                .chain(changed)
                .collect();
        }
        if !self.state().cut_streams.is_empty() {
            bundle.samples.iter_mut().for_each(|sample| sample.printed.clear());
        }
        bundle.withheld.sort();
        bundle.withheld.dedup();
        bundle.condition = Condition::of(&bundle.components()?);
        Ok(Sealed::new(bundle, Key(())))
    }

    /// For a world that is unpacked into the store's folder.
    pub fn seal_world(&self, mut world: World, staging: &Staging) -> Result<Sealed<World>> {
        world.http = None;
        self.take_out(&mut world, &mut [], &mut Vec::new(), staging)?;
        Ok(Sealed::new(world, Key(())))
    }

    /// Returns the names of the components that are withheld, whole or in part.
    fn take_out(
        &self,
        world: &mut World,
        runs: &mut [Run],
        gaps: &mut Vec<Gap>,
        staging: &Staging,
    ) -> Result<BTreeSet<String>> {
        let mentions = Mentions { scans: &self.scans, staging };
        let mut withheld: BTreeSet<String> =
            self.recorded.iter().flat_map(|recorded| recorded.withheld.iter().cloned()).collect();

        // First what goes whatever it holds, so that it is not searched.
        if self.recorded.is_none() {
            git::trust_indexes(world, |file| runs.iter().any(|run| run.outputs.contains_key(file)), staging)?;
        }
        let repositories = self.remove_history(world, staging)?;
        let accounts = self.read_accounts(world, mentions)?;
        withheld.extend(self.empty_personal_files(world, staging)?);

        self.learn_world(world, staging)?;
        let made =
            runs.iter_mut().map(|run| self.screen_outputs(run, &world.process, staging)).collect::<Result<Vec<_>>>()?;
        self.withhold_copied_rows(world, runs, staging)?;
        let secrets = self.settle(staging)?;

        self.mask_inputs(&mut world.files, &secrets, staging)?;
        withheld.extend(
            world.http.as_mut().map(|it| self.mask_traffic(it, &secrets, staging)).transpose()?.into_iter().flatten(),
        );
        let masker = Masker::new(&secrets)?;
        let streams = self.mask_streams(&mut world.process.streams, &secrets, &masker, staging)?;
        self.state().has_masked_input_stream |= !streams.is_empty();
        withheld.extend(streams);
        let unnamed = self.unnamed_variables(world, mentions)?;
        let of_person: Vec<_> = variables::beside_their_names(&unnamed).chain(accounts.of_others(world)).collect();
        for (run, made) in runs.iter_mut().zip(made) {
            self.mask_outputs(run, &[&secrets[..], &made, &of_person].concat(), staging)?;
        }

        // These keep what the outputs show, so they come after the outputs are masked.
        self.cut_accounts(&accounts, world, runs, mentions)?;
        self.cut_listings(world, runs, mentions)?;
        for repository in repositories {
            let name = path::component_name(&path::join(&repository.git_dir, "objects"), &world.project);
            let added = self.host.as_deref().map(|host| repository.add_stand_in(host, &masker, world, runs, mentions));
            if let Some(Err(error)) = added {
                gaps.push(Gap::new(
                    GapKind::Unreadable,
                    format!("nothing stands in for the history in {name}: {error}"),
                ));
            }
            withheld.insert(name);
        }

        let in_paths = Masker::new(&secrets)?;
        if !secrets.is_empty() {
            Rewriter { editor: &Inputs(&in_paths), project: &self.project }.tree(&mut world.files);
        }
        self.state().shown.extend(in_paths.met());
        let env = world.process.env.clone();
        withheld.extend(self.remove_variables(world, &unnamed, runs, mentions)?);
        Rewriter { editor: &Inputs(&masker), project: &self.project }.settings(world);
        if self.choices.component(MACHINE) == Some(Choice::Withhold) {
            withhold_machine(&mut world.hardware);
            withheld.insert(MACHINE.into());
        }
        part_from_withheld(&mut world.files);
        world.git.iter_mut().for_each(|repository| hide_changes(repository, &world.files, &world.project));

        let files = runs.iter().map(|run| &run.outputs).chain([&world.files]);
        withheld.extend(files.flat_map(|tree| withheld_files(tree, &world.project)).chain(marked_components(world)));
        withheld.extend(self.state().cut_streams.iter().map(|name| name.to_string()));
        withheld.extend(self.withhold_chance(world, &env, runs, gaps).then(|| component::Key::Entropy.to_string()));
        Ok(withheld)
    }

    /// Histories of sessions, and further lists of accounts. Returns the names of the histories.
    fn empty_personal_files(&self, world: &mut World, staging: &Staging) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (file, entry) in &mut world.files {
            let Some(content) = entry.content().filter(|content| content.size > 0 && entry.package.is_none()) else {
                continue;
            };
            let is_history = histories::is_history(file, &world.process);
            if (is_history || accounts::is_copy(file)) && !self.stays_as_it_is(file, Some(content)) {
                // A command that names the file takes it for data, so a replay that differs proves nothing.
                entry.masked = world.process.args.iter().any(|arg| arg.contains_str(path::name(file))) && is_history;
                (entry.node, entry.same_as, entry.digest_only) = (Node::File(staging.put_bytes(b"")?), None, None);
                names.extend(is_history.then(|| path::component_name(file, &world.project)));
            }
        }
        Ok(names)
    }

    /// An input that `prepare` or an earlier run made from withheld data.
    fn withhold_copied_rows(&self, world: &mut World, runs: &[Run], staging: &Staging) -> Result<()> {
        for (file, entry) in &mut world.files {
            if let Some(content) = entry.held_content()
                && runs.iter().any(|run| run.outputs.contains_key(file))
                && !self.stays_as_it_is(file, Some(content))
                && self.repeats_rows(content, staging)?
            {
                entry.node = Node::Withheld;
            }
        }
        Ok(())
    }

    /// The secrets to mask, once those that are public anyway are left out.
    pub(super) fn settle(&self, staging: &Staging) -> Result<Vec<Secret>> {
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
        for repository in &world.git {
            let Some(remote) = &repository.remote else { continue };
            let State { vault, public, .. } = &mut *self.state();
            match self.choices.component(&git_name(repository, &self.project)) {
                Some(Choice::Reveal) => public.add_text(remote.as_bytes()),
                Some(Choice::Withhold) => vault.add(Secret::at("git.REMOTE", remote.as_bytes(), 0..remote.len())),
                None => vault.add_text("git", remote.as_bytes(), Source::CommandLine),
            }
        }
        for stream in &world.process.streams {
            let (Some(input), name) = (stream.input, stream.name()) else { continue };
            match self.choices.component(&name) {
                Some(Choice::Reveal) => self.state().public.add_blobs([input]),
                Some(Choice::Withhold) => self.learn_withheld_stream(&name, input, staging)?,
                None if self.state().public.has(input) => {}
                None => {
                    let file = File { path: name.as_bytes().as_bstr(), blob: input, package: None };
                    let purpose = Purpose::new("secrets in a stream", [""]);
                    self.learn_from(&purpose, vec![file], |_| (Source::Text, Reach::All), staging)?;
                }
            }
        }
        if !self.choices.is_empty() {
            let revealed =
                world.files.iter().filter(|(file, _)| self.is_revealed(file) && !file.contains_str("/.git/"));
            self.state().public.add_blobs(revealed.filter_map(|(_, entry)| entry.held_content()));
        }
        self.search_inputs(&world.files, staging)?;
        world.http.iter().try_for_each(|traffic| self.learn_traffic(traffic, staging))
    }

    fn learn_withheld_stream(&self, name: &str, input: Blob, staging: &Staging) -> Result<()> {
        let mut state = self.state();
        if input.size <= SEARCH_LIMIT as u64 {
            state.vault.add_credentials(name.as_bytes(), &staging.read(input)?);
        }
        state.rows.learn(staging.open(input)?)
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
            (is_open && self.screen_file(link, || staging.open(blob).ok())).then_some(target)
        });
        for target in targets.collect::<Vec<_>>() {
            tree.entry(target).and_modify(|entry| entry.node = Node::Withheld);
        }
    }

    /// Returns the names of those that held a secret.
    fn mask_streams(
        &self,
        streams: &mut [Stream],
        secrets: &[Secret],
        masker: &Masker,
        staging: &Staging,
    ) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for stream in streams {
            let (Some(input), name) = (stream.input, stream.name()) else { continue };
            let masked = match self.choices.component(&name) {
                Some(Choice::Withhold) => Masked::Unfit,
                _ if self.unfit().contains(&input) => Masked::Unfit,
                _ if secrets.is_empty() => Masked::Unchanged,
                _ => inputs::mask(input, &Inputs(masker), |bytes| masker.finds_a_half(bytes), staging)?,
            };
            let content = match masked {
                Masked::Unchanged => mask_lines(input, secrets, staging)?,
                Masked::To(content) => mask_lines(content, secrets, staging)?,
                Masked::Unfit => staging.put_bytes(&mark(&name.to_uppercase(), ""))?,
            };
            names.extend((content != input).then_some(name));
            stream.input = Some(content);
        }
        Ok(names)
    }
}

/// Masks short typed values, which have no name beside them.
fn mask_lines(input: Blob, secrets: &[Secret], staging: &Staging) -> Result<Blob> {
    let typed: Vec<_> = secrets.iter().filter(|secret| secret.place == Place::Line).collect();
    if typed.is_empty() || input.size > LONGEST_TYPED {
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
        _ => files::role(file, project).is_some(),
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
    let args = world
        .process
        .args
        .iter()
        .enumerate()
        .map(|(index, arg)| (component::Key::Arg(index).to_string(), arg.as_bytes()));
    let env = world
        .process
        .env
        .iter()
        .map(|Variable(name, value)| (component::Key::Env(name.clone()).to_string(), value.as_bytes()));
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
    component::Key::Git(path::portable(&repository.path, project).into()).to_string()
}
