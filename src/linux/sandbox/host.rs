//! A recorded project on this machine's software, or on an image's.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use super::rootfs::Rootfs;
use crate::linux::process::Bind;
use crate::model::path::{self, as_path};
use crate::model::{Entry, Layer, Node, World, layer};

/// What installed software keeps outside the system's folders.
const GENERATED: &[&str] = &["/var/cache/fontconfig", "/var/lib/texmf"];
/// What the programs in a `bin` folder look for beside it.
const BESIDE_PROGRAMS: &[&str] =
    &["conda-meta", "include", "lib", "lib64", "libexec", "pyvenv.cfg", "version", "versions"];
/// Likewise, except in a home folder, where these hold the user's own files.
const BESIDE_INSTALLED_PROGRAMS: &[&str] =
    &["etc", "share", "ssl", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"];

/// Where software is taken from: an image, or this machine.
#[derive(Clone, Copy)]
struct Donor<'a>(Option<&'a Rootfs>);

impl Donor<'_> {
    fn variable(self, name: &str) -> BString {
        match self.0 {
            Some(image) => image.variables().into_iter().rfind(|it| it.0 == name).map(|it| it.1).unwrap_or_default(),
            None => path::of(&std::env::var_os(name).unwrap_or_default()).into(),
        }
    }

    /// Where this machine has it. A link at its end is not followed.
    fn real(self, place: &[u8]) -> PathBuf {
        let within =
            self.0.zip(path::parent(place)).map(|(image, dir)| image.locate(dir).join(as_path(path::name(place))));
        within.unwrap_or_else(|| as_path(place).into())
    }

    /// Without links, as the donor's own programs would name it. `None` if nothing is there.
    fn canonical(self, place: &Path) -> Option<PathBuf> {
        let Some(image) = self.0 else { return place.canonicalize().ok() };
        let real = Some(image.locate(path::of(place))).filter(|real| real.exists())?;
        Some(Path::new("/").join(real.strip_prefix(image.folder()).ok()?))
    }
}

/// The world without its software, and what to mount in its place.
pub fn adopt(recorded: &World, image: Option<&Rootfs>) -> (World, Vec<Bind>) {
    let donor = Donor(image);
    let mut world = recorded.clone();
    let mut software: BTreeSet<BString> =
        layer::SYSTEM_FOLDERS.iter().chain(GENERATED).map(|folder| BString::from(*folder)).collect();
    world.process.env.retain(|variable| !layer::LOCATORS.iter().any(|name| variable.0 == *name));
    for name in layer::LOCATORS {
        let here = donor.variable(name);
        let of_project = recorded.process.variable(name).into_iter().flat_map(|value| value.split_str(":"));
        let mut places: Vec<&[u8]> = of_project.filter(|place| is_project_code(place, recorded)).collect();
        for place in here.split_str(":").filter(|place| place.starts_with(b"/")) {
            software.extend(installation(as_path(place), recorded, donor));
            if !places.contains(&place) {
                places.push(place);
            }
        }
        if !places.is_empty() {
            world.process.set_variable(*name, places.join(&b':'));
        }
    }
    let is_replaced = |path: &BString, entry: &Entry| {
        let is_shared = software.iter().any(|folder| path::is_within(path, folder));
        let is_support = layer::of_file(path, entry, &recorded.project) == Layer::Support;
        let is_installed = entry.package.is_some() || layer::is_software(path, &recorded.project);
        let is_home_of_project = path::is_within(&recorded.process.cwd, path);
        !is_home_of_project && (is_shared && is_support || is_installed && !path::is_within(path, &recorded.project))
    };
    let kept: Vec<_> =
        recorded.files.iter().filter(|(path, entry)| entry.exists() && !is_replaced(path, entry)).collect();
    let above: BTreeSet<_> = kept.iter().flat_map(|(path, _)| path::ancestors(path)).collect();
    world.files.retain(|path, entry| !is_replaced(path, entry) || above.contains(path.as_bstr()));
    world.packages.retain(|name, _| kept.iter().any(|(_, entry)| entry.package.as_ref() == Some(name)));

    let mut sharing = Sharing { world, donor, binds: Vec::new(), private: BTreeSet::new() };
    if image.is_none() {
        find_private("/etc".as_ref(), &mut sharing.private);
    }
    software.iter().for_each(|folder| sharing.share(folder));
    sharing.world.mend_hard_links();
    (sharing.world, sharing.binds)
}

