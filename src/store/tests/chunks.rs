//! Large objects, which are stored in chunks.

use super::*;
use crate::store::chunks::first_cut;
use crate::store::pack::Packed;

const SIZE: usize = 12 << 20;

fn edited(content: &[u8]) -> Vec<u8> {
    [&content[..SIZE / 2], b"an insertion moves all that follows", &content[SIZE / 2..]].concat()
}

/// Other cuts would read as well, but share nothing with what users have stored.
#[test]
fn the_cuts_stay_where_they_are() {
    let content: Vec<u8> = (0u32..150_000).flat_map(|number| Digest::of(number.to_le_bytes()).0).collect();
    let cuts = std::iter::successors(Some(0), |&at| (at < content.len()).then(|| at + first_cut(&content[at..])));
    let known = [0, 637_477, 1_171_166, 1_948_229, 2_648_136, 3_273_488, 3_904_046, 4_577_418, 4_800_000];
    assert_eq!(cuts.collect::<Vec<_>>(), known);
}

#[test]
fn an_edit_stores_about_that_part_and_gc_keeps_what_is_shared() {
    let (backend, first) = (Backend::new(), noise(1, SIZE));
    let (old, second) = (backend.record("old", &[&first]), edited(&first));
    let before = backend.pack_bytes();
    backend.record("new", &[&second]);
    assert!(backend.pack_bytes() - before < 2 << 20, "{before}, then {}", backend.pack_bytes());

    backend.store.remove(old).unwrap();
    assert!(backend.store.gc().unwrap().bytes > 200_000);
    let backend = backend.reopen(|root| fs::remove_file(root.join("index.sqlite")).unwrap());
    assert!(backend.stage().read(Blob::of(&second)).unwrap() == second && backend.is_sound());
    assert!(backend.stage().read(Blob::of(&first)).is_err());

    backend.store.remove(backend.store.find("new").unwrap()).unwrap();
    backend.store.gc().unwrap();
    assert!(backend.files("packs").is_empty());
}

fn largest_pack(backend: &Backend) -> PathBuf {
    backend.files("packs").into_iter().max_by_key(|pack| fs::metadata(pack).unwrap().len()).unwrap()
}

#[test]
fn a_damaged_chunk_or_list_and_a_lost_pack_are_healed_by_an_import() {
    let harms: [fn(&Path); 3] = [
        |pack| flip(pack, |_| 1 << 20),
        |pack| {
            let list = pack::read_table(pack).unwrap().unwrap().into_iter().find(Packed::is_list).unwrap();
            flip(pack, |_| list.extent.offset as usize + 50);
        },
        |pack| fs::remove_file(pack).unwrap(),
    ];
    let content = noise(1, SIZE);
    for harm in harms {
        let backend = Backend::new();
        let id = backend.record("large", &[&content]);
        let (file, pack) = (backend.export("large"), largest_pack(&backend));
        let backend = backend.reopen(|_| harm(&pack));
        let damage = backend.stage().verify_all().unwrap().damage;
        assert_eq!((damage[0].object, &damage[0].bundles[..]), (Some(Digest::of(&content)), &[id][..]));
        backend.import(&file, None).unwrap();
        backend.store.gc().unwrap();
        assert!(backend.is_sound() && backend.pack_bytes() < SIZE as u64 + 100_000);
    }
}

#[test]
fn a_new_version_does_not_inherit_unnoticed_damage() {
    let (backend, content) = (Backend::new(), noise(1, SIZE));
    backend.record("old", &[&content]);
    flip(&largest_pack(&backend), |_| 1 << 20);
    backend.record("new", &[&edited(&content)]);
    assert!(backend.is_sound());
}

#[test]
fn the_chunks_of_an_object_that_no_bundle_names_are_not_kept() {
    let (backend, secret) = (Backend::new(), noise(1, SIZE));
    let staging = backend.stage();
    let masked = [&secret[..SIZE / 2], &[0; 40], &secret[SIZE / 2 + 40..]].concat();
    let [_, kept] = [&secret, &masked].map(|content| staging.put_bytes(content).unwrap());
    staging.commit_made_up(&bundle_of(&staging, "masked", &[kept])).unwrap();
    let packs: Vec<u8> = backend.files("packs").iter().map(|pack| fs::read(pack).unwrap()).collect::<Vec<_>>().concat();
    let holds = |bytes: &[u8]| memchr::memmem::find(&packs, bytes).is_some();
    assert!(holds(&secret[1000..1040]) && !holds(&secret[SIZE / 2..][..40]) && !holds(&Digest::of(&secret).0));
    assert!(backend.is_sound());
}

#[test]
fn a_store_of_format_1_stays_one_until_it_gets_chunks() {
    let backend = Backend::new().reopen(|root| fs::write(root.join("format"), "evarc store 1\n").unwrap());
    let format = || fs::read_to_string(backend.store.root().join("format")).unwrap();
    backend.record("small", &[&noise(1, 500_000)]);
    assert_eq!(format(), "evarc store 1\n");
    backend.record("large", &[&vec![7; SIZE]]);
    assert!(format() == "evarc store 2\n" && backend.is_sound());
}
