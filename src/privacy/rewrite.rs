//! Carries an editor over the names and texts of a world, and keeps its tree consistent.

use bstr::{BString, ByteSlice};

use super::edit::Editor;
use super::vault::command_line;
use crate::model::layer::is_software;
use crate::model::{Node, Tree, World, path};

pub struct Rewriter<'a, E> {
    pub editor: &'a E,
    pub project: &'a [u8],
}

impl<E: Editor> Rewriter<'_, E> {
    /// All but the content of files and streams.
    pub fn world(&self, world: &mut World) {
        self.settings(world);
        self.tree(&mut world.files);
    }

    pub fn settings(&self, world: &mut World) {
        let process = &mut world.process;
        if let Some(line) = self.editor.text(&command_line(&process.args)) {
            process.args = line.split_str("\0").take(process.args.len()).map(BString::from).collect();
        }
        for text in process.env.iter_mut().map(|variable| &mut variable.1).chain([&mut process.hostname]) {
            if let Some(edited) = self.editor.text(text) {
                *text = edited.into();
            }
        }
        if let Some(image) = &mut world.image {
            self.string(&mut image.name);
            if let Some(line) = self.editor.text(&command_line(&image.entry_point)) {
                image.entry_point = line.split_str("\0").take(image.entry_point.len()).map(BString::from).collect();
            }
        }
        self.path(&mut process.cwd);
        self.path(&mut world.project);
        for repository in &mut world.git {
            self.path(&mut repository.path);
            repository.remote.iter_mut().chain(&mut repository.branch).for_each(|text| self.string(text));
            repository.changed.iter_mut().for_each(|file| self.path(file));
            repository.changed.sort();
        }
    }

    fn string(&self, text: &mut String) {
        if let Some(edited) = self.editor.text(text.as_bytes()) {
            *text = edited.to_str_lossy().into_owned();
        }
    }

    pub fn tree(&self, tree: &mut Tree) {
        let mut moves = Vec::new();
        for (file, entry) in tree.iter_mut() {
            moves.extend(self.new_path(file).map(|new| (file.clone(), new)));
            if let Some(other) = &mut entry.same_as {
                self.path(other);
            }
            if let Node::Link(target) = &mut entry.node
                && (target.starts_with(b"/") || !is_software(file, self.project))
            {
                self.path(target);
            }
            if let Some(order) = entry.order.as_mut().filter(|_| !is_software(file, self.project)) {
                for listed in order {
                    self.path(&mut listed.0);
                }
            }
        }
        for (old, new) in moves {
            let Some(entry) = tree.remove(&old) else { continue };
            // Two outputs that were named after two secrets must both stay.
            let mut names = (1..)
                .map(|n| if n == 1 { new.clone() } else { [&new[..], format!("~{n}").as_bytes()].concat().into() });
            let free = names.find(|name| entry.is_dir() || !tree.contains_key(name));
            tree.insert(free.unwrap_or(new), entry);
        }
    }

    fn path(&self, file: &mut BString) {
        if let Some(new) = self.new_path(file) {
            *file = new;
        }
    }

    /// Name by name, so that what is in a folder follows it. Names inside installed software stay.
    fn new_path(&self, file: &[u8]) -> Option<BString> {
        self.editor.text(file)?;
        let mut start: usize = 0;
        let names = file.split_str("/").map(|name| {
            let folder = &file[..start.saturating_sub(1)];
            start += name.len() + 1;
            let is_kept = folder.starts_with(b"/") && is_software(folder, self.project);
            self.editor.text(name).filter(|new| !is_kept && path::is_name(new)).unwrap_or_else(|| name.to_vec())
        });
        Some(bstr::join("/", names).into()).filter(|new: &BString| new != file)
    }
}
