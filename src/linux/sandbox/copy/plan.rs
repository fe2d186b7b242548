//! What a private copy has to hold for a world.

use std::collections::{BTreeMap, HashSet};

use bstr::BString;

use crate::linux::process::protocol::DEVICE_LINKS;
use crate::linux::sandbox::Base;
use crate::linux::sandbox::order::UNKNOWN_TARGET;
use crate::linux::sandbox::unpack::{alike, is_there};
use crate::model::{Entry, Listed, ListedKind, Node, Tree, World, layer, path};

/// A smaller file, unless it is software, is copied: that costs little, and spares it the small ways in which a lent file differs.
const SMALLEST_LENT: u64 = 256 << 10;

/// The world's files, a stand-in for each name that was only listed, and a place for each thing that is `shared`.
pub fn files(world: &World, shared: &BTreeMap<BString, BString>) -> Tree {
    let mut plan = World::default();
    plan.files.insert("/".into(), Entry::new(Node::Dir, 0o755, 0));
    for (path, entry) in world.files.iter().filter(|(_, entry)| is_there(entry)) {
        let bare = Entry::new(entry.node.clone(), entry.mode, entry.mtime);
        plan.files.insert(path.clone(), Entry { denied: entry.denied, same_as: entry.same_as.clone(), ..bare });
        let names = entry.order.iter().flatten().filter(|_| entry.is_dir());
        for Listed(name, kind) in names {
            let listed = path::join(path, name);
            if world.files.get(&listed).is_none_or(|known| known.node == Node::Device) {
                plan.files.insert(listed, stand_in(*kind, entry.mtime));
            }
        }
    }
    for (link, target) in DEVICE_LINKS {
        plan.put(link.as_bytes(), Entry::new(Node::Link(target.into()), 0o777, 0));
    }
    if !plan.files.get(b"/dev/shm".as_slice()).is_some_and(Entry::is_dir) {
        plan.put(b"/dev/shm", Entry::new(Node::Dir, 0o1777, 0));
    }
    for (target, source) in shared {
        // As a file first, which clears out what is below.
        plan.put(target, stand_in(ListedKind::File, 0));
        if path::as_path(source).is_dir() {
            plan.put(target, stand_in(ListedKind::Dir, 0));
        }
    }
    plan.mend_hard_links();
    plan.files
}

fn stand_in(kind: ListedKind, mtime: i64) -> Entry {
    match kind {
        ListedKind::File => Entry::new(Node::Outline(0), 0, mtime),
        ListedKind::Dir => Entry::new(Node::Dir, 0o755, mtime),
        ListedKind::Link => Entry::new(Node::Link(UNKNOWN_TARGET.into()), 0o777, mtime),
        ListedKind::Other => Entry::new(Node::Socket, 0, mtime),
    }
}

/// Reduces the software and the large files that the base has to empty ones, and returns where their content is.
pub fn lend(files: &mut Tree, base: &Base, layers: &[BString], project: &[u8]) -> BTreeMap<BString, BString> {
    let linked = hard_links(files);
    let mut lent = BTreeMap::new();
    for (path, entry) in files.iter_mut().filter(|(path, _)| !linked.contains(*path)) {
        let Node::File(content) = entry.node else { continue };
        let is_worth_it = base.is_image || content.size >= SMALLEST_LENT || layer::is_software(path, project);
        let is_readable = entry.mode & 0o400 != 0 && entry.denied & 4 == 0;
        let mut sources = layers.iter().map(|layer| path::join(layer, path::relative(path)));
        if is_worth_it
            && is_readable
            && base.files.get(path).is_some_and(|cached| alike(cached, entry))
            && let Some(source) = sources.find(|source| path::as_path(source).is_file())
        {
            entry.node = Node::Outline(0);
            lent.insert(path.clone(), source);
        }
    }
    lent
}

/// Every name of each file that has several.
pub fn hard_links(files: &Tree) -> HashSet<BString> {
    files.iter().filter_map(|(path, entry)| Some([path.clone(), entry.same_as.clone()?])).flatten().collect()
}
