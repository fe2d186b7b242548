use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::model::example::{insert, world};
use crate::model::{Blob, Node, cbor};
use crate::store::tests::{Backend, bundle_of, message, noise};

type Members = Vec<(String, Vec<u8>)>;

fn good_file() -> Vec<u8> {
    let backend = Backend::new();
    backend.record("good", &[b"content"]);
    fs::read(backend.export("good")).unwrap()
}

fn good_members() -> Members {
    members_of(&good_file())
}

fn members_of(file: &[u8]) -> Members {
    let tar = zstd::decode_all(file).unwrap();
    let mut archive = tar::Archive::new(tar.as_slice());
    let member = |mut entry: tar::Entry<_>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (String::from_utf8(entry.path_bytes().into()).unwrap(), content)
    };
    archive.entries().unwrap().map(Result::unwrap).map(member).collect()
}

/// Written field by field, since the tar crate declines odd names.
fn header(name: &str, size: u64, kind: tar::EntryType) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(size);
    header.set_entry_type(kind);
    header.set_cksum();
    header.as_bytes().into()
}

fn file_of(members: &[(String, Vec<u8>)], tail: &[u8]) -> Vec<u8> {
    let mut tar = Vec::new();
    for (name, content) in members {
        tar.extend(header(name, content.len() as u64, tar::EntryType::Regular));
        tar.extend(content);
        tar.resize(tar.len().next_multiple_of(512), 0);
    }
    zstd::encode_all([&tar, tail].concat().as_slice(), 1).unwrap()
}

fn changed(change: impl FnOnce(&mut Members)) -> Vec<u8> {
    let mut members = good_members();
    change(&mut members);
    file_of(&members, &[0; 1024])
}

fn replace(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    assert!(memchr::memmem::find(bytes, from).is_some());
    bstr::ByteSlice::replace(bytes, from, to)
}

/// Changes a part, and puts its new digest everywhere, as a careless tool would.
fn with_changed_part(from: &[u8], to: &[u8]) -> Vec<u8> {
    changed(|members| {
        let part = members[2..].iter_mut().find(|member| memchr::memmem::find(&member.1, from).is_some()).unwrap();
        let content = replace(&part.1, from, to);
        let (old, new) = (Blob::of(&part.1), Blob::of(&content));
        *part = (member_name(new.digest), content);
        members[0].1 = replace(&members[0].1, &cbor::encode(&old).unwrap(), &cbor::encode(&new).unwrap());
    })
}

#[track_caller]
fn assert_refused_by(backend: &Backend, file: &[u8], cause: &str) {
    let path = backend.path("stranger.evarc");
    fs::write(&path, file).unwrap();
    let refusal = message(backend.import(&path, None));
    assert!(refusal.contains(cause), "{refusal}");
    assert_eq!(backend.stage().verify_file(&path).unwrap().damage.len(), 1);
    assert!(["packs", "refs", "unfinished"].iter().all(|folder| backend.files(folder).is_empty()));
}

#[track_caller]
fn assert_refused(file: &[u8], cause: &str) {
    assert_refused_by(&Backend::new(), file, cause);
}

#[test]
fn import_then_export_gives_the_same_bytes() {
    let (author, reviewer) = (Backend::new(), Backend::new());
    let id = author.record("table", &[b"small", &noise(1, 9 << 20)]);
    let file = author.export("table");
    let checked = reviewer.stage().verify_file(&file).unwrap();
    assert!(checked.damage.is_empty() && checked.bundles == [id]);
    assert_eq!(reviewer.stage().resolve(file.as_os_str()).unwrap().id, id);
    assert!(reviewer.files("packs").is_empty());

    assert_eq!(reviewer.import(&file, Some("other")).unwrap(), id);
    assert!(fs::read(reviewer.export("other")).unwrap() == fs::read(file).unwrap());
}

