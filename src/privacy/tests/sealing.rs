use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::edit::Editor;
use super::super::find::{Source, find};
use super::super::mask::{Masker, Outputs};
use super::super::vault::Secret;
use super::*;
use crate::model::{Digest, GapKind, Listed, ListedKind, Repository};

#[test]
fn a_secret_leaves_every_part_of_the_world() {
    let mut lab = Lab::new()
        .env("API_TOKEN", SECRET)
        .env("OPTIONS", &format!("-x {SECRET}"))
        .args(&["run", SECRET])
        .stdin(SECRET)
        .file(&format!("{SECRET}/notes.md"), &format!("use {SECRET}"));
    lab.entry("link", Node::Link(format!("{SECRET}/notes.md").into()));
    lab.entry(".", Node::Dir).order = Some(vec![Listed(SECRET.into(), ListedKind::Dir)]);
    let gap = Gap::new(GapKind::Network, format!("{SECRET}.example.org"));
    let Bundle { withheld, gaps, .. } = lab.seal_with(Vec::new(), vec![gap]);
    let folder = "file:[withheld:API_TOKEN]";
    assert_eq!(withheld, ["arg:1", "env:API_TOKEN", "env:OPTIONS", folder, &format!("{folder}/notes.md"), "stdin"]);
    assert!(!format!("{:?} {gaps:?} {:?}", lab.world, lab.secrets).contains(SECRET));
    assert_eq!(lab.content(&lab.world.files, "[withheld:API_TOKEN]/notes.md"), "use [withheld:API_TOKEN]");
    assert_eq!(lab.text(lab.world.process.streams[0].input.unwrap()), "[withheld:API_TOKEN]");
    assert!(lab.world.files.keys().filter_map(|file| path::parent(file)).all(|dir| lab.world.files.contains_key(dir)));
}

#[test]
fn a_packages_file_is_software_wherever_it_lies() {
    let mut lab = Lab::new().env("PASSWORD", SECRET).file("/envs/a/ssl/openssl.cnf", SECRET);
    lab.world.files.get_mut(b"/envs/a/ssl/openssl.cnf".as_bstr()).unwrap().package = Some("conda/openssl".into());
    assert_eq!(lab.seal(), ["env:PASSWORD"]);
}

#[test]
fn the_author_can_withhold_the_machine() {
    let mut lab = Lab::overruled(&["machine"], &[]);
    lab.world.hardware =
        [("cpu:count", "2"), ("kernel", "6.1-lab")].map(|(name, value)| (name.into(), value.into())).into();
    assert_eq!(lab.seal(), ["machine"]);
    assert_eq!(lab.world.hardware.keys().collect::<Vec<_>>(), ["cpu:count"]);
}

#[test]
fn software_is_never_changed() {
    let mut lab = Lab::new().env("PASSWORD", "getaddrinfo").file("/usr/lib/getaddrinfo/libc.so.6", "getaddrinfo");
    assert_eq!(lab.seal(), ["env:PASSWORD"]);
    assert_eq!(lab.content(&lab.world.files, "/usr/lib/getaddrinfo/libc.so.6"), "getaddrinfo");
}

#[test]
fn a_short_or_stock_password_is_masked_only_in_its_place() {
    let mut lab =
        Lab::new().env("A", "postgres://postgres:postgres@db").env("B", "ftp://ada:42@db").env("PASSWORD", "ab");
    assert_eq!(lab.seal(), ["env:A", "env:B", "env:PASSWORD"]);
    assert_eq!(lab.world.process.env[0].1, "postgres://postgres:[withheld:A_PASSWORD]@db");
    assert_eq!(
        lab.printed("42 ada:42@db PASSWORD=ab PASSWORD=abc"),
        "42 ada:[withheld]@db PASSWORD=[withheld] PASSWORD=abc"
    );
}

#[test]
fn a_short_typed_password_is_masked_as_a_line_of_input() {
    let mut lab = Lab::new().stdin("pw12\rpw1\r");
    lab.secrets.learn_value("TYPED", b"pw1\r");
    assert_eq!(lab.seal(), ["stdin"]);
    assert_eq!(lab.text(lab.world.process.streams[0].input.unwrap()), "pw12\r[withheld:TYPED]\r");
}

