//! Secrets in content that is not text.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use rand::{Rng, SeedableRng};

use super::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(bytes: &[u8], method: zip::CompressionMethod) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in [("first", &noise(5000)[..]), ("data.pkl", bytes)] {
        zip.start_file(name, zip::write::SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    rand_chacha::ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut bytes);
    bytes
}

/// What a bundle holds of this content as an input and as an output; `None` if it is withheld.
fn stored(mut lab: Lab, content: &[u8]) -> [Option<Vec<u8>>; 2] {
    let file = Node::File(lab.staging.put_bytes(content).unwrap());
    lab.entry("in", file.clone());
    let mut run = lab.run("", &[]);
    run.outputs.insert("/work/lab/out".into(), Entry::new(file, 0o644, 0));
    let sealed = lab.seal_with(vec![run], Vec::new());
    let entries = [&lab.world.files[b"/work/lab/in".as_bstr()], &sealed.runs[0].outputs[b"/work/lab/out".as_bstr()]];
    entries.map(|entry| entry.content().map(|blob| lab.staging.read(blob).unwrap()))
}

#[test]
fn content_with_a_secret_that_cannot_be_masked_is_withheld_and_other_content_is_not() {
    let forms = |secret: &str| {
        let log = format!("{}value {secret}\n", "a line of a log\n".repeat(300)).into_bytes();
        let mut zlib = ZlibEncoder::new(Vec::new(), Compression::default());
        zlib.write_all(&log).unwrap();
        let zlib = zlib.finish().unwrap();
        let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        bzip2.write_all(&log).unwrap();
        let wide = format!("\u{feff}{secret}");
        [
            ("gzip", gzip(&log)),
            ("the second member of a gzip", [gzip(b"first"), gzip(&log)].concat()),
            ("zstd", zstd::encode_all(&log[..], 3).unwrap()),
            ("bzip2", bzip2.finish().unwrap()),
            ("zip", zip(&log, zip::CompressionMethod::Deflated)),
            ("a checkpoint", zip(&log, zip::CompressionMethod::Stored)),
            ("a gzip in a zip", zip(&gzip(&log), zip::CompressionMethod::Deflated)),
            ("a stream in a PDF", [b"%PDF-1.4\nstream\n", &zlib[..], b"endstream"].concat()),
            ("a chunk of a large file", [noise((1 << 20) - 30), zlib.clone(), noise(9000)].concat()),
            ("UTF-16", wide.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ]
    };
    for ((name, with), (_, without)) in forms(SECRET).into_iter().zip(forms("nothing at all")) {
        assert_eq!(stored(Lab::new().env("PASSWORD", SECRET), &with), [None, None], "{name}");
        assert!(
            stored(Lab::new().env("PASSWORD", SECRET), &without) == [Some(without.clone()), Some(without)],
            "{name}"
        );
    }
    for (name, content) in forms(&hub_token()) {
        assert_eq!(stored(Lab::new(), &content), [None, None], "an unknown token in {name}");
    }
}

#[test]
fn a_pickle_keeps_its_length_and_gets_its_secret_back() {
    let pickle = |value: &str| [b"\x80\x04\x8c\x1f", value.as_bytes(), b"\x94."].concat();
    let lab = || Lab::new().env("HUB", &hub_token());
    let marked = ["[withheld:HUB]^^^^^^^^^^^^^^^^^", "[withheld]^^^^^^^^^^^^^^^^^^^^^"];
    assert_eq!(stored(lab(), &pickle(&hub_token())), marked.map(|mark| Some(pickle(mark))));

    for (supplied, expected) in [(hub_token(), hub_token()), ("shorter-one".into(), marked[0].into())] {
        let mut lab = lab();
        lab.entry("in", Node::File(lab.staging.put_bytes(&pickle(&hub_token())).unwrap()));
        lab.replay(&[("HUB", &supplied)], &[]);
        assert_eq!(lab.world.files[b"/work/lab/in".as_bstr()].content(), Some(Blob::of(pickle(&expected))));
    }
}

#[test]
fn a_secret_that_a_database_splits_over_two_pages_is_found() {
    let secret = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL";
    let database = [b"SQLite format 3\0", &secret.as_bytes()[..20], b"\0\0\0\x03", &secret.as_bytes()[20..]].concat();
    assert_eq!(stored(Lab::new().env("S3_KEY", secret), &database), [None, None]);
}

#[test]
fn content_that_nests_past_the_limit_is_withheld() {
    let nested = |depth| (0..depth).fold(b"nothing".to_vec(), |inner, _| gzip(&inner));
    assert!(stored(Lab::new().env("PASSWORD", SECRET), &nested(8))[1].is_some());
    assert_eq!(stored(Lab::new().env("PASSWORD", SECRET), &nested(9)), [None, None]);
}
