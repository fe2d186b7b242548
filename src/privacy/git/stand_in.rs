//! Makes the objects that stand in for a repository's history.
//!
//! HEAD's commit and its trees are whole. Older commits and tags keep their ids, parents and dates, which is all that
//! `git describe` walks. Of their authors and messages, and of the old versions of changed files, only those lines stay
//! that the bundle holds anyway, in an output or in the work tree.
//!
//! Git checks the id of an object that a ref points at, so each of those gets a true copy under `refs/replace`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use super::index::{self, Tracked};
use super::pack::{self, Id, Kind, Object, Objects};
use crate::error::Result;
use crate::model::{Entry, Node, Run, World, path};
use crate::privacy::edit::Editor;
use crate::privacy::find::{self, Source};
use crate::privacy::mask::{Inputs, Masker, Outputs, PLAIN_MARK};
use crate::privacy::mentions::{Mentions, Names};
use crate::privacy::{Host, pattern};
use crate::store::Staging;

const MOST_COMMITS: usize = 50_000;
/// The newest commits, of which a run may have printed something.
const MOST_QUOTED: usize = 500;
const MOST_CHANGED_FILES: usize = 1000;
const LARGEST_CHANGED_FILE: usize = 1 << 20;
const USUAL_ABBREVIATION: usize = 7;

/// By name.
type Files = BTreeSet<(BString, Id)>;

/// What the refs and indexes that the run read say, before any secret in them is masked.
pub struct Repository {
    pub git_dir: BString,
    heads: BTreeSet<Id>,
    tips: BTreeSet<Id>,
    /// Each with its path in the work tree.
    tracked: Vec<(BString, Tracked)>,
}

impl Repository {
    pub(super) fn of(git_dir: &BString, world: &World, staging: &Staging) -> Result<Self> {
        static ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\^?([0-9a-f]{64}|[0-9a-f]{40})\b(?: (\S+))?"));
        let mut refs: BTreeMap<BString, BString> = BTreeMap::new();
        let mut tips = BTreeSet::new();
        for (file, entry) in path::range_below(&world.files, git_dir) {
            let name = path::below(file, git_dir).unwrap_or_default();
            let is_ref = name.starts_with(b"refs/") || name.ends_with(b"HEAD") || name == "packed-refs";
            let is_own = !path::has_component(name, &["logs"]) && !name.starts_with(b"modules/");
            let Some(content) = entry.held_content().filter(|_| is_ref && is_own) else { continue };
            let text = staging.read(content)?;
            for groups in ID.captures_iter(&text) {
                tips.extend(hex::decode(&groups[1]));
                if let Some(packed) = groups.get(2).filter(|_| name == "packed-refs") {
                    refs.entry(packed.as_bytes().into()).or_insert_with(|| groups[1].into());
                }
            }
            refs.insert(name.into(), text.trim().into());
        }
        let resolve = |target: &BString| match target.strip_prefix(b"ref: ") {
            Some(name) => hex::decode(refs.get(name.as_bstr())?).ok(),
            None => hex::decode(target).ok(),
        };
        let heads = refs.iter().filter(|(name, _)| path::name(name) == "HEAD" && !name.starts_with(b"refs/"));
        let heads = heads.filter_map(|(_, target)| resolve(target)).collect();

        let mut tracked = Vec::new();
        for (top, own_dir) in index::work_trees(world, staging) {
            let is_own = own_dir == *git_dir || path::is_within(&own_dir, path::join(git_dir, "worktrees"));
            if let Some(content) =
                world.files.get(&path::join(&own_dir, "index")).and_then(Entry::held_content).filter(|_| is_own)
            {
                let entries = index::entries(&staging.read(content)?).into_iter().flatten();
                tracked.extend(entries.map(|entry| (path::join(&top, &entry.name), entry)));
            }
        }
        Ok(Self { git_dir: git_dir.clone(), heads, tips, tracked })
    }

