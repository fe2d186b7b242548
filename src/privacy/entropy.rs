//! Recorded draws remake keys, tokens and salts, so those of a process that came near a secret are withheld.

use std::collections::{HashMap, HashSet};

use bstr::BString;

use super::Secrets;
use super::overrules::Choice;
use crate::model::chance::{Chance, Contacts, Padding};
use crate::model::component::Key;
use crate::model::{Entry, Gap, GapKind, Node, Run, Variable, World};

impl Secrets {
    pub fn withholds_all_chance(&self) -> bool {
        self.choices.component(&Key::Entropy.to_string()) == Some(Choice::Withhold)
    }

    /// For a world whose other secrets are out. `env` is what it had before. Says whether it has withheld any.
    pub(super) fn withhold_chance(&self, world: &mut World, env: &[Variable], runs: &[Run], gaps: &[Gap]) -> bool {
        let Some(contacts) = world.chance.contacts.take() else { return self.withholds_all_chance() };
        let padding = self.padding(env, world);
        let exposed = match self.choices.component(&Key::Entropy.to_string()) {
            Some(Choice::Reveal) => HashSet::new(),
            _ => self.exposed(&contacts, world, runs, gaps),
        };
        let threads: HashSet<_> = exposed.into_iter().flat_map(|it| &contacts.processes[it].threads).collect();
        let Chance { entropy: Some(entropy), clock, .. } = &mut world.chance else { return false };
        let before = entropy.seeds.len();
        entropy.seeds.retain(|seed| !threads.contains(&seed.process));
        clock.retain(|tick| !threads.contains(&tick.place.thread));
        entropy.padding = padding;
        entropy.seeds.len() < before
    }

    /// The size of a secret is not kept.
    fn padding(&self, env: &[Variable], world: &World) -> Vec<Padding> {
        let state = self.state();
        let is_dropped =
            |name: &BString| world.process.variable(name).is_none() && !state.vault.variables.contains(name);
        let dropped = (0..).zip(env).filter(|(_, variable)| is_dropped(&variable.0));
        dropped.map(|(place, it)| Padding { place, name: it.0.len() as u32, value: it.1.len() as u32 }).collect()
    }

    /// The processes whose draws are withheld.
    fn exposed(&self, contacts: &Contacts, world: &World, runs: &[Run], gaps: &[Gap]) -> HashSet<usize> {
        let state = self.state();
        let is_hidden = |entry: &Entry| entry.node == Node::Withheld || entry.masked || entry.digest_only.is_some();
        let inputs = world.files.iter().filter(|(_, entry)| is_hidden(entry)).map(|(file, _)| file);
        let outputs = runs.iter().flat_map(|run| &run.outputs).filter(|(_, entry)| is_hidden(entry));
        // No draw remakes a secret that the run was given and has only repeated.
        let masked = state.masked_outputs.iter().filter(|_| state.has_made_secret);
        let secret = inputs.chain(outputs.map(|(file, _)| file)).chain(masked);
        let mut users: HashMap<&BString, Option<&Vec<usize>>> = secret.map(|file| (file, None)).collect();
        for (file, processes) in &contacts.files {
            users.entry(file).and_modify(|users| *users = Some(processes));
        }
        // Any process may have used a standard stream, or done what was not seen.
        let is_blind = |gap: &Gap| matches!(gap.kind, GapKind::Untraced | GapKind::IoUring | GapKind::Stream);
        let is_anyones = state.has_masked_input_stream
            || state.has_masked_output_stream && state.has_made_secret
            || !state.cut_streams.is_empty()
            || gaps.iter().any(is_blind)
            || users.values().any(Option::is_none);
        let reached = (0..contacts.processes.len()).filter(|it| is_anyones || contacts.processes[*it].is_exposed);
        let is_made = |file: &BString| {
            world.files.get(file).is_none_or(|entry| !entry.exists())
                || runs.iter().any(|run| run.outputs.contains_key(file))
        };
        let made = contacts.files.iter().filter(|(file, users)| users.len() > 1 && is_made(file));
        let channels = made.map(|(_, users)| users).chain(&contacts.pipes);
        spread(contacts, users.into_values().flatten().flatten().copied().chain(reached).collect(), channels)
    }
}

/// To descendants, to the parent whose memory a process has, and through the pipes and files that the run made.
fn spread<'a>(
    contacts: &Contacts,
    mut ahead: Vec<usize>,
    channels: impl Iterator<Item = &'a Vec<usize>>,
) -> HashSet<usize> {
    let all = &contacts.processes;
    let mut channels: Vec<&[usize]> = channels.map(Vec::as_slice).collect();
    let (mut children, mut channels_of) = (vec![Vec::new(); all.len()], vec![Vec::new(); all.len()]);
    for (child, parent) in all.iter().enumerate().filter_map(|(child, it)| Some((child, it.parent?))) {
        children[parent].push(child);
    }
    for (channel, ends) in channels.iter().enumerate() {
        ends.iter().for_each(|end| channels_of[*end].push(channel));
    }
    let mut exposed = HashSet::new();
    while let Some(process) = ahead.pop() {
        if exposed.insert(process) {
            ahead.extend(
                children[process].iter().copied().chain(all[process].parent.filter(|_| !all[process].has_executed)),
            );
            ahead.extend(channels_of[process].iter().flat_map(|channel| std::mem::take(&mut channels[*channel])));
        }
    }
    // An ancestor may have passed on what it got from another child, as in `salt=$(openssl rand -hex 8)`.
    let mut is_ancestor = vec![false; all.len()];
    for (child, parent) in all.iter().enumerate().rev().filter_map(|(child, it)| Some((child, it.parent?))) {
        is_ancestor[parent] |= is_ancestor[child] || exposed.contains(&child);
    }
    for (child, parent) in all.iter().enumerate().filter_map(|(child, it)| Some((child, it.parent?))) {
        if exposed.contains(&parent) || is_ancestor[parent] && all[child].is_captured {
            exposed.insert(child);
        }
    }
    // Or it may have drawn the salt itself. Its other children have seeds of their own.
    exposed.extend((0..all.len()).filter(|process| is_ancestor[*process]));
    exposed
}
