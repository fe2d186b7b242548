//! Notices, without tracing, when a command opens a file whose content its world does not have.
//!
//! Such a file was only listed or looked at when the world was recorded, and reads as empty or as zeroes.

use std::collections::{BTreeSet, HashMap};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use bstr::{BStr, BString};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::model::{ListedKind, Node, World, layer, path};

pub struct Placeholders {
    files: BTreeSet<BString>,
    /// `None` where this machine allows no more watches.
    watch: Option<Watch>,
}

struct Watch {
    events: OwnedFd,
    folders: HashMap<i32, BString>,
}

impl Watch {
    fn start(root: BorrowedFd, folders: BTreeSet<&BStr>) -> Option<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let mut watched = HashMap::new();
        for dir in folders {
            let place = path::join(format!("/proc/self/fd/{}", root.as_raw_fd()).as_bytes(), path::relative(dir));
            match inotify::add_watch(&events, place.as_slice(), WatchFlags::OPEN | WatchFlags::CLOSE_WRITE) {
                Ok(number) => drop(watched.insert(number, dir.to_owned())),
                Err(Errno::NOSPC | Errno::NOMEM) => return None,
                // The command cannot read what is in it either.
                Err(_) => {}
            }
        }
        Some(Self { events, folders: watched })
    }
}

impl Placeholders {
    /// `None` where there is none.
    pub fn watch(root: BorrowedFd, world: &World) -> Option<Self> {
        let mut files = BTreeSet::new();
        for (path, entry) in world.files.iter().filter(|(path, _)| !layer::is_software(path, &world.project)) {
            let listed = entry.order.iter().flatten().filter(|listed| entry.is_dir() && listed.1 == ListedKind::File);
            files.extend(
                listed.map(|listed| path::join(path, &listed.0)).filter(|file| !world.files.contains_key(file)),
            );
            files.extend(matches!(entry.node, Node::Outline(1..)).then(|| path.clone()));
        }
        files.first()?;
        let watch = Watch::start(root, files.iter().filter_map(|file| path::parent(file)).collect());
        Some(Self { files, watch })
    }

    /// Those that were opened, and not for writing. `None` if some may have gone unnoticed.
    pub fn read(self) -> Option<BTreeSet<BString>> {
        let Watch { events, folders } = self.watch?;
        let (mut opened, mut written) = (BTreeSet::new(), BTreeSet::new());
        let mut buffer = [MaybeUninit::uninit(); 1 << 14];
        let mut reader = inotify::Reader::new(&events, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return None;
            }
            let file =
                folders.get(&event.wd()).zip(event.file_name()).map(|(dir, name)| path::join(dir, name.to_bytes()));
            let set = if event.events().contains(ReadFlags::OPEN) { &mut opened } else { &mut written };
            set.extend(file.filter(|file| self.files.contains(file)));
        }
        Some(&opened - &written)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::fd::AsFd;

    use super::*;
    use crate::model::Entry;

    #[test]
    fn more_events_than_the_kernel_queues_leave_the_answer_open() {
        let (root, mut world) = (tempfile::tempdir().unwrap(), World::default());
        world.files.insert("/hollow".into(), Entry::new(Node::Outline(1), 0o644, 0));
        let [hollow, a, b] = ["hollow", "a", "b"].map(|name| root.path().join(name));
        [&hollow, &a, &b].iter().for_each(|file| fs::write(file, "x").unwrap());
        let read_after = |others: usize| {
            let watch = Placeholders::watch(File::open(root.path()).unwrap().as_fd(), &world).unwrap();
            [&a, &b].into_iter().cycle().take(others).chain([&hollow]).for_each(|file| drop(File::open(file)));
            watch.read()
        };
        let queued = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        assert_eq!(read_after(2), Some(["/hollow".into()].into()));
        assert_eq!(read_after(queued.trim().parse().unwrap()), None);
    }
}