    /// The outputs and the files of the world must be masked already.
    pub fn add_stand_in(
        mut self,
        host: &dyn Host,
        masker: &Masker,
        world: &mut World,
        runs: &[Run],
        mentions: Mentions,
    ) -> Result<()> {
        let git = Git { host, git_dir: &self.git_dir };
        if self.heads.is_empty() {
            // Refs in a reftable are not read here.
            self.heads = git
                .ids(&["rev-parse", "--verify", "--quiet", "HEAD"], [].iter())
                .unwrap_or_default()
                .into_iter()
                .collect();
            self.tips.extend(git.ids(&["for-each-ref", "--format=%(objectname)"], [].iter())?);
        }
        self.tips.extend(self.heads.iter().cloned());
        let most = format!("--max-count={MOST_COMMITS}");
        let commits = git.ids(&["rev-list", "--ignore-missing", &most, "--stdin"], self.tips.iter())?;
        let (trees, committed) = git.trees(&self.heads)?;
        let changed = self.changed_blobs(&committed);
        let mut objects = git.objects(commits.iter().chain(&self.tips).chain(&trees).chain(&changed))?;
        // A tag points at its commit as a ref does.
        self.tips.extend(
            objects
                .values()
                .filter(|it| it.kind == Kind::Tag)
                .filter_map(|tag| hex::decode(tag.body.get(7..)?.lines().next()?).ok()),
        );

        let is_whole = |id: &Id, Object { kind, body }: &Object| {
            let has_secret = || Outputs(masker).text(body).is_some() || !find::find(body, Source::Text).is_empty();
            *kind == Kind::Tree || self.heads.contains(id) && !has_secret()
        };
        let shown =
            |line: &[u8]| BString::from(Outputs(masker).text(line.trim()).unwrap_or_else(|| line.trim().into()));
        let recent: HashSet<&Id> = commits.iter().take(MOST_QUOTED).collect();
        let mut to_cut: Vec<_> = objects.iter_mut().filter(|(id, object)| !is_whole(id, object)).collect();
        let mut quoted = Names::new();
        for (_, object) in to_cut.iter_mut().filter(|(id, object)| object.kind != Kind::Commit || recent.contains(id)) {
            cut(object, &mut |line| quoted.insert(shown(line)));
        }
        let mut known = mentions.in_outputs(&quoted, runs)?;
        for (file, _) in self.tracked.iter().filter(|(_, tracked)| changed.contains(&tracked.id)) {
            let content = world.files.get(file).and_then(Entry::held_content);
            if let Some(content) = content.filter(|content| content.size <= LARGEST_CHANGED_FILE as u64) {
                known.extend(mentions.staging.read(content)?.lines().map(shown));
            }
        }
        for (_, object) in to_cut {
            let body = cut(object, &mut |line| known.contains(&shown(line)));
            object.body = Inputs(masker).text(&body).unwrap_or(body);
        }
        self.keep_abbreviation(&git, world, mentions.staging)?;
        install(&self.git_dir, objects, &self.tips, world, mentions.staging)
    }

    /// Both versions of each file that differs between HEAD, the index and the work tree.
    fn changed_blobs(&self, committed: &Files) -> BTreeSet<Id> {
        let indexed: BTreeSet<_> = self.tracked.iter().map(|(_, it)| (it.name.clone(), it.id.clone())).collect();
        let staged = indexed.symmetric_difference(committed).map(|(_, id)| id).filter(|_| !indexed.is_empty());
        let unstaged = self.tracked.iter().filter(|(_, it)| it.is_in_doubt()).map(|(_, it)| &it.id);
        staged.chain(unstaged).take(MOST_CHANGED_FILES).cloned().collect()
    }

    /// Git shortens ids by how many objects there are.
    fn keep_abbreviation(&self, git: &Git, world: &mut World, staging: &Staging) -> Result<()> {
        let Some(head) = self.heads.first() else { return Ok(()) };
        let length = git.host.git(git.git_dir, &["rev-parse", "--short", &hex::encode(head)], b"")?.trim().len();
        let config = world.files.get_mut(&path::join(&self.git_dir, "config"));
        if let Some(entry) = config.filter(|_| length > USUAL_ABBREVIATION)
            && let Some(content) = entry.held_content()
        {
            let setting = format!("\n[core]\n\tabbrev = {length}\n");
            entry.node = Node::File(staging.put_bytes(&[staging.read(content)?, setting.into()].concat())?);
        }
        Ok(())
    }
}

