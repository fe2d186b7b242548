//! Arrays, checkpoints, logs, databases and pictures.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use parquet::basic::Compression;
use parquet::data_type::DoubleType;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use png::{BitDepth, ColorType};

use super::super::pictures::Picture;
use super::*;

/// The verdict on a file that every replay writes in the same way, and what is said of it.
fn compared(recorded: &[u8], replayed: &[u8]) -> (Verdict, String) {
    let judgement = judged([recorded, replayed, replayed].map(|file| writing("out", file)));
    (judgement.verdict(), judgement.of("file:out").detail().into())
}

#[track_caller]
fn assert_diverges(recorded: &[u8], replayed: &[u8], words: &[&str]) {
    let (verdict, detail) = compared(recorded, replayed);
    assert_eq!(verdict, Verdict::Diverged, "{words:?}: {detail}");
    assert!(words.iter().all(|word| detail.contains(word)), "no {words:?} in {detail}");
}

struct Versions {
    recorded: Vec<u8>,
    rounded: Vec<u8>,
    changed: Vec<u8>,
}

/// By name. In each file one number is 0.5 as recorded, a little more when rounded otherwise, and 0.75 when changed.
static FILES: LazyLock<BTreeMap<String, Versions>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["recorded", "0.5", "rounded", "0.50000006", "changed", "0.75"];
    let mut python = Command::new("/usr/bin/python3");
    let status = python.args(["-c", include_str!("result_files.py")]).args(arguments).current_dir(&folder).status();
    assert!(
        status.unwrap().success(),
        "install the writers: apt-get install python3-h5py python3-pandas python3-sklearn"
    );
    let names = std::fs::read_dir(folder.path().join("recorded")).unwrap().map(|entry| entry.unwrap().file_name());
    let versions = names.map(|name| {
        let read = |version| std::fs::read(folder.path().join(version).join(&name)).unwrap();
        let [recorded, rounded, changed] = ["recorded", "rounded", "changed"].map(read);
        (name.into_string().unwrap(), Versions { recorded, rounded, changed })
    });
    versions.collect()
});

#[test]
fn in_every_format_rounding_is_reproduced_and_a_change_is_named() {
    const MOVED: &str = "1 of 4 elements moved, by up to 0.25; element 2: 0.5 -> 0.75";
    let expected: &[(&str, &[&str])] = &[
        ("w.npy", &[MOVED]),
        ("big-endian.npy", &[MOVED]),
        ("complex.npy", &["by up to 0.25"]),
        ("records.npy", &["0.5", "0.75"]),
        ("objects.npy", &["0.5", "0.75"]),
        ("two.npy", &["array 2: ", MOVED]),
        ("w.npz", &["w.npy: ", MOVED]),
        ("2.pkl", &["fit.coef: ", MOVED]),
        ("3.pkl", &["fit.coef: ", MOVED]),
        ("4.pkl", &["fit.coef: ", MOVED]),
        ("5.pkl", &["fit.coef: ", MOVED]),
        ("scalar.pkl", &["0.5", "0.75"]),
        ("frame.pkl", &[MOVED]),
        ("plain.joblib", &["coef: ", MOVED]),
        ("zlib.joblib", &["coef: ", MOVED]),
        ("zip.pt", &["model.fc.weight: ", MOVED]),
        ("script.pt", &["model.fc.weight: ", MOVED]),
        ("old.pt", &["model.fc.weight: ", MOVED]),
        ("w.safetensors", &["w: ", MOVED]),
        ("simple.tfevents", &["0.5", "0.75"]),
        ("tensor.tfevents", &["0.5", "0.75"]),
        ("runs.db", &["table my \"runs", "0.5", "0.75"]),
        ("w.h5", &["/run/w: ", MOVED]),
        ("attribute.h5", &["attributes of /", "0.5", "0.75"]),
        ("records.h5", &["/rows", "0.5", "0.75"]),
        ("w.nc", &["w: ", MOVED]),
    ];
    assert_eq!(expected.len(), FILES.len());
    for (name, words) in expected {
        let Versions { recorded, rounded, changed } = &FILES[*name];
        let (verdict, detail) = compared(recorded, rounded);
        assert_eq!(verdict, Verdict::Reproduced, "{name}: {detail}");
        assert_diverges(recorded, changed, words);
    }
}

#[test]
fn a_file_that_is_cut_short_never_passes() {
    for (name, Versions { recorded, .. }) in FILES.iter() {
        for length in [9, recorded.len() / 3, recorded.len() * 2 / 3] {
            assert_eq!(compared(recorded, &recorded[..length]).0, Verdict::Diverged, "{name} cut to {length}");
        }
    }
}