#[test]
fn a_part_that_a_later_release_adds_is_checked_and_carried_along() {
    let part = cbor::encode(&"of a kind that is not known yet").unwrap();
    let (mut members, blob) = (good_members(), Blob::of(&part));
    let mut keys = cbor::decode::<ciborium::Value>(&members[0].1).unwrap().into_map().unwrap();
    keys.push((
        "extensions".into(),
        ciborium::Value::Map(vec![("later".into(), ciborium::Value::serialized(&blob).unwrap())]),
    ));
    let manifest = cbor::encode(&ciborium::Value::Map(keys)).unwrap();
    let [old, new] = [&members[0].1, &manifest].map(|manifest| Blob::of(manifest).digest.to_string());
    let listing = members.iter().position(|member| member.0 == LISTING).unwrap();
    (members[0].1, members[listing].1) = (manifest, replace(&members[listing].1, old.as_bytes(), new.as_bytes()));
    assert_refused(&file_of(&members, &[0; 1024]), &blob.digest.short());

    members.insert(listing, (member_name(blob.digest), part));
    let backend = Backend::new();
    fs::write(backend.path("later.evarc"), file_of(&members, &[0; 1024])).unwrap();
    backend.import(&backend.path("later.evarc"), Some("later")).unwrap();
    backend.store.gc().unwrap();
    assert_eq!(members_of(&fs::read(backend.export("later")).unwrap()), members);
}

#[test]
fn the_bytes_do_not_depend_on_the_number_of_cores() {
    let backend = Backend::new();
    backend.record("cores", &[hex::encode(noise(1, 1 << 19)).repeat(10).as_bytes()]);
    let on_all = fs::read(backend.export("cores")).unwrap();
    let mut one = rustix::thread::CpuSet::new();
    one.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &one).unwrap();
    assert!(fs::read(backend.export("cores")).unwrap() == on_all);
}

#[test]
fn stock_tools_rebuild_the_files_by_following_the_guide() {
    let backend = Backend::new();
    let staging = backend.stage();
    let blob = staging.put_bytes(b"content").unwrap();
    let mut bundle = bundle_of(&staging, "odd", &[blob]);
    let odd = "/a b/-$(x)\\n\u{e9}1\n";
    insert(&mut world(&mut bundle).files, odd, Node::File(blob));
    insert(&mut world(&mut bundle).files, "/link", Node::Link("data/0".into()));
    insert(&mut bundle.runs[0].outputs, "/out", Node::File(blob));
    staging.commit_made_up(&bundle).unwrap();
    backend.export("odd");

    let script =
        r"tar --zstd -xf odd.evarc && sed -n '/^    while/,/^    done/p' README.txt > rebuild && sh -e rebuild";
    let output = Command::new("sh").args(["-c", script]).current_dir(backend.path("")).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "needs `apt-get install tar zstd`: {output:?}");
    for path in [&format!("root{odd}"), "root/link", "run-0/outputs/out"] {
        assert_eq!(fs::read(backend.path("rebuilt").join(path)).unwrap(), b"content");
    }
}

#[test]
fn the_texts_of_format_1_stay_as_they_are() {
    let texts = good_members().into_iter().filter(|member| member.0.ends_with(".txt")).map(|member| member.1);
    assert_eq!(Digest::of_parts(texts).short(), "e427c7cc");
}

#[test]
fn a_file_that_stock_tools_packed_again_is_read() {
    let backend = Backend::new();
    fs::write(backend.path("again.evarc"), changed(|_| {})).unwrap();
    backend.import(&backend.path("again.evarc"), None).unwrap();
    assert_eq!(fs::read(backend.export("good")).unwrap(), good_file());
}

#[test]
fn any_changed_byte_is_refused() {
    let (backend, good) = (Backend::new(), good_file());
    for place in 0..good.len() {
        let mut file = good.clone();
        file[place] ^= 1 << (place % 8);
        assert_refused_by(&backend, &file, "stranger.evarc");
    }
}

#[test]
fn a_truncated_file_is_refused() {
    let (backend, good) = (Backend::new(), good_file());
    assert_refused_by(&backend, b"", "empty");
    // Without the whole trailer it is a file as stock zstd writes it.
    for length in (4..good.len()).filter(|length| *length != good.len() - 40) {
        assert_refused_by(&backend, &good[..length], "truncated");
    }
    let members = good_members();
    let (last, others) = members.split_last().unwrap();
    assert_refused(
        &file_of(&members[..1], &header(GUIDE, GUIDE_TEXT.len() as u64, tar::EntryType::Regular)),
        "truncated",
    );
    assert_refused(&file_of(others, &[0; 1024]), &format!("lacks 1 of its objects, such as {}", last.0));
}

