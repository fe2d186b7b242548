//! What goes in comes out, and nothing else is kept.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;

use super::*;
use crate::store::digest_cache::{FileKey, Meaning, SETTLING_TIME};
use crate::store::pack::SMALL;

#[test]
fn objects_of_every_size_read_back_before_and_after_a_commit() {
    let backend = Backend::new();
    let staging = backend.stage();
    let contents = [0, 1, SMALL as usize, SMALL as usize + 1, 9 << 20].map(|size| noise(1, size));
    let write = |content: &Vec<u8>| {
        let mut writer = staging.writer().unwrap();
        content.chunks(50_000).for_each(|piece| writer.write_all(piece).unwrap());
        writer.finish().unwrap()
    };
    let blobs = contents.each_ref().map(write);
    assert_eq!(blobs, contents.each_ref().map(Blob::of));
    let holds_all =
        |staging: &Staging| blobs.iter().zip(&contents).all(|(blob, content)| staging.read(*blob).unwrap() == *content);
    assert!(holds_all(&staging));
    staging.commit_made_up(&bundle_of(&staging, "sizes", &blobs)).unwrap();
    assert!(holds_all(&staging) && holds_all(&backend.stage()));
    assert_eq!(backend.files("packs").len(), 2, "the large objects' spool became a pack");
    assert!(backend.files("unfinished").is_empty());
}

#[test]
fn what_no_bundle_names_never_reaches_the_store() {
    let backend = Backend::new();
    let staging = backend.stage();
    let secrets = [noise(1, 40), noise(2, 300_000)];
    let staged = secrets.each_ref().map(|secret| staging.put_bytes(secret).unwrap());
    let public = [staging.put_bytes(&noise(3, 40)).unwrap(), staging.put_bytes(&noise(4, 9 << 20)).unwrap()];
    staging.commit_made_up(&bundle_of(&staging, "masked", &public)).unwrap();

    let files = ["", "packs", "refs", "unfinished"].map(|folder| backend.files(folder)).concat();
    let on_disk: Vec<u8> = files.iter().filter_map(|file| fs::read(file).ok()).flatten().collect();
    let holds = |bytes: &[u8]| memchr::memmem::find(&on_disk, bytes).is_some();
    assert!(holds(&noise(4, 40)) && holds(&public[0].digest.0));
    for (secret, blob) in secrets.iter().zip(staged) {
        assert!(!holds(&secret[..40]) && !holds(&blob.digest.0));
    }

    staging.commit_made_up(&bundle_of(&staging, "later", &staged)).unwrap();
    assert_eq!(backend.stage().read(staged[1]).unwrap(), secrets[1]);
}

#[test]
fn a_bundle_that_names_an_unknown_object_is_not_kept() {
    let backend = Backend::new();
    let staging = backend.stage();
    assert!(message(staging.commit_made_up(&bundle_of(&staging, "hole", &[Blob::of("nowhere")]))).contains("missing"));
    assert!(backend.names().is_empty());
}

#[test]
fn small_files_compress_together_and_are_stored_once() {
    let backend = Backend::new();
    let common = noise(1, 4000);
    let contents: Vec<_> = (0..2500).map(|number| [&common, number.to_string().as_bytes()].concat()).collect();
    let contents: Vec<_> = contents.iter().map(Vec::as_slice).collect();
    backend.record("first", &contents);
    let first = backend.pack_bytes();
    backend.record("second", &contents);
    assert!(first < 600_000 && backend.pack_bytes() - first < 5000, "{first}, then {}", backend.pack_bytes());
    assert!(backend.is_sound());
}

#[test]
fn files_are_taken_whole_from_several_threads_with_their_offsets_left_alone() {
    let backend = Backend::new();
    let staging = backend.stage();
    let put = |seed: u64| {
        let content = noise(seed % 6, 100_000 * (seed % 6) as usize);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&content).unwrap();
        let blob = staging.put_file(&file).unwrap();
        assert_eq!((blob, file.stream_position().unwrap()), (Blob::of(&content), blob.size));
        blob
    };
    let blobs = std::thread::scope(|scope| {
        [0, 1, 2, 3, 4, 5, 8, 9].map(|seed| scope.spawn(move || put(seed))).map(|thread| thread.join().unwrap())
    });
    staging.commit_made_up(&bundle_of(&staging, "threads", &blobs)).unwrap();
    assert!(backend.is_sound());
}

#[test]
fn the_digest_cache_learns_settled_committed_files_and_sees_through_a_restored_time() {
    let backend = Backend::new();
    let paths = ["named", "secret"].map(|name| backend.path(name));
    paths.iter().for_each(|path| fs::write(path, path.as_os_str().as_encoded_bytes()).unwrap());
    let files = paths.each_ref().map(|path| File::options().read(true).write(true).open(path).unwrap());
    let key = |file: &File| FileKey::of(&file.metadata().unwrap(), Meaning::Content);
    std::thread::sleep(SETTLING_TIME);

    let staging = backend.stage();
    let blobs = files.each_ref().map(|file| staging.put_file(file).unwrap());
    staging.commit_made_up(&bundle_of(&staging, "one", &blobs[..1])).unwrap();
    assert_eq!(backend.stage().recall(key(&files[0])).unwrap(), Some(blobs[0]));
    let cached =
        backend.store.index.read(|db| Ok(db.query_row("SELECT count(*) FROM files", [], |row| row.get::<_, i64>(0))?));
    assert_eq!(cached.unwrap(), 1);

    let (modified, rewritten) = (files[0].metadata().unwrap().modified().unwrap(), vec![b'x'; blobs[0].size as usize]);
    fs::write(&paths[0], &rewritten).unwrap();
    files[0].set_modified(modified).unwrap();
    assert_eq!(backend.stage().put_file(&files[0]).unwrap(), Blob::of(&rewritten));
    std::thread::sleep(SETTLING_TIME);
    assert_eq!(backend.stage().put_file(&files[0]).unwrap(), Blob::of(&rewritten));
}

#[test]
fn a_file_that_claims_no_size_is_read_and_a_device_is_not() {
    let backend = Backend::new();
    let put = |path| backend.stage().put_file(&File::open(path).unwrap());
    assert_eq!(put("/proc/version").unwrap(), Blob::of(fs::read("/proc/version").unwrap()));
    assert!(message(put("/dev/zero")).contains("regular file"));
}

#[test]
fn unpacking_turns_zeros_into_holes() {
    let backend = Backend::new();
    let staging = backend.stage();
    let content = [&b"start"[..], &vec![0; 4 << 20], b"middle", &vec![0; 1_000_001]].concat();
    fs::write(backend.path("sparse"), noise(1, 20_000)).unwrap();
    let file = File::options().write(true).open(backend.path("sparse")).unwrap();
    staging.unpack(staging.put_bytes(&content).unwrap(), &file).unwrap();
    assert!(fs::read(backend.path("sparse")).unwrap() == content);
    assert!(file.metadata().unwrap().blocks() * 512 < 1 << 20);
}
