//! Archives as the usual tools write them, and other formats with stamps.

use std::io::Write;
use std::process::Command;

use serde_json::json;

use super::*;

/// Runs `script` on a file `m.csv` of the given time, and returns the `out` that it makes.
fn packed(script: &str, content: &str, time: i64) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("m.csv"), content).unwrap();
    let script = format!("set -e; T={time}; touch -d @$T m.csv; {script}");
    let status = Command::new("sh").args(["-c", &script]).current_dir(&folder).status().unwrap();
    assert!(status.success(), "`{script}` failed; install the tools: apt-get install binutils bzip2 xz-utils zip");
    std::fs::read(folder.path().join("out")).unwrap()
}

#[track_caller]
fn assert_stamps_pass_and_content_counts(make: impl Fn(&str, i64) -> Vec<u8>, place: &str) {
    let against = |content| {
        let versions = [make("n,auc\n1,0.5\n", RECORDED_AT), make(content, REPLAYED_AT)];
        judged(versions.map(|bytes| writing("out", bytes)))
    };
    let same = against("n,auc\n1,0.5\n");
    assert_eq!((same.verdict(), same.wants), (Verdict::Identical, Wants::Nothing), "{same:#?}");
    assert!(!same.of("file:out").volatile.is_empty(), "{place}");
    let changed = against("n,auc\n1,0.6\n");
    assert_eq!(changed.verdict(), Verdict::Diverged, "{place}");
    assert!(changed.of("file:out").detail().starts_with(place), "{changed:#?}");
}

#[test]
fn real_archives_are_compared_by_member() {
    for (script, place) in [
        ("gzip -c m.csv > out", "line 2: auc 0.5 -> 0.6"),
        ("tar cf out --owner=u$T:$((T % 999)) m.csv", "m.csv, line 2"),
        ("tar czf out --format=pax m.csv", "m.csv, line 2"),
        ("tar cjf out m.csv", "m.csv, line 2"),
        ("tar cJf out m.csv", "m.csv, line 2"),
        ("zip -q a.zip m.csv; mv a.zip out", "m.csv, line 2"),
        ("zip -q -fz a.zip m.csv; mv a.zip out", "m.csv, line 2"),
        ("zip -q - m.csv | cat > out", "m.csv, line 2"),
        ("seq 30000 > big; zip -q0 - big m.csv | cat > out", "m.csv, line 2"),
        ("printf x > odd; ar rcU out odd m.csv", "m.csv, line 2"),
        ("zip -q a.zip m.csv; tar czf out a.zip", "a.zip, m.csv, line 2"),
    ] {
        assert_stamps_pass_and_content_counts(|content, time| packed(script, content, time), place);
    }
}

#[test]
fn a_members_name_mode_and_presence_count() {
    for pack in ["tar cf out *.csv", "zip -q a.zip *.csv; mv a.zip out"] {
        for change in ["chmod +x m.csv", "mv m.csv n.csv", "touch z.csv"] {
            let versions = [pack, &format!("{change}; {pack}")].map(|script| packed(script, "1", RECORDED_AT));
            assert_eq!(judged(versions.map(|bytes| writing("out", bytes))).verdict(), Verdict::Diverged, "{change}");
        }
    }
}

#[test]
fn the_same_content_compressed_harder_is_reproduced() {
    let content = "some text, some more text\n".repeat(500);
    let versions = [1, 19].map(|level| zstd::encode_all(content.as_bytes(), level).unwrap());
    assert_eq!(judged(versions.map(|bytes| writing("out", bytes))).verdict(), Verdict::Reproduced);
}

#[test]
fn a_damaged_archive_is_compared_as_bytes() {
    let whole = packed("gzip -c m.csv > out", "content", RECORDED_AT);
    let judgement = judged([writing("out", &whole), writing("out", &whole[..20])]);
    assert!(judgement.of("file:out").detail().starts_with("offset 20: "), "{judgement:#?}");
}

#[test]
fn nesting_beyond_the_limit_is_compared_as_bytes() {
    let nested = |text: &str| {
        (0..20).fold(text.as_bytes().to_vec(), |inner, _| {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&inner).unwrap();
            encoder.finish().unwrap()
        })
    };
    assert!(judged(["1", "2"].map(|text| writing("out", nested(text)))).of("file:out").detail().starts_with("offset"));
}

#[test]
fn the_times_of_a_png_are_stamps() {
    let image = |pixels: &str, time: i64| {
        let created = format!("Creation Time\0{time}");
        let chunks = [("tIME", &time.to_be_bytes()[1..]), ("tEXt", created.as_bytes()), ("IDAT", pixels.as_bytes())];
        let chunk = |(name, data): (&str, &[u8])| {
            let mut checksum = flate2::Crc::new();
            checksum.update(&[name.as_bytes(), data].concat());
            [&(data.len() as u32).to_be_bytes(), name.as_bytes(), data, &checksum.sum().to_be_bytes()].concat()
        };
        [b"\x89PNG\r\n\x1a\n".to_vec(), chunks.map(chunk).concat()].concat()
    };
    assert_stamps_pass_and_content_counts(image, "IDAT chunk, offset 10");
}

#[test]
fn the_dates_and_ids_of_a_pdf_are_stamps() {
    let document = |text: &str, time: i64| {
        let info = format!("<< /CreationDate (D:{time}Z) >>\ntrailer << /ID [<{time:x}> <{time:x}>] >>");
        format!("%PDF-1.4\nstream\n{text}\nendstream\n{info}\nstartxref\n{}\n%%EOF\n", time % 997).into_bytes()
    };
    assert_stamps_pass_and_content_counts(document, "offset 26");
}

#[test]
fn a_notebook_is_judged_by_its_outputs_however_they_were_flushed() {
    let notebook = |text: &str, time: i64| {
        let (a, b) = text.split_at(time as usize % 7);
        let outputs = [("stdout", a), ("stderr", &time.to_string()), ("stdout", b)]
            .map(|(name, text)| json!({"output_type": "stream", "name": name, "text": [text]}));
        let metadata = json!({"execution": {"iopub.status.busy": time.to_string()}});
        let cell = json!({"cell_type": "code", "id": format!("{time:x}"), "metadata": metadata, "outputs": outputs, "source": ["f()"]});
        serde_json::to_vec_pretty(&json!({"cells": [cell], "metadata": {}, "nbformat": 4})).unwrap()
    };
    assert_stamps_pass_and_content_counts(notebook, "cell 1 stdout, line 2: auc 0.5 -> 0.6");
}

#[test]
fn the_order_of_members_does_not_count() {
    for pack in ["tar cf out", "ar rc out", "zip -q - > out"] {
        let verdict = |content| {
            let versions = [("1", "m.csv f1 f2"), (content, "f2 m.csv f1")];
            let made = |(content, names)| {
                packed(&format!("echo a > f1; echo b > f2; touch -d @$T f1 f2; {pack} {names}"), content, RECORDED_AT)
            };
            judged(versions.map(|version| writing("out", made(version)))).verdict()
        };
        assert_eq!([verdict("1"), verdict("2")], [Verdict::Reproduced, Verdict::Diverged], "{pack}");
    }
}