#[test]
fn trailing_data_is_refused() {
    assert_refused(&[good_file(), vec![0]].concat(), "trailing data");
    assert_refused(&good_file().repeat(2), "trailing data");
    assert_refused(&file_of(&good_members(), &[[0; 1024].as_slice(), b"hidden"].concat()), "trailing data");
    assert_refused(&file_of(&good_members(), &vec![0; 2 << 20]), "trailing data");
}

#[test]
fn a_member_that_was_changed_inside_the_archive_is_refused() {
    let edit = |from: &'static str, to: &'static str, name: String| {
        changed(|members| {
            let member = members.iter_mut().find(|member| member.0 == name).unwrap();
            member.1 = replace(&member.1, from.as_bytes(), to.as_bytes());
        })
    };
    assert_refused(&edit("content", "cOntent", member_name(Digest::of("content"))), "does not match its digest");
    assert_refused(&edit("good", "food", MANIFEST.into()), "does not match the manifest");
    assert_refused(&edit("mkdir", "rmdir", GUIDE.into()), "README.txt");
    assert_refused(&edit("root/data", "../../ata", LISTING.into()), "index.txt");
}

#[test]
fn unknown_repeated_and_special_members_are_refused() {
    for name in
        ["../climb", "/absolute", "objects/../x", &member_name(Digest::of("x")), &member_name(Digest::of("content"))]
    {
        assert_refused(&changed(|members| members.push((name.into(), b"x".into()))), name);
        assert_refused(&changed(|members| members.insert(2, (name.into(), b"x".into()))), name);
    }
    assert_refused(&changed(|members| members.swap(0, 1)), "where a bundle has manifest.cbor");
    for kind in
        [tar::EntryType::Symlink, tar::EntryType::GNULongName, tar::EntryType::XHeader, tar::EntryType::GNUSparse]
    {
        assert_refused(&file_of(&good_members()[..2], &header("odd", 1 << 40, kind)), "not a plain file");
    }
}

/// No content follows these headers, so a reader that went on would report a truncated file instead.
#[test]
fn a_size_above_what_is_stated_is_refused_before_it_is_unpacked() {
    let members = good_members();
    for (count, (name, _)) in members.iter().enumerate() {
        let cause = match name.as_str() {
            MANIFEST => "too large",
            GUIDE | LISTING => "does not match",
            _ => "where the manifest states",
        };
        assert_refused(&file_of(&members[..count], &header(name, 1 << 40, tar::EntryType::Regular)), cause);
    }
    let window_of_2_gib = [&ZSTD_MAGIC[..], &[0, 21 << 3, 1, 0, 0]].concat();
    assert_refused(&window_of_2_gib, "memory");
}

#[test]
fn paths_that_climb_out_or_pass_through_a_link_are_refused() {
    assert_refused(&with_changed_part(b"\x47/data/0", b"\x4a/data/../0"), "climbs out");
    let folder = cbor::encode(&(bstr::BString::from("/data"), crate::model::Entry::new(Node::Dir, 0o755, 3))).unwrap();
    let link = replace(&folder, b"\x63dir", &cbor::encode(&Node::Link("/outside".into())).unwrap());
    assert_refused(&with_changed_part(&folder, &link), "passes through the symbolic link");
}

#[test]
fn deep_nesting_is_refused() {
    let deep = [vec![0x81; 200_000], vec![0]].concat();
    assert_refused(&changed(|members| members[0].1 = replace(&members[0].1, b"\x64good", &deep)), "nested");
    assert_refused(&with_changed_part(b"\x47/data/0", &deep), "nested");
}

#[test]
fn a_newer_format_or_a_lost_file_is_an_error_and_not_damage() {
    let backend = Backend::new();
    let path = backend.path("newer.evarc");
    fs::write(&path, changed(|members| members[0].1 = replace(&members[0].1, b"format\x01", b"format\x03"))).unwrap();
    assert!(message(backend.import(&path, None)).contains("newer format 3"));
    assert!(message(backend.stage().verify_file(&path)).contains("upgrade evarc"));
    assert!(message(backend.stage().verify_file(Path::new("lost.evarc"))).contains("No such file"));
}
