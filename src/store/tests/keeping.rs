//! Opening a store, naming bundles, removing them, and doing so from many processes.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use super::*;
use crate::model::Kind;

#[test]
fn the_default_path_follows_the_variables_in_order() {
    let with =
        |set: &[(&str, &str)]| default_path(|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()));
    assert_eq!(with(&[("EVARC_STORE", "here"), ("XDG_DATA_HOME", "/data")]).unwrap(), Path::new("here"));
    assert_eq!(
        with(&[("EVARC_STORE", ""), ("XDG_DATA_HOME", "/data"), ("HOME", "/me")]).unwrap(),
        Path::new("/data/evarc")
    );
    assert_eq!(with(&[("XDG_DATA_HOME", "relative"), ("HOME", "/me")]).unwrap(), Path::new("/me/.local/share/evarc"));
    assert!(message(with(&[("HOME", "")])).contains("--store"));
}

#[test]
fn a_store_is_private_and_neither_takes_over_a_folder_nor_reads_a_newer_one() {
    let backend = Backend::new();
    assert_eq!(fs::metadata(backend.store.root()).unwrap().permissions().mode() & 0o777, 0o700);
    assert!(message(Store::open(backend.path(""))).contains("holds other files"));
    fs::write(backend.store.root().join("format"), "evarc store 3\n").unwrap();
    assert!(message(Store::open(backend.store.root())).contains("newer store format 3"));
}

#[test]
fn a_name_and_latest_mean_the_newest_record_or_import_and_never_a_replay() {
    let backend = Backend::new();
    assert!(message(backend.store.find("latest")).contains("no record or import"));
    let old = backend.record("table", &[b"old"]);
    let file = backend.export("table");
    let new = backend.record("table", &[b"new"]);
    let staging = backend.stage();
    let replay = staging.commit_made_up(&Bundle { kind: Kind::Replay, ..bundle_of(&staging, "table", &[]) }).unwrap();
    let find = |text: &str| backend.store.find(text).unwrap();
    assert_eq!([find("table"), find("latest"), find(&replay.short().to_uppercase())], [new, new, replay]);

    backend.import(&file, Some("renamed")).unwrap();
    backend.import(&file, None).unwrap();
    assert_eq!([find("renamed"), find("latest"), find("table")], [old, old, new]);
    let log = backend.store.log().unwrap();
    assert_eq!(log.iter().map(|logged| logged.id).collect::<Vec<_>>(), [old, replay, new]);
    assert_eq!(log[0].args, ["./run"]);
}

#[test]
fn a_typo_or_an_ambiguous_prefix_gets_a_hint() {
    let backend = Backend::new();
    let id = backend.record("table2", &[]);
    assert!(message(backend.store.find("tabel2")).contains("did you mean `table2`"));
    assert!(message(backend.stage().resolve(backend.path("lost.evarc").as_os_str())).contains("No such file"));

    let mut twin = id;
    twin.0[31] ^= 1;
    refs::write(&backend.store.layout, &Logged::of_damaged_ref(twin)).unwrap();
    assert!(message(backend.store.find(&id.short()[..6])).contains("ambiguous"));
    assert_eq!(backend.store.find(&id.to_string()).unwrap(), id);
}

#[test]
fn a_name_wins_over_a_file_that_is_no_bundle() {
    let backend = Backend::new();
    // Tests run in the crate's folder.
    let id = backend.record("Cargo.toml", &[]);
    assert_eq!(backend.stage().resolve("Cargo.toml".as_ref()).unwrap().id, id);
    assert!(message(backend.stage().resolve("./Cargo.toml".as_ref())).contains("not an evarc bundle"));
}

#[test]
fn gc_frees_what_only_a_removed_bundle_named() {
    let backend = Backend::new();
    let (shared, own) = (noise(1, 300_000), noise(2, 500_000));
    let first = backend.record("first", &[b"small", &shared, &own]);
    let second = backend.record("second", &[b"small", &shared]);
    assert_eq!(backend.store.gc().unwrap(), crate::store::gc::Collected::default());

    backend.store.remove(first).unwrap();
    let before = backend.pack_bytes();
    let collected = backend.store.gc().unwrap();
    assert!(collected.objects >= 3 && collected.bytes > 500_000 && collected.bytes == before - backend.pack_bytes());
    assert!(backend.is_sound() && backend.names() == ["second"] && backend.stage().read(Blob::of(&own)).is_err());

    backend.store.remove(second).unwrap();
    fs::write(backend.store.root().join("unfinished/left"), "by a crash").unwrap();
    backend.store.gc().unwrap();
    assert!(backend.files("packs").is_empty() && backend.files("unfinished").is_empty());
}

#[test]
fn gc_leaves_alone_what_a_running_record_counts_on() {
    let backend = Backend::new();
    backend.store.remove(backend.record("removed", &[b"reused"])).unwrap();
    let staging = backend.stage();
    let blob = staging.put_bytes(b"reused").unwrap();
    assert!(backend.store.gc().unwrap().postponed);
    staging.commit_made_up(&bundle_of(&staging, "running", &[blob])).unwrap();
    assert!(backend.is_sound());
}

/// The test starts itself as each writer, which works until it is killed.
#[test]
fn eight_writers_killed_at_work_lose_no_confirmed_bundle() {
    const WRITER: &str = "EVARC_TEST_WRITER_STORE";
    if let Some(root) = env::var_os(WRITER) {
        let store = Store::open(root).unwrap();
        for round in 0..1000 {
            let own = noise(u64::from(std::process::id()) << 16 | round, 140_000);
            let id = record(&store, "kept", &[b"shared", &own]);
            store.remove(record(&store, "removed", &[&own[1..]])).unwrap();
            println!("\nconfirmed {id}");
            if round % 4 == 3 {
                store.gc().unwrap();
            }
        }
        return;
    }
    let folder = TempDir::new().unwrap();
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &name, "--nocapture"]).env(WRITER, folder.path()).stdout(Stdio::piped());
    let mut confirmed = Vec::new();
    for (number, mut writer) in [(); 8].map(|()| command.spawn().unwrap()).into_iter().enumerate() {
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
        let mut ids = lines.filter_map(|line| Digest::from_hex(line.unwrap().strip_prefix("confirmed ")?));
        confirmed.extend((0..=number).map(|_| ids.next().expect("a writer failed")));
        assert!(writer.try_wait().unwrap().is_none(), "a writer failed");
        writer.kill().unwrap();
        writer.wait().unwrap();
        confirmed.extend(ids);
    }
    let store = Store::open(folder.path()).unwrap();
    assert!(confirmed.iter().all(|id| store.has(*id).unwrap()));
    store.gc().unwrap();
    assert!(store.stage().unwrap().verify_all().unwrap().damage.is_empty());
}
