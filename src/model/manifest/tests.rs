use std::collections::HashMap;

use ciborium::Value;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::chance::Seed;
use crate::model::example::{self, insert, world};
use crate::model::*;

type Parts = HashMap<Blob, Vec<u8>>;

fn split(bundle: &Bundle) -> Result<(Manifest, Parts)> {
    let mut parts = Parts::new();
    let manifest = Manifest::of(bundle, &mut |part| {
        parts.insert(Blob::of(part), part.to_vec());
        Ok(Blob::of(part))
    })?;
    Ok((manifest, parts))
}

fn join(bytes: &[u8], parts: &Parts) -> Result<Bundle> {
    Manifest::decode(bytes)?.assemble(&mut |part| parts.get(&part).cloned().ok_or_else(|| Error::new("no such part")))
}

fn plain() -> Bundle {
    example::bundle("plain", [("/work/data", Blob::of("data"))])
}

/// Has every optional key and every kind of node.
fn rich() -> Bundle {
    let mut bundle = plain();
    bundle.parents.push(Digest::of("parent"));
    bundle.rules = Rules {
        layers: vec![("env:*".into(), Layer::Value)],
        ignore_text: vec!["x".into()],
        ignore_files: vec!["y".into()],
        ..Rules::default()
    };
    bundle.withheld.push("env:TOKEN".into());
    bundle.gaps.push(Gap::new(GapKind::ChangedInput, "data"));
    bundle.runs[0].cell = Some(0);
    bundle.runs[0].exit = Exit::Signal(9);
    bundle.runs[0].outputs.insert("/work/gone".into(), Entry::absent());

    let World { process, hardware, packages, git, files, .. } = world(&mut bundle);
    process.set_variable("LANG", b"\xff");
    process.limits.insert("nofile".into(), Limit { soft: Some(1024), hard: None });
    process.ignored_signals.push(1);
    process.interrupt = Some(Interrupt { signal: 2, after_ms: 5 });
    let kinds = [
        StreamKind::Pipe,
        StreamKind::Null,
        StreamKind::File { offset: 1 },
        StreamKind::Terminal { rows: 2, columns: 3 },
    ];
    process.streams.extend((0..).zip(kinds).map(|(fd, kind)| Stream {
        fd,
        kind,
        input: Some(Blob::of("in")),
        closed_after: Some(0),
    }));
    hardware.extend([("cpu:count".into(), "2".into()), ("memory".into(), "1".into())]);
    packages.insert("deb/libc6".into(), Package { version: "2.36".into(), build: None });
    git.push(Repository {
        path: "/work".into(),
        changed: vec!["data".into()],
        changes: Some(Digest::of("")),
        ..Repository::default()
    });

    let nodes = [
        Node::Outline(7),
        Node::Withheld,
        Node::Link("../x".into()),
        Node::Fifo,
        Node::Socket,
        Node::Device,
        Node::Absent,
    ];
    for (number, node) in nodes.into_iter().enumerate() {
        insert(files, format!("/work/{number}"), node);
    }
    let twin = insert(files, b"/work/-\n\xff", Node::File(Blob::of("data")));
    (twin.same_as, twin.package, twin.denied, twin.masked) =
        (Some("/work/data".into()), Some("deb/libc6".into()), 2, true);
    let folder = insert(files, "/work", Node::Dir);
    (folder.order, folder.moved) = (Some(vec![Listed("data".into(), ListedKind::File)]), true);
    bundle
}

fn conforms(rule: &str, bytes: &[u8]) -> cddl_cat::ValidateResult {
    cddl_cat::validate_cbor_bytes(rule, include_str!("../../../schema/bundle.cddl"), bytes)
}

fn with_key(manifest: &Manifest, key: &str, value: Value) -> Vec<u8> {
    let mut pairs = Value::serialized(manifest).unwrap().into_map().unwrap();
    pairs.retain(|pair| pair.0.as_text() != Some(key));
    pairs.push((key.into(), value));
    cbor::encode(&Value::Map(pairs)).unwrap()
}

fn refusal(change: impl FnOnce(&mut Bundle)) -> String {
    let mut bundle = plain();
    change(&mut bundle);
    split(&bundle).unwrap_err().to_string()
}

#[test]
fn a_bundle_comes_back_as_it_was() {
    let bare = Bundle { world: None, runs: Vec::new(), kind: Kind::Measurements, ..plain() };
    for bundle in [bare, plain(), rich()] {
        let (manifest, parts) = split(&bundle).unwrap();
        assert_eq!(join(&manifest.encode().unwrap(), &parts).unwrap(), bundle);
    }
}

#[test]
fn the_encoding_of_format_1_stays_as_it_is() {
    assert_eq!(Digest::of(split(&rich()).unwrap().0.encode().unwrap()).short(), "76b0ee19");
}

