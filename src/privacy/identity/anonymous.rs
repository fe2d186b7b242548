//! Makes a bundle for double-blind review out of one that names its author.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::{Arc, LazyLock};

use bstr::BString;
use rayon::prelude::*;
use regex::bytes::Regex;

use super::marks::{Kind, Marks, is_own_script};
use super::pseudonyms::Pseudonyms;
use super::{matching, statements};
use crate::error::{Error, Result};
use crate::model::{Blob, Bundle, Entry, Node, Tree, World, layer, path};
use crate::privacy::content::{self, Reach};
use crate::privacy::edit::Editor;
use crate::privacy::inputs::{Masked, mask};
use crate::privacy::{files, git, pattern, texts};
use crate::store::Staging;
use crate::text::some_of;

const PLACES_NAMED: usize = 8;
const LARGEST_SCRIPT: u64 = 16 << 20;

pub struct Anonymous {
    /// It is still to be sealed, which gives it its own condition.
    pub bundle: Bundle,
    /// The project's files and data whose content was changed.
    pub rewritten: Vec<String>,
}

/// All of the bundle's content must be at hand. The same bundle always gives the same result.
pub fn anonymous(mut bundle: Bundle, staging: &Staging) -> Result<Anonymous> {
    let mut marks = Marks::of(&bundle, staging);
    if let Some(world) = &mut bundle.world {
        add_anyone_named(&mut marks, world, staging)?;
    }
    let everyone = Pseudonyms::new(&marks.0);
    let project = bundle.world.as_ref().map(|world| world.project.clone()).unwrap_or_default();
    let mut renamer = Renamer {
        // A remote has slashes in it, which a path must keep.
        in_paths: everyone.only(|mark| mark.kind == Kind::Home || !mark.text.contains(&b'/')),
        in_software: everyone.only(|mark| mark.kind == Kind::Home),
        everyone,
        project,
        staging,
        stuck: BTreeSet::new(),
    };
    let mut rewritten = Vec::new();
    if let Some(world) = &mut bundle.world {
        git::rewrite_stand_ins(world, staging, |body| renamer.everyone.text(body))?;
        let is_own = |file: &&BString| {
            let is_made_by_tools = path::has_component(file, &[".git", ".gitconfig", "__pycache__"]);
            !layer::is_software(file, &world.project) && !is_made_by_tools
        };
        let changed = renamer.content(&mut world.files)?;
        rewritten.extend(changed.iter().filter(is_own).map(|file| path::component_name(file, &world.project)));
        renamer.world(world)?;
    }
    for run in &mut bundle.runs {
        // A linker stamps a program with a digest of all that is in it, such as the paths for a debugger.
        for file in renamer.content(&mut run.outputs)? {
            if is_compiled(&run.outputs[&file], staging)? {
                let name = path::shown(&renamer.path(&file), &renamer.path(&renamer.project));
                bundle.rules.ignore_files.push(globset::escape(&name));
            }
        }
        renamer.tree(&mut run.outputs);
        renamer.stream("stdout", &mut run.stdout)?;
        renamer.stream("stderr", &mut run.stderr)?;
    }
    // Their keys are digests of lines that may hold a name.
    bundle.samples.iter_mut().for_each(|sample| sample.printed.clear());
    if let Some(evaluation) = &mut bundle.evaluation {
        evaluation.authors.clear();
    }
    texts::rewrite(&mut bundle, &|text| renamer.text(text.as_bytes()).to_string())?;

    let left = statements(&bundle).into_iter().filter(|(_, text)| !matching::find(text, &marks.0).is_empty());
    let stuck: Vec<_> = renamer.stuck.into_iter().chain(left.map(|(place, _)| place)).collect();
    if !stuck.is_empty() {
        return Err(Error::new(format!(
            "what identifies the author cannot be taken out of {}",
            some_of(&stuck, PLACES_NAMED)
        ))
        .with_hint(
            "an archive or another format with checksums cannot be edited: `evarc export` without --anonymous says \
             what it holds; record again without that, or with --withhold for the file",
        ));
    }
    Ok(Anonymous { bundle, rewritten })
}

/// Co-authors identify a paper too: whoever made the last commit, and any address in the command or the scripts.
fn add_anyone_named(marks: &mut Marks, world: &mut World, staging: &Staging) -> Result<()> {
    static PERSON: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^(?:author|committer|tagger|[\w-]+-by:) ([^<\n]*)<([^>\n]*)>"));
    git::rewrite_stand_ins(world, staging, |body| {
        for (_, [name, address]) in PERSON.captures_iter(body).map(|groups| groups.extract()) {
            marks.add(Kind::Name, name);
            marks.add(Kind::Email, address);
        }
        None
    })?;
    let mut add = |text: &[u8]| matching::addresses(text).for_each(|place| marks.add(Kind::Email, &text[place]));
    world.process.args.iter().chain(world.process.env.iter().map(|variable| &variable.1)).for_each(|text| add(text));
    for (_, entry) in world.files.iter().filter(|(file, entry)| entry.package.is_none() && is_own_script(file, world)) {
        if let Some(content) = entry.held_content().filter(|content| content.size <= LARGEST_SCRIPT) {
            add(&staging.read(content)?);
        }
    }
    Ok(())
}

