//! Takes secrets from the reviewer, and puts them back in place of their marks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use bstr::{BString, ByteSlice};

use super::edit::{Edit, Editor};
use super::inputs::is_searched;
use super::mask::{MARK, MARK_REACH, PADDING};
use super::rewrite::Rewriter;
use super::variables::is_optional;
use super::vault::{Secret, command_line};
use super::{Secrets, files, forms};
use crate::error::Result;
use crate::model::component::Key;
use crate::model::http::Exchange;
use crate::model::{Blob, Bundle, Node, Variable, World, path};
use crate::store::Staging;
use crate::sync::locked;

/// What a replay needs to know of the recording.
pub struct Recorded {
    pub withheld: HashSet<String>,
    env: BTreeMap<BString, BString>,
    /// The files whose content is in the bundle.
    files: HashMap<BString, Blob>,
    listed: HashSet<BString>,
    /// All that its runs printed and wrote.
    pub results: HashSet<Blob>,
    /// By address and body.
    exchanges: HashMap<(String, Blob), Vec<Exchange>>,
    pub withheld_requests: HashSet<Key>,
}

impl Recorded {
    pub fn has_variable(&self, name: &[u8]) -> bool {
        self.env.contains_key(name.as_bstr())
    }

    pub fn has_content(&self, file: &[u8]) -> bool {
        self.files.contains_key(file.as_bstr())
    }

    pub fn holds(&self, file: &[u8], content: Blob) -> bool {
        self.files.get(file.as_bstr()) == Some(&content)
    }

    pub fn has_exchange(&self, exchange: &Exchange) -> bool {
        let alike = self.exchanges.get(&(exchange.request.url.clone(), exchange.request.body));
        alike.is_some_and(|alike| {
            alike.iter().any(|it| (&it.request, &it.reply) == (&exchange.request, &exchange.reply))
        })
    }

    pub fn has_listing(&self, dir: &[u8]) -> bool {
        self.listed.contains(dir.as_bstr())
    }

    pub fn withheld_whole(&self, file: &[u8], project: &[u8]) -> bool {
        !self.withheld.is_empty()
            && !self.has_content(file)
            && self.withheld.contains(&path::component_name(file, project))
    }
}

impl Secrets {
    /// What the recording holds stays as it is in its replay, also if today's rules would withhold it.
    pub fn for_replay(recording: &Bundle) -> Self {
        let Some(world) = &recording.world else { return Self::default() };
        let contents = world.files.iter().filter_map(|(file, entry)| Some((file, entry.content()?)));
        let (all, mut exchanges) = (world.http.iter().flat_map(|it| it.exchanges.iter()), HashMap::<_, Vec<_>>::new());
        all.clone()
            .for_each(|it| exchanges.entry((it.request.url.clone(), it.request.body)).or_default().push(it.clone()));
        let recorded = Recorded {
            exchanges,
            withheld_requests: all
                .filter(|exchange| exchange.withheld)
                .map(|exchange| exchange.request.key())
                .collect(),
            withheld: recording.withheld.iter().cloned().collect(),
            env: world.process.env.iter().map(|Variable(name, value)| (name.clone(), value.clone())).collect(),
            files: contents.clone().map(|(file, content)| (file.clone(), content)).collect(),
            listed: world.files.iter().filter(|(_, entry)| entry.order.is_some()).map(|(dir, _)| dir.clone()).collect(),
            results: recording.named_results().into_iter().map(|(_, content)| content).collect(),
        };
        let results = recorded.results.clone();
        let secrets = Self { project: world.project.clone(), recorded: Some(recorded), ..Self::default() };
        {
            let public = &mut secrets.state().public;
            public.add_text(&command_line(&world.process.args));
            public.add_text(&world.process.cwd);
            for Variable(name, value) in &world.process.env {
                public.add_text(&[name, &b"="[..], value].concat());
            }
            for remote in world.git.iter().filter_map(|git| git.remote.as_ref()) {
                public.add_text(remote.as_bytes());
            }
            let own = world.files.iter().filter(|(file, entry)| is_searched(file, entry));
            public.add_blobs(own.filter_map(|(_, entry)| entry.held_content()).chain(results));
            public.add_blobs(world.process.streams.iter().filter_map(|stream| stream.input));
        }
        secrets
    }

    /// For `--env`. The name may be that of a variable or a label.
    pub fn supply_variable(&self, name: &[u8], value: &[u8]) {
        let recorded = self.recorded.as_ref();
        let old = recorded.and_then(|recorded| recorded.env.get(name.as_bstr()));
        if old.is_some_and(|old| old == value) {
            return;
        }
        let mut state = self.state();
        state.supplied.push(Variable(name.into(), value.into()));
        if let Some(secret) = old.and_then(|old| in_place_of_mark(old, value)) {
            return state.vault.add(secret);
        }
        let was_withheld = recorded.is_some_and(|it| it.withheld.contains(&Key::Env(name.into()).to_string()));
        let known = state.vault.secrets.len();
        state.vault.add_variable(name, value, was_withheld && old.is_none());
        if was_withheld && state.vault.secrets.len() == known {
            state.vault.add_variable(name, value, true);
        }
        if old.is_none() && !is_optional(name, value) {
            state.vault.add_random_words(name, value, |_| false);
        }
    }

