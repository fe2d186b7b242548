//! A store that has rotted, or lost files.

use std::sync::Mutex;

use super::*;
use crate::store::digest_cache::SETTLING_TIME;
use crate::sync::locked;

fn find(needle: &[u8]) -> impl FnOnce(&[u8]) -> usize {
    |bytes| memchr::memmem::find(bytes, needle).unwrap()
}

#[test]
fn an_index_that_is_lost_or_damaged_is_rebuilt() {
    let harms: [fn(&Path); 6] = [
        |index| fs::remove_file(index).unwrap(),
        |index| fs::write(index, "").unwrap(),
        |index| fs::write(index, noise(1, 50_000)).unwrap(),
        |index| fs::write(index, [&fs::read(index).unwrap()[..8192], &noise(1, 50_000)].concat()).unwrap(),
        |index| flip(index, find(&Digest::of("content").0)),
        |index| flip(index, find(b"./run")),
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        let backend = Backend::new();
        backend.record("first", &[b"content"]);
        backend.record("second", &[]);
        let log = backend.store.log().unwrap();
        let backend = backend.reopen(|root| harm(&root.join("index.sqlite")));
        assert_eq!(backend.store.log().unwrap(), log, "harm {number}");
        assert_eq!(backend.stage().read(Blob::of("content")).unwrap(), b"content", "harm {number}");
    }
}

#[test]
fn an_index_that_is_behind_or_cannot_be_written_does_no_harm() {
    let backend = Backend::new();
    backend.record("first", &[]);
    let mut old = Vec::new();
    let backend = backend.reopen(|root| old = fs::read(root.join("index.sqlite")).unwrap());
    backend.record("second", &[]);
    let backend = backend.reopen(|root| fs::write(root.join("index.sqlite"), old).unwrap());
    assert_eq!(backend.names(), ["second", "first"]);

    let backend = backend.reopen(|root| {
        fs::remove_file(root.join("index.sqlite")).unwrap();
        fs::create_dir(root.join("index.sqlite")).unwrap();
    });
    backend.record("third", &[]);
    assert_eq!(backend.reopen(|_| {}).names(), ["third", "second", "first"]);
}

#[test]
fn a_damaged_object_is_named_with_its_bundles_and_healed_by_an_import() {
    for content in [noise(1, 50_000), noise(1, 500_000)] {
        let backend = Backend::new();
        let blob = Blob::of(&content);
        let affected = [backend.record("first", &[&content]), backend.record("second", &[&content, b"more"])];
        backend.record("spared", &[]);
        let file = backend.export("first");
        flip(&backend.files("packs")[0], find(&content[20_000..20_020]));

        let refusal = message(backend.stage().read(blob));
        assert!(refusal.contains(&format!("object {} is damaged", blob.digest)) && refusal.contains("good copy"));
        let damage = backend.store.stage().unwrap().verify_all().unwrap().damage;
        assert_eq!(damage.len(), 1);
        assert_eq!((damage[0].object, &damage[0].bundles[..]), (Some(blob.digest), &[affected[1], affected[0]][..]));
        let staging = backend.stage();
        let found = staging.resolve("first".as_ref()).unwrap();
        assert_eq!(staging.verify_named(found.id.to_string().as_ref()).unwrap().damage.len(), 1);
        assert!(staging.export(&found, &backend.path("bad.evarc")).is_err() && !backend.path("bad.evarc").exists());
        drop(staging);

        backend.import(&file, None).unwrap();
        assert!(backend.is_sound());
        assert!(backend.store.gc().unwrap().bytes > 40_000 && backend.is_sound());
    }
}

#[test]
fn recording_the_content_again_heals_noticed_damage() {
    let backend = Backend::new();
    let content = noise(1, 500_000);
    backend.record("first", &[&content]);
    flip(&backend.files("packs")[0], |_| 250_000);
    assert!(!backend.is_sound());
    backend.record("again", &[&content]);
    assert!(backend.is_sound());
}

#[test]
fn a_known_file_is_not_read_again_until_an_import_has_to_heal() {
    let backend = Backend::new();
    backend.record("known", &[&noise(1, 500_000)]);
    let file = backend.export("known");
    std::thread::sleep(SETTLING_TIME);
    let is_read = || {
        let (staging, read) = (backend.stage(), Arc::new(Mutex::new(false)));
        let seen = read.clone();
        staging.set_progress(Arc::new(move |_, _| *locked(&seen) = true));
        staging.resolve(file.as_os_str()).unwrap();
        *locked(&read)
    };
    assert_eq!([is_read(), is_read()], [true, false]);

    flip(&backend.files("packs")[0], |_| 250_000);
    backend.import(&file, None).unwrap();
    assert!(backend.is_sound());
}

#[test]
fn a_bundle_whose_pack_is_cut_short_stops_gc_and_can_be_named_healed_and_removed() {
    let backend = Backend::new();
    let id = backend.record("cut", &[b"content"]);
    let (file, pack) = (backend.export("cut"), backend.files("packs").remove(0));
    fs::write(&pack, &fs::read(&pack).unwrap()[..100]).unwrap();

    assert_eq!(backend.store.stage().unwrap().verify_all().unwrap().damage[0].bundles, [id]);
    assert!(!backend.stage().verify_named("cut".as_ref()).unwrap().damage.is_empty());
    assert!(message(backend.store.gc()).contains("nothing was removed") && pack.exists());
    backend.import(&file, None).unwrap();
    backend.store.gc().unwrap();
    assert!(backend.is_sound() && !pack.exists());
    backend.store.remove(backend.store.find("cut").unwrap()).unwrap();
    assert!(backend.names().is_empty());
}

#[test]
fn a_damaged_ref_is_reported_and_still_keeps_its_bundle() {
    let backend = Backend::new();
    let id = backend.record("kept", &[b"content"]);
    flip(&backend.files("refs")[0], |_| 5);
    assert_eq!(backend.store.gc().unwrap().objects, 0);
    assert!(backend.store.stage().unwrap().verify_all().unwrap().damage[0].cause.to_string().contains("ref of bundle"));
    backend.import(&backend.export(&id.short()), None).unwrap();
    assert!(backend.is_sound() && backend.names() == ["kept"]);
}

#[test]
fn a_bundle_is_not_kept_if_what_it_counts_on_has_been_freed_meanwhile() {
    let backend = Backend::new();
    backend.record("first", &[b"content"]);
    let staging = backend.stage();
    let bundle = bundle_of(&staging, "second", &[staging.put_bytes(b"content").unwrap()]);
    backend.files("packs").iter().for_each(|pack| fs::remove_file(pack).unwrap());
    assert!(message(staging.commit_made_up(&bundle)).contains("removed from the store meanwhile"));
    assert_eq!(backend.names(), ["first"]);
}