fn is_compiled(entry: &Entry, staging: &Staging) -> Result<bool> {
    let mut start = Vec::new();
    if let Some(content) = entry.content() {
        staging.open(content)?.take(8).read_to_end(&mut start)?;
    }
    Ok(start.starts_with(b"\x7fELF") || start.starts_with(b"!<arch>"))
}

struct Renamer<'a> {
    everyone: Pseudonyms,
    in_paths: Pseudonyms,
    /// Installed software knows where it lies. Any other name in it is a stranger's, or a word.
    in_software: Pseudonyms,
    project: BString,
    staging: &'a Staging,
    /// The places whose content cannot be edited.
    stuck: BTreeSet<String>,
}

impl Renamer<'_> {
    fn text(&self, text: &[u8]) -> BString {
        self.everyone.text(text).unwrap_or_else(|| text.into()).into()
    }

    fn path(&self, file: &[u8]) -> BString {
        let library =
            path::ancestors(file).filter(|dir| files::is_library(&path::join(dir, "-"), &self.project)).last();
        let (own, rest) = file.split_at(library.map_or(file.len(), |dir| dir.len()));
        [&self.in_paths.text(own).unwrap_or_else(|| own.into()), rest].concat().into()
    }

    fn world(&mut self, world: &mut World) -> Result<()> {
        let World { project, process, hardware, git, files, chance, http, image, packages: _ } = world;
        if let Some(image) = image {
            image.name = self.text(image.name.as_bytes()).to_string();
            image.entry_point.iter_mut().for_each(|word| *word = self.text(word));
        }
        if let Some(traffic) = http {
            traffic.trust = self.path(&traffic.trust);
            traffic.spared.iter_mut().for_each(|host| *host = self.text(host.as_bytes()).to_string());
            for exchange in Arc::make_mut(&mut traffic.exchanges) {
                let was_masked = exchange.reply.as_ref().is_some_and(|reply| reply.masked);
                if !crate::privacy::http::edit(exchange, &self.everyone, |_| false, self.staging)? {
                    self.stuck.insert(exchange.request.key().to_string());
                }
                exchange.reply.iter_mut().for_each(|reply| reply.masked = was_masked);
            }
        }
        if let Some(entropy) = &mut chance.entropy {
            // It tells how long the user's name is.
            entropy.padding.clear();
        }
        for stream in &mut process.streams {
            let name = stream.name();
            stream.input.as_mut().map(|input| self.stream(&name, input)).transpose()?;
        }
        let values = process.env.iter_mut().map(|variable| &mut variable.1);
        for text in process.args.iter_mut().chain(values).chain([&mut process.hostname]) {
            *text = self.text(text);
        }
        for repository in git {
            repository.remote = None;
            repository.branch = repository.branch.as_ref().map(|branch| self.text(branch.as_bytes()).to_string());
            for file in repository.changed.iter_mut().chain([&mut repository.path]) {
                *file = self.path(file);
            }
            repository.changed.sort();
        }
        for fact in hardware.values_mut() {
            *fact = self.text(fact.as_bytes()).to_string();
        }
        (*project, process.cwd) = (self.path(project), self.path(&process.cwd));
        self.tree(files);
        Ok(())
    }

    fn tree(&self, tree: &mut Tree) {
        for (file, mut entry) in std::mem::take(tree) {
            for listed in entry.order.iter_mut().flatten() {
                listed.0 = path::name(&self.path(&path::join(&file, &listed.0))).into();
            }
            if let Node::Link(target) = &mut entry.node
                && (target.starts_with(b"/") || !files::is_library(&file, &self.project))
            {
                *target = self.path(target);
            }
            entry.same_as = entry.same_as.map(|other| self.path(&other));
            tree.insert(self.path(&file), entry);
        }
    }

    /// Returns the files that were changed.
    fn content(&mut self, tree: &mut Tree) -> Result<Vec<BString>> {
        let edited = tree.par_iter().filter_map(|(file, entry)| {
            let is_foreign =
                entry.package.is_some() && !path::is_within(file, "/etc") || files::is_library(file, &self.project);
            let edit = |content| match is_foreign {
                true if !self.surface_holds_home(content)? => Ok(Masked::Unchanged),
                true => mask(content, &self.in_software, |_| false, self.staging),
                false => mask(content, &self.everyone, |_| false, self.staging),
            };
            Some(edit(entry.held_content()?).map(|masked| (file.clone(), masked)))
        });
        let mut rewritten = Vec::new();
        for (file, masked) in edited.collect::<Result<Vec<_>>>()? {
            let name = || path::component_name(&file, &self.project);
            match masked {
                Masked::Unchanged => {}
                Masked::Unfit => drop(self.stuck.insert(name())),
                Masked::To(content) => {
                    rewritten.push(file.clone());
                    tree.entry(file).and_modify(|entry| entry.node = Node::File(content));
                }
            }
        }
        Ok(rewritten)
    }

    fn surface_holds_home(&self, content: Blob) -> Result<bool> {
        let mut holds = false;
        content::read(self.staging.open(content)?, Reach::Surface, |piece| {
            holds |= !self.in_software.edits(piece.bytes).is_empty()
        })?;
        Ok(holds)
    }

    fn stream(&mut self, name: &str, content: &mut Blob) -> Result<()> {
        match mask(*content, &self.everyone, |_| false, self.staging)? {
            Masked::Unchanged => {}
            Masked::To(edited) => *content = edited,
            Masked::Unfit => drop(self.stuck.insert(name.into())),
        }
        Ok(())
    }
}