fn of_format_2() -> Bundle {
    let mut bundle = rich();
    let chance = serde_json::json!({
        "entropy": {
            "seeds": [], "ids": [[0, 4711]], "parent": 4710, "reads_device": true,
            "padding": [{ "place": 1, "name": 5, "value": 9 }],
        },
        "clock": [[u64::MAX, 1, -48, 0, 7, "unknown"], [3, 8, 48, 1, 7, "seed"], [3, 0, 48, 1, 7, "start"]],
    });
    let world = world(&mut bundle);
    (world.process.uses_own_address, world.chance) = (true, serde_json::from_value(chance).unwrap());
    world.image =
        Some(crate::model::Image { name: "a:1".into(), id: Some(Digest::of("a")), entry_point: vec!["sh".into()] });
    world.process.fakes_root = true;
    world.packages.values_mut().for_each(|package| package.build = Some("mkl".into()));
    world.chance.entropy.as_mut().unwrap().seeds.push(Seed { process: 0, bytes: Digest::of("seed"), tally: 1 });
    bundle
}

#[test]
fn chance_is_kept_and_is_no_part_of_the_condition() {
    let (with, mut without) = (of_format_2(), of_format_2());
    world(&mut without).chance = Default::default();
    let (manifest, parts) = split(&with).unwrap();
    assert_eq!((manifest.format, manifest.assemble(&mut |part| Ok(parts[&part].clone())).unwrap()), (2, with.clone()));
    let [all, others] = [with, without].map(|bundle| bundle.components().unwrap());
    assert_eq!((all.len(), Condition::of(&all)), (others.len() + 2, Condition::of(&others)));
}

#[test]
fn manifests_and_parts_conform_to_the_schema() {
    let of_harness = Bundle { rules: Rules { ignore_stdout: true, ..Rules::default() }, ..plain() };
    for bundle in [plain(), rich(), of_harness, of_format_2()] {
        let (manifest, parts) = split(&bundle).unwrap();
        conforms("manifest", &manifest.encode().unwrap()).unwrap();
        let world = manifest.world.as_ref().unwrap();
        conforms("setting-part", &parts[&world.setting]).unwrap();
        for part in world.files.iter().chain(&manifest.runs[0].outputs) {
            conforms("tree-part", &parts[part]).unwrap();
        }
    }
}

/// Has every optional key of a judgement.
fn judged() -> Bundle {
    let difference = serde_json::json!({ "component": "env:SEED", "layer": "support", "a": "1", "b": null });
    let judgement = serde_json::json!({
        "verdict": "diverged", "equivalence": "leec", "runs": 2, "explain_runs": 5, "no_effect": ["umask"],
        "outcomes": [
            { "name": "time", "verdict": "diverged", "counts": true, "recorded": 1.0, "replayed": 2.5, "control": 0.0,
              "unit": "s", "ratio": [2.0, 3.0], "change": [1.0, 2.0], "more_trials": 3 },
            { "name": "stdout", "verdict": "identical", "counts": true, "recorded": "a", "replayed": false,
              "detail": "line 1", "volatile": 2 },
        ],
        "more_outcomes": 1, "differences": [difference], "more_differences": 1,
        "causes": [{ "components": ["env:SEED"], "needs": [], "files": ["f"], "outcome": "time", "evidence": "proven",
                     "share": 0.75, "factor": null, "layer": "support", "differences": [difference] }],
        "unexplained": [{ "outcome": "time", "reason": "noise", "share": 0.25, "factor": 1.1 }],
        "notes": [{ "text": "a note", "hint": null }],
    });
    let judgement = Some(serde_json::from_value(judgement).unwrap());
    Bundle { kind: Kind::Replay, parents: vec![Digest::of("parent")], judgement, ..plain() }
}

#[test]
fn a_judgement_comes_back_and_conforms_to_the_schema() {
    let (manifest, parts) = split(&judged()).unwrap();
    assert_eq!(join(&manifest.encode().unwrap(), &parts).unwrap(), judged());
    conforms("manifest", &manifest.encode().unwrap()).unwrap();
    let part = manifest.judgement.unwrap();
    conforms("judgement-part", &parts[&part]).unwrap();
    assert!(manifest.parts().contains(&part));
}

#[test]
fn a_judgement_that_no_replay_would_write_is_refused() {
    let mut flattering = judged();
    flattering.judgement.as_mut().unwrap().verdict = Verdict::Identical;
    assert!(split(&flattering).unwrap_err().to_string().contains("not the worst"));
    assert!(split(&Bundle { kind: Kind::Record, ..judged() }).unwrap_err().to_string().contains("only a replay"));
}

#[test]
fn the_schema_and_the_reader_both_refuse_a_wrong_manifest() {
    let (manifest, _) = split(&plain()).unwrap();
    let short_digest = Value::Array(vec![Value::Bytes(vec![0; 31])]);
    for (key, value) in [("kind", "other".into()), ("extra", 1.into()), ("format", 0.into()), ("parents", short_digest)]
    {
        let bytes = with_key(&manifest, key, value);
        assert!(conforms("manifest", &bytes).is_err() && Manifest::decode(&bytes).is_err(), "{key}");
    }
}