#[test]
fn a_pickle_is_the_same_in_any_protocol() {
    for name in ["2.pkl", "3.pkl", "5.pkl"] {
        assert_eq!(compared(&FILES["4.pkl"].recorded, &FILES[name].recorded).0, Verdict::Reproduced, "{name}");
    }
}

#[test]
fn a_pickle_that_holds_itself_or_nests_without_end_is_still_compared() {
    let cycle = |number: u8| [b"\x80\x02]q\0(h\0K", &[number][..], b"e."].concat();
    assert_diverges(&cycle(41), &cycle(42), &["41", "42"]);
    let deep = |number: u8| [&b"\x80\x02K"[..], &[number], &[0x85; 100_000], b"."].concat();
    assert_diverges(&deep(1), &deep(2), &["offset 3"]);
}

#[test]
fn an_hdf5_type_that_nests_thousands_of_levels_deep_is_compared_as_bytes() {
    // The long name of a record's only field makes room for the levels.
    let script = r"
import h5py, io, numpy, sys
file = io.BytesIO()
with h5py.File(file, 'w') as root: root['x'] = numpy.zeros(1, [('n' * 64000, 'u1')])
file = bytearray(file.getvalue())
start = file.index(b'n' * 100) - 8
levels = b'\x19\0\0\0\x10\0\0\0' * 7990 + b'\x10\0\0\0\1\0\0\0\0\0\x08\0'
file[start:start + len(levels)] = levels
sys.stdout.buffer.write(file)";
    let file = Command::new("/usr/bin/python3").args(["-c", script]).output().unwrap().stdout;
    assert_diverges(&file, &[&file[..], b"\0"].concat(), &[&format!("offset {}", file.len())]);
}

fn npy(descr: &str, shape: &str, elements: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape},), }}\n");
    let start = [&b"\x93NUMPY\x01\0"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
    start.into_iter().chain(elements).collect()
}

fn doubles(values: &[f64]) -> Vec<u8> {
    npy("<f8", &values.len().to_string(), values.iter().flat_map(|value| value.to_le_bytes()))
}

#[test]
fn the_tolerance_suits_the_type() {
    let single = |value: f32| npy("<f4", "1", value.to_le_bytes());
    let half = |value: f32| npy("<f2", "1", half::f16::from_f32(value).to_le_bytes());
    for (recorded, close, far) in [
        (doubles(&[1.0]), doubles(&[1.000_000_9]), doubles(&[1.000_002])),
        (single(1.0), single(1.000_009), single(1.000_02)),
        (half(1.0), half(1.001), half(1.004)),
    ] {
        assert_eq!(compared(&recorded, &close).0, Verdict::Reproduced);
        assert_diverges(&recorded, &far, &["1 of 1 elements moved"]);
    }
    let [a, b] = [i64::MIN, i64::MIN + 1].map(|value| npy("<i8", "1", value.to_le_bytes()));
    assert_diverges(&a, &b, &["by up to 1;", "-9223372036854775808 -> -9223372036854775807"]);
}

#[test]
fn an_element_near_zero_is_judged_by_the_scale_of_its_array() {
    for (recorded, replayed, verdict) in [
        ([1.0, 1e-17], [1.0, 0.0], Verdict::Reproduced),
        ([1e9, 1e-8], [1e9 + 1e-6, -1e-8], Verdict::Reproduced),
        ([3e-17, 1e-17], [3e-17, 0.0], Verdict::Diverged),
        ([1e20, 0.93], [1e20, 0.1], Verdict::Diverged),
        ([f64::NAN, 0.0], [-f64::NAN, -0.0], Verdict::Reproduced),
        ([1.0, 0.5], [1.0, f64::NAN], Verdict::Diverged),
        ([1.0, f64::MAX], [1.0, f64::INFINITY], Verdict::Diverged),
    ] {
        assert_eq!(compared(&doubles(&recorded), &doubles(&replayed)).0, verdict, "{recorded:?} and {replayed:?}");
    }
}

#[test]
fn a_long_array_reports_its_largest_move_and_counts_all() {
    let mut values = vec![1.0; 30_000];
    let recorded = doubles(&values);
    (values[5], values[20_000], values[29_999]) = (1.5, -2.0, 1.25);
    assert_diverges(
        &recorded,
        &doubles(&values),
        &["3 of 30000 elements moved, by up to 3.0; element 20000: 1.0 -> -2.0"],
    );
}