fn is_project_code(place: &[u8], world: &World) -> bool {
    let place = path::absolute(&world.process.cwd, place);
    let is_environment = ["../pyvenv.cfg", "pyvenv.cfg", "../lib/python3"].iter().any(|mark| {
        let mark = path::absolute(&place, mark.as_bytes());
        world.files.range(mark.clone()..).next().is_some_and(|(path, entry)| path.starts_with(&mark) && entry.exists())
    });
    path::is_within(&place, &world.project) && !is_environment && !layer::is_software(&place, &world.project)
}

/// What has to be visible for the software at `place` to work. Never a whole home, nor the project.
fn installation(place: &Path, world: &World, donor: Donor) -> Vec<BString> {
    let home = std::env::home_dir().unwrap_or_default();
    let mut parts = vec![place.to_owned()];
    if let Some(prefix) = place.parent().filter(|_| ["bin", "sbin", "shims"].iter().any(|name| place.ends_with(name))) {
        let is_personal = prefix == home || prefix == home.join(".local");
        let beside = BESIDE_PROGRAMS.iter().chain(BESIDE_INSTALLED_PROGRAMS.iter().filter(|_| !is_personal));
        parts.extend(beside.map(|name| prefix.join(name)));
        // A virtual environment holds only a link to its interpreter.
        let interpreter = donor.canonical(&prefix.join("pyvenv.cfg")).and(donor.canonical(&place.join("python")));
        let base = interpreter.as_deref().and_then(|interpreter| interpreter.parent()?.parent());
        parts.extend(base.into_iter().flat_map(|base| ["bin", "lib"].map(|name| base.join(name))));
    }
    let with_targets = parts.into_iter().flat_map(|part| Some([donor.canonical(&part)?, part])).flatten();
    let is_fit = |part: &BString| {
        !home.starts_with(as_path(part)) && !path::is_within(&world.project, part) && !is_project_code(part, world)
    };
    with_targets.map(|part| path::absolute(b"/", path::of(&part))).filter(is_fit).collect()
}

/// What others may not read. It matters when the reviewer is root, who owns it.
fn find_private(dir: &Path, private: &mut BTreeSet<BString>) {
    for found in fs::read_dir(dir).into_iter().flatten().flatten() {
        match found.metadata() {
            Ok(metadata) if metadata.mode() & 0o004 == 0 => drop(private.insert(path::of(&found.path()).into())),
            Ok(metadata) if metadata.is_dir() => find_private(&found.path(), private),
            _ => {}
        }
    }
}

struct Sharing<'a> {
    world: World,
    donor: Donor<'a>,
    binds: Vec<Bind>,
    private: BTreeSet<BString>,
}

impl Sharing<'_> {
    /// A folder that holds something kept or private is shared name by name.
    fn share(&mut self, place: &BString) {
        let is_covered = |dir: &[u8]| {
            self.binds.iter().any(|bind| bind.target == dir)
                || self.world.files.get(dir.as_bstr()).is_some_and(|entry| entry.exists() && !entry.is_dir())
        };
        let real = self.donor.real(place);
        let Ok(found) = fs::symlink_metadata(&real) else { return };
        if self.private.contains(place) || is_covered(place) || path::ancestors(place).any(|dir| is_covered(dir)) {
            return;
        }
        let holds_kept =
            path::range_below(&self.world.files, place).any(|(_, entry)| entry.exists() && !entry.is_dir());
        let holds_private = self.private.iter().any(|private| path::is_within(private, place));
        if let Ok(target) = fs::read_link(&real) {
            if !holds_kept {
                self.world.put(place, Entry::new(Node::Link(path::of(&target).into()), 0o777, 0));
            }
        } else if *place == self.world.project {
            // The project stays as it was recorded.
        } else if found.is_dir() && (holds_kept || holds_private || path::is_within(&self.world.process.cwd, place)) {
            self.world.put(place, Entry::new(Node::Dir, 0o755, 0));
            let names = fs::read_dir(&real).into_iter().flatten().flatten();
            names.for_each(|name| self.share(&path::join(place, path::of(&name.file_name()))));
        } else if found.is_dir() || found.is_file() {
            self.binds.push(Bind { source: path::of(&real).into(), target: place.clone() });
        }
    }
}