#[test]
fn a_newer_format_is_named_whatever_else_it_holds() {
    let newer = Value::Map(vec![("name".into(), Value::Tag(99, Box::new(1.into()))), ("format".into(), 3.into())]);
    let error = Manifest::decode(&cbor::encode(&newer).unwrap()).unwrap_err();
    assert!(error.to_string().contains("newer format 3") && error.hint() == Some("upgrade evarc"), "{error}");
}

#[test]
fn one_more_file_changes_few_parts() {
    let mut bundle = example::bundle("many", (0..3000).map(|n| (format!("/lib/{n}"), Blob::of(n.to_string()))));
    let (_, before) = split(&bundle).unwrap();
    insert(&mut world(&mut bundle).files, "/lib/0a", Node::Fifo);
    let (_, after) = split(&bundle).unwrap();
    let new = after.keys().filter(|part| !before.contains_key(part)).count();
    assert!(before.len() > 20 && (1..=2).contains(&new), "{new} of {}", before.len());
}

#[test]
fn parts_that_are_too_large_together_or_repeat_a_path_are_refused() {
    let (mut manifest, parts) = split(&plain()).unwrap();
    let files = &mut manifest.world.as_mut().unwrap().files;
    files.extend(files.clone());
    assert!(join(&manifest.encode().unwrap(), &parts).unwrap_err().to_string().contains("twice"));
    manifest.samples = vec![Blob { size: MAX_PART, ..Blob::of("") }; 17];
    assert!(manifest.encode().unwrap_err().to_string().contains("too large"));
}

#[test]
fn paths_that_climb_or_pass_through_a_non_folder_are_refused() {
    let with =
        |path: &str, node| refusal(|bundle| drop(world(bundle).files.insert(path.into(), Entry::new(node, 0, 0))));
    assert!(with("/work/../../x", Node::Dir).contains("climbs out"));
    assert!(with("relative", Node::Dir).contains("absolute"));
    assert!(with("/work", Node::Link("/elsewhere".into())).contains("passes through the symbolic link \"/work\""));
    assert!(with("/work", Node::Absent).contains("not a folder"));
    assert!(with("/work/data/deep/x", Node::Absent).contains("not a folder"));
    assert!(with("/work/unknown/x", Node::Fifo).contains("no parent"));
    assert!(with("/", Node::Link("x".into())).contains("not a folder"));
    assert!(with(&"/a".repeat(3000), Node::Absent).contains("deeper"));
    assert!(refusal(|bundle| world(bundle).process.cwd = "/..".into()).contains("climbs out"));
    assert!(refusal(|bundle| world(bundle).project = "".into()).contains("absolute"));
}

#[test]
fn outputs_need_no_parents_but_never_exist_below_a_link() {
    let mut bundle = plain();
    let entries = [("/out/a/b", Node::Fifo), ("/link", Node::Link("/".into())), ("/link/was", Node::Absent)];
    bundle.runs[0].outputs.extend(entries.map(|(path, node)| (path.into(), Entry::new(node, 0, 0))));
    split(&bundle).unwrap();
    bundle.runs[0].outputs.insert("/link/deep/x".into(), Entry::new(Node::Dir, 0, 0));
    assert!(split(&bundle).unwrap_err().to_string().contains("symbolic link"));
}

#[test]
fn odd_entries_and_settings_are_refused() {
    let entry =
        |change: fn(&mut Entry)| refusal(|bundle| change(insert(&mut world(bundle).files, "/work/x", Node::Withheld)));
    assert!(entry(|entry| entry.mode = 0o10000).contains("mode"));
    assert!(entry(|entry| entry.same_as = Some("/work".into())).contains("hard link"));
    assert!(entry(|entry| entry.order = Some(vec![Listed("../x".into(), ListedKind::File)])).contains("plain name"));
    assert!(entry(|entry| entry.node = Node::Link("".into())).contains("target"));
    assert!(entry(|entry| entry.node = Node::File(Blob { size: 9, ..Blob::of("data") })).contains("two sizes"));
    assert!(refusal(|bundle| world(bundle).process.args.push("a\0".into())).contains("NUL"));
    assert!(refusal(|bundle| world(bundle).process.set_variable("A", "\0")).contains("NUL"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_changed_manifest_is_refused_or_is_another_bundle(place: prop::sample::Index, change in 1..=255u8) {
        let (manifest, parts) = split(&rich()).unwrap();
        let mut bytes = manifest.encode().unwrap();
        *place.get_mut(&mut bytes) ^= change;
        prop_assert!(join(&bytes, &parts).map_or(true, |bundle| bundle != rich()));
    }
}