#[test]
fn an_arrays_type_and_shape_count() {
    assert_diverges(&npy("<i4", "2, 3", [0; 24]), &npy("<i4", "3, 2", [0; 24]), &["[2, 3]", "[3, 2]"]);
    assert_diverges(&npy("<i4", "6", [0; 24]), &npy("<f4", "6", [0; 24]), &["int32", "float32"]);
}

#[test]
fn replays_that_differ_beyond_rounding_are_inconclusive() {
    let verdict = |values: [f64; 3]| judged(values.map(|value| writing("out", doubles(&[value])))).verdict();
    assert_eq!(verdict([1.0, 2.0, 3.0]), Verdict::Inconclusive);
    assert_eq!(verdict([1.0, 2.0, 2.000_000_1]), Verdict::Diverged);
}

fn parquet_file(schema: &str, groups: &[&[f64]], compression: Compression) -> Vec<u8> {
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    for values in groups {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<DoubleType>().write_batch(values, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn a_parquet_file_is_its_rows_however_they_are_stored() {
    let file = |groups: &[&[f64]], compression| parquet_file("message m { required double auc; }", groups, compression);
    let recorded = file(&[&[0.25, 0.5]], Compression::SNAPPY);
    let regrouped = file(&[&[0.25], &[0.500_000_01]], Compression::ZSTD(Default::default()));
    assert_eq!(compared(&recorded, &regrouped).0, Verdict::Reproduced);
    assert_diverges(&recorded, &file(&[&[0.25, 0.75]], Compression::SNAPPY), &["line 3", "0.5", "0.75"]);
}

#[test]
fn parquet_columns_that_nest_too_deeply_are_compared_as_bytes() {
    let file = |depth: usize, value| {
        let schema =
            format!("message m {{ {} required double x; {} }}", "required group g {".repeat(depth), "}".repeat(depth));
        parquet_file(&schema, &[&[value]], Compression::UNCOMPRESSED)
    };
    assert_diverges(&file(3, 0.5), &file(3, 0.75), &["0.75"]);
    assert_diverges(&file(70, 0.5), &file(70, 0.75), &["offset"]);
}

fn picture(width: u32, colour: ColorType, depth: BitDepth, samples: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.write_header().unwrap().write_image_data(samples).unwrap();
    file
}

fn grey(samples: &[u8]) -> Vec<u8> {
    picture(samples.len() as u32, ColorType::Grayscale, BitDepth::Eight, samples)
}

#[test]
fn a_picture_is_its_pixels_in_any_encoding() {
    for same in [
        picture(2, ColorType::Rgba, BitDepth::Eight, &[0, 0, 0, 255, 255, 255, 255, 255]),
        picture(2, ColorType::Grayscale, BitDepth::Sixteen, &[0, 0, 255, 255]),
        picture(2, ColorType::Grayscale, BitDepth::One, &[0b0100_0000]),
    ] {
        assert_eq!(compared(&grey(&[0, 255]), &same).0, Verdict::Reproduced);
    }
    let moved = "2 of 3 pixels moved, by up to 16 of 255; at (2, 0): #202020 -> #303030";
    assert_diverges(&grey(&[0, 16, 32]), &grey(&[0, 17, 48]), &[moved]);
    assert_diverges(&grey(&[0, 0]), &grey(&[0]), &["2 by 1 -> 1 by 1"]);
}

#[test]
fn a_few_pixels_of_a_plot_may_be_rounded_otherwise() {
    let plot = |first: &[u8]| picture(1000, ColorType::Rgb, BitDepth::Eight, &[first, &[0; 2994]].concat());
    assert_eq!(compared(&plot(&[0; 6]), &plot(&[1, 1, 0, 0, 0, 0])).0, Verdict::Reproduced);
    assert_diverges(&plot(&[0; 6]), &plot(&[2, 0, 0, 0, 0, 0]), &["1 of 1000 pixels"]);
    assert_diverges(&plot(&[0; 6]), &plot(&[1; 6]), &["2 of 1000 pixels"]);
    assert_diverges(&grey(&[0; 1000]), &grey(&[&[1][..], &[0; 999]].concat()), &["1 of 1000 pixels"]);
}

#[test]
fn the_difference_of_two_pictures_is_red_where_they_differ() {
    let [a, b, wider] =
        [&[255, 0, 9][..], &[255, 0, 10], &[0; 4]].map(|samples| Picture::decode(&grey(samples)).unwrap());
    let expected = picture(3, ColorType::Rgb, BitDepth::Eight, &[255, 255, 255, 192, 192, 192, 220, 0, 40]);
    assert_eq!(a.difference(&b), Some(expected));
    assert_eq!([a.difference(&a), a.difference(&wider)], [None, None]);
}