#[test]
fn encoded_forms_are_masked() {
    let secret = "caf\u{e9} \"au\"/lait+9";
    let mut lab = Lab::new().env("PASSWORD", secret).env("DB", "postgres://ada:p%40ss%2Fword1@db");
    lab.seal();
    for form in [r#"caf\u00e9 \"au\"/lait+9"#, "caf%C3%A9+%22au%22%2Flait%2B9", &STANDARD.encode(secret), "p@ss/word1"]
    {
        assert_eq!(lab.printed(form), "[withheld]");
    }
    for user in ["a:", "ad:", "ada:"] {
        let printed = lab.printed(&STANDARD.encode(format!("{user}{secret}")));
        assert!(printed.replace("[withheld]", "").len() <= 10, "{printed}");
    }
    assert_eq!(lab.secrets.mask_text(&format!("no {secret}")), "no [withheld]");
}

#[test]
fn overlapping_secrets_leave_nothing_of_either() {
    let mut lab = Lab::new().env("A_TOKEN", "first-shared").env("B_TOKEN", "shared-second");
    lab.seal();
    assert_eq!(lab.printed("first-shared-second"), "[withheld][withheld]");
}

#[test]
fn git_keeps_neither_a_password_nor_a_digest_of_one() {
    let mut lab = Lab::new().file(".env", "TOKEN=guessable\n");
    lab.world.git.push(Repository {
        path: PROJECT.into(),
        remote: Some(format!("https://{}@example.org/lab.git", hub_token())),
        changed: vec![".env".into()],
        changes: Some(Digest::of("TOKEN=guessable\n")),
        ..Repository::default()
    });
    assert_eq!(lab.seal(), ["file:.env", "git:."]);
    assert_eq!(lab.world.git[0].remote.as_deref(), Some("https://[withheld:git.PASSWORD]@example.org/lab.git"));
    assert_ne!(lab.world.git[0].changes, Some(Digest::of("TOKEN=guessable\n")));
}

#[test]
fn a_credential_file_is_withheld_behind_links() {
    let mut lab = Lab::new().file("dotfiles/net", &format!("machine db password {SECRET}\n")).file("twin", "x");
    lab.entry(".netrc", Node::Link("dotfiles/net".into()));
    lab.world.files.get_mut(b"/work/lab/twin".as_bstr()).unwrap().same_as = Some("/work/lab/dotfiles/net".into());
    assert_eq!(lab.seal(), ["file:dotfiles/net", "file:twin"]);
    assert_eq!(lab.printed(SECRET), "[withheld]");
}

#[test]
fn a_key_that_the_run_made_is_withheld_also_at_replay() {
    let mut lab = Lab::new();
    let raw = lab.run(&private_key(), &[("made", &private_key()), ("result.txt", "1\n")]);
    let (recorded, mut replayed) = (lab.seal_with(vec![raw.clone()], Vec::new()), raw);
    assert_eq!(recorded.withheld, ["file:made"]);
    assert_eq!(lab.text(recorded.runs[0].stdout), "[withheld]\n");
    lab.secrets = Secrets::for_replay(&recorded);
    lab.mask(&mut replayed);
    assert_eq!(recorded.runs, [replayed]);
}

#[test]
fn a_second_recording_reads_no_file_that_the_first_has_searched() {
    let mut lab = Lab::new().env("HUB", "aB3dE6gH9jK2mN5pQ8sT1vW4").file("data/rows.csv", &"1,2,3\n".repeat(20_000));
    let world = lab.world.clone();
    assert_eq!(lab.seal(), ["env:HUB"]);
    // Nothing was committed, so a new transaction does not have the content.
    lab.staging = Store::open(lab.staging.store().root()).unwrap().stage().unwrap();
    assert!(lab.staging.read(world.files[b"/work/lab/data/rows.csv".as_bstr()].content().unwrap()).is_err());
    (lab.secrets, lab.world) = (Secrets::for_recording(&Overrules::default(), &world, None).unwrap(), world);
    assert_eq!(lab.seal(), ["env:HUB"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn chunk_boundaries_make_no_difference(
        gaps in prop::collection::vec((0..700usize, any::<bool>()), 0..8),
        chunk in 1..900u64,
    ) {
        let masker = Masker::new(&[Secret::at("A", SECRET.as_bytes(), 0..SECRET.len())]).unwrap();
        let with = |secret, mark| {
            gaps.iter().map(|(gap, raw)| " ".repeat(*gap) + if *raw { secret } else { mark }).collect::<String>()
        };
        let (text, mut masked) = (with(SECRET, "[withheld:A:url]"), Vec::new());
        Outputs(&masker).stream(text.as_bytes(), chunk, Some(&mut masked)).unwrap();
        prop_assert_eq!(masked.as_bstr(), &with("[withheld]", "[withheld]"));
        prop_assert_eq!(Outputs(&masker).stream(text.as_bytes(), chunk, None).unwrap(), !gaps.is_empty());
    }

    #[test]
    fn findings_lie_inside_any_text(text in r#"(password|--token|://|[=:@"'\\ \n\x00#é]|ab1){0,24}"#) {
        for source in [Source::Program, Source::Text, Source::Configuration, Source::CommandLine, Source::Credentials] {
            let text = text.as_bytes();
            prop_assert!(find(text, source).into_iter().all(|found| text.get(found.range).is_some()));
        }
    }
}
