//! Replays of bundles that no recording on this machine would give.

use std::path::Path;

use object::{Object, ObjectSegment};
use tempfile::TempDir;

use crate::model::{Entry, Node, World, path};
use crate::store::Staging;
use crate::{ReplayOptions, ReplayReport, Store, Verdict};

const PROGRAM: &[u8] = b"/home/example/knn";

/// Replays the example classifier after a change to its recorded world.
fn replay_altered(alter: impl FnOnce(&mut World, &Staging)) -> ReplayReport {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let staging = store.stage().unwrap();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("bundles/knn.evarc");
    let mut bundle = staging.resolve(example.as_os_str()).unwrap().bundle;
    alter(bundle.world.as_mut().unwrap(), &staging);
    crate::replay(&store, staging.commit_made_up(&bundle).unwrap().to_string(), &ReplayOptions::default()).unwrap()
}

#[test]
fn instructions_that_this_cpu_lacks_are_named() {
    const UNDEFINED_INSTRUCTION: [u8; 2] = [0x0f, 0x0b];
    let report = replay_altered(|world, staging| {
        world.hardware.insert("cpu:features".into(), "avx9000 sse2".into());
        let entry = world.files.get_mut(PROGRAM).unwrap();
        let mut program = staging.read(entry.content().unwrap()).unwrap();
        let elf = object::read::elf::ElfFile64::<object::Endianness>::parse(&*program).unwrap();
        let code = elf.segments().filter(|segment| segment.address() <= elf.entry()).last().unwrap();
        let start = (elf.entry() - code.address() + code.file_range().0) as usize;
        program[start..start + 2].copy_from_slice(&UNDEFINED_INSTRUCTION);
        entry.node = Node::File(staging.put_bytes(&program).unwrap());
    });
    assert_eq!(report.verdict, Verdict::Inconclusive);
    assert!(report.notes[0].text.ends_with("this CPU lacks, among: avx9000"), "{:?}", report.notes);
}

#[test]
fn links_where_the_sandbox_mounts_or_writes_do_not_lead_out_of_it() {
    let outside = TempDir::new().unwrap();
    let link = |target: &Path| Entry::new(Node::Link(path::of(target).into()), 0o777, 0);
    replay_altered(|world, _| {
        ["/dev", "/proc", "/sys"].iter().for_each(|place| world.put(place.as_bytes(), link(outside.path())));
        world.put(b"/home/example/results.csv", link(&outside.path().join("written")));
    });
    assert_eq!(std::fs::read_dir(outside.path()).unwrap().count(), 0);
}