    /// For `--with`. Says whether the file stays withheld whole.
    pub fn supply_file(&self, path: &[u8], content: Blob, staging: &Staging) -> Result<bool> {
        if self.screen(path, files::role(path, &self.project), || staging.open(content).ok()) {
            return Ok(true);
        }
        let is_masked =
            self.recorded.as_ref().is_some_and(|it| it.withheld.contains(&path::component_name(path, &self.project)));
        if is_masked {
            self.search_file(path, staging.open(content)?)?;
        }
        Ok(false)
    }

    /// Marks for which nothing was supplied stay.
    pub fn unseal(&self, world: &mut World, staging: &Staging) -> Result<()> {
        let mut state = self.state();
        if state.supplied.is_empty() && state.vault.secrets.is_empty() {
            return Ok(());
        }
        let secrets = state.vault.secrets.iter().map(|secret| (secret.label.clone(), secret.value.clone()));
        let supplied = state.supplied.iter().rev().map(|Variable(name, value)| (path::text(name), value.to_vec()));
        let restorer = Restorer { values: supplied.chain(secrets).collect(), restored: Mutex::default() };
        for input in world.process.streams.iter_mut().filter_map(|stream| stream.input.as_mut()) {
            *input = restorer.blob(*input, staging)?.unwrap_or(*input);
        }
        for entry in world.files.values_mut().filter(|entry| entry.masked) {
            if let Some(blob) = entry.content().map(|blob| restorer.blob(blob, staging)).transpose()?.flatten() {
                entry.node = Node::File(blob);
            }
        }
        Rewriter { editor: &restorer, project: &self.project }.world(world);
        let restored = restorer.restored.into_inner().unwrap_or_else(PoisonError::into_inner);
        for secret in restored {
            if state.supplied.iter().any(|variable| variable.0 == secret.label) {
                state.vault.variables.insert(secret.label.as_str().into());
            }
            // First, so that sealing writes the marks of the recording again.
            state.vault.secrets.retain(|old| *old != secret);
            state.vault.secrets.insert(0, secret);
        }
        Ok(())
    }
}

/// The secret in `new`, if that is `old` with a value in place of its one mark.
fn in_place_of_mark(old: &[u8], new: &[u8]) -> Option<Secret> {
    let groups = MARK.captures(old).filter(|groups| groups[2].is_empty())?;
    let mark = groups.get(0)?;
    let value = new.strip_prefix(&old[..mark.start()])?.strip_suffix(&old[mark.end()..])?;
    Some(Secret::at(&path::text(&groups[1]), new, mark.start()..mark.start() + value.len()))
}

struct Restorer {
    /// Labels and their values; the first that fits is taken.
    values: Vec<(String, Vec<u8>)>,
    restored: Mutex<Vec<Secret>>,
}

impl Restorer {
    /// `API_KEY` and `.env.API_KEY` stand in for each other: the same secret often comes both ways.
    fn value(&self, label: &str) -> Option<&[u8]> {
        let ends_in = |long: &str, short: &str| long.rsplit_once('.').is_some_and(|(_, name)| name == short);
        let exact = self.values.iter().find(|(name, _)| name == label);
        let found = exact.or_else(|| self.values.iter().find(|(name, _)| ends_in(name, label) || ends_in(label, name)));
        found.map(|(_, value)| value.as_slice())
    }
}

impl Editor for Restorer {
    fn edits(&self, text: &[u8]) -> Vec<Edit> {
        let edits = MARK.captures_iter(text).filter_map(|groups| {
            let (mut range, label) = (groups.get(0)?.range(), groups[1].to_str().ok()?);
            let value = self.value(label)?;
            let replacement = forms::spell(value, groups[2].to_str().ok()?).filter(|text| !text.contains(&0))?;
            // A padded mark lies in content whose length must stay.
            let padding = text[range.end..].iter().take_while(|byte| **byte == PADDING).count();
            if padding > 0 {
                range.end = Some(range.start + replacement.len()).filter(|end| *end == range.end + padding)?;
            }
            let before = &text[range.start.saturating_sub(MARK_REACH)..range.start];
            let around = [before, value, text.get(range.end..=range.end).unwrap_or_default()].concat();
            let secret = Secret::at(label, &around, before.len()..before.len() + value.len());
            let mut restored = locked(&self.restored);
            if !value.is_empty() && !restored.contains(&secret) {
                restored.push(secret);
            }
            Some(Edit { range, replacement })
        });
        edits.collect()
    }

    fn reach(&self) -> usize {
        MARK_REACH + self.values.iter().map(|(_, value)| 2 * value.len()).max().unwrap_or(0)
    }
}