/// The body of an object with only those names, addresses and lines of text that `is_known` accepts.
fn cut(Object { kind, body }: &Object, is_known: &mut dyn FnMut(&[u8]) -> bool) -> Vec<u8> {
    static PERSON: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(author|committer|tagger) ([^<]*?) ?<([^>]*)>(.*)"));
    let (head, text) = match kind {
        Kind::Tree => return body.clone(),
        Kind::Blob if body.contains(&0) || body.len() > LARGEST_CHANGED_FILE => return vec![0],
        Kind::Blob => (&b""[..], &body[..]),
        Kind::Commit | Kind::Tag => body.split_once_str("\n\n").unwrap_or((body, b"")),
    };
    let mut known_or =
        |text: &[u8], other: &str| if text.trim().is_empty() || is_known(text) { text.to_vec() } else { other.into() };
    let mut cut = Vec::new();
    for line in head.lines() {
        if let Some(groups) = PERSON.captures(line) {
            let (name, address) = (known_or(&groups[2], "withheld"), known_or(&groups[3], ""));
            cut.extend([&groups[1], b" ", &name, b" <", &address, b">", &groups[4], b"\n"].concat());
        } else if ["tree ", "parent ", "object ", "type ", "tag "].iter().any(|start| line.starts_with_str(start)) {
            cut.extend([line, b"\n"].concat());
        }
    }
    cut.extend((*kind != Kind::Blob).then_some(b'\n'));
    let blank = if *kind == Kind::Blob { format!("{PLAIN_MARK}\n") } else { String::new() };
    cut.extend(text.lines_with_terminator().flat_map(|line| known_or(line, &blank)));
    cut
}

fn install(
    git_dir: &[u8],
    mut objects: Objects,
    tips: &BTreeSet<Id>,
    world: &mut World,
    staging: &Staging,
) -> Result<()> {
    let Some(id_length) = objects.keys().next().map(Vec::len) else { return Ok(()) };
    let mtime = world.files.get(git_dir.as_bstr()).map_or(0, |entry| entry.mtime);
    let mut put = |folder: &str, name: &str, content: &[u8]| {
        let folder = path::join(git_dir, folder);
        if world.files.get(&folder).is_none_or(|entry| !entry.is_dir() || entry.order.is_none()) {
            world.put(&folder, Entry { order: Some(Vec::new()), ..Entry::new(Node::Dir, 0o755, mtime) });
        }
        world.put(&path::join(&folder, name), Entry::new(Node::File(staging.put_bytes(content)?), 0o644, mtime));
        Result::<()>::Ok(())
    };
    for id in tips {
        let Some(object) = objects.get(id).filter(|object| object.id(id_length) != *id).cloned() else { continue };
        put("refs/replace", &hex::encode(id), format!("{}\n", hex::encode(object.id(id_length))).as_bytes())?;
        objects.insert(object.id(id_length), object);
    }
    let [pack, index] = pack::write(&objects, id_length)?;
    put("objects/pack", &format!("{}.pack", pack::NAME), &pack)?;
    put("objects/pack", &format!("{}.idx", pack::NAME), &index)
}

/// Lets `edit` change the commits, tags and files in each stand-in of a sealed world.
pub fn rewrite_stand_ins(
    world: &mut World,
    staging: &Staging,
    mut edit: impl FnMut(&[u8]) -> Option<Vec<u8>>,
) -> Result<()> {
    let ending = format!("/objects/pack/{}.pack", pack::NAME);
    let git_dirs: Vec<BString> =
        world.files.keys().filter_map(|file| Some(file.strip_suffix(ending.as_bytes())?.into())).collect();
    for git_dir in git_dirs {
        let read = |file: &BString| staging.read(world.files.get(file)?.held_content()?).ok();
        let part = |ending| read(&path::join(&git_dir, format!("objects/pack/{}.{ending}", pack::NAME)));
        let Some(mut objects) = part("pack").zip(part("idx")).and_then(|(pack, index)| pack::read(&pack, &index))
        else {
            continue;
        };
        let mut tips = BTreeSet::new();
        for (file, _) in path::range_below(&world.files, &path::join(&git_dir, "refs/replace")) {
            tips.extend(hex::decode(path::name(file)));
            objects.remove(&read(file).and_then(|copy| hex::decode(copy.trim()).ok()).unwrap_or_default());
        }
        let mut is_edited = false;
        for (id, object) in objects.iter_mut().filter(|(_, object)| object.kind != Kind::Tree) {
            if let Some(body) = edit(&object.body) {
                tips.extend((object.kind != Kind::Blob && object.id(id.len()) == *id).then(|| id.clone()));
                object.body = body;
                if object.kind != Kind::Blob {
                    // A signature names its key.
                    object.body = cut(object, &mut |_| true);
                }
                is_edited = true;
            }
        }
        if is_edited {
            install(&git_dir, objects, &tips, world, staging)?;
        }
    }
    Ok(())
}

struct Git<'a> {
    host: &'a dyn Host,
    git_dir: &'a [u8],
}

impl Git<'_> {
    fn ask<'i>(&self, args: &[&str], ids: impl Iterator<Item = &'i Id>) -> Result<Vec<u8>> {
        let input: String = ids.map(|id| hex::encode(id) + "\n").collect();
        self.host.git(self.git_dir, args, input.as_bytes())
    }

    fn ids<'i>(&self, args: &[&str], ids: impl Iterator<Item = &'i Id>) -> Result<Vec<Id>> {
        Ok(self.ask(args, ids)?.lines().flat_map(hex::decode).collect())
    }

    /// The trees of these commits, and their files by name.
    fn trees(&self, commits: &BTreeSet<Id>) -> Result<(Vec<Id>, Files)> {
        let (mut trees, mut files) = (Vec::new(), BTreeSet::new());
        for commit in commits.iter().map(hex::encode) {
            trees.extend(self.ids(&["rev-parse", &format!("{commit}^{{tree}}")], [].iter())?);
            for record in self.ask(&["ls-tree", "-r", "-t", "-z", "--full-tree", &commit], [].iter())?.split_str("\0") {
                let Some((facts, name)) = record.split_once_str("\t") else { continue };
                match facts.fields().collect::<Vec<_>>()[..] {
                    [_, b"tree", id] => trees.extend(hex::decode(id)),
                    [_, b"blob", id] => files.extend(hex::decode(id).map(|id| (name.into(), id))),
                    _ => {}
                }
            }
        }
        Ok((trees, files))
    }

    /// Those that the repository has. A large file comes without its content.
    fn objects<'i>(&self, ids: impl Iterator<Item = &'i Id>) -> Result<Objects> {
        let facts = |line: &[u8]| match line.fields().collect::<Vec<_>>()[..] {
            [id, kind, size] => {
                Some((hex::decode(id).ok()?, Kind::named(kind)?, size.to_str().ok()?.parse::<usize>().ok()?))
            }
            _ => None,
        };
        let mut objects = Objects::new();
        let mut wanted = Vec::new();
        for (id, kind, size) in
            self.ask(&["cat-file", "--batch-check"], BTreeSet::from_iter(ids).into_iter())?.lines().filter_map(facts)
        {
            if kind == Kind::Blob && size > LARGEST_CHANGED_FILE {
                objects.insert(id, Object { kind, body: vec![0] });
            } else {
                wanted.push(id);
            }
        }
        let printed = self.ask(&["cat-file", "--batch"], wanted.iter())?;
        let mut rest = &printed[..];
        while let Some((line, after)) = rest.split_once_str("\n")
            && let Some((id, kind, size)) = facts(line)
            && let Some((body, after)) = after.split_at_checked(size)
        {
            objects.insert(id, Object { kind, body: body.to_vec() });
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(objects)
    }
}
