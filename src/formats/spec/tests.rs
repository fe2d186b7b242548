use std::collections::BTreeSet;

use super::*;
use crate::model::{CommandLine, Layer, Quantity, Source};

const STUDY: &str = r#"name = "packing"

[requirements]
risk = "high"
trials = "auto"
budget = "1h 30m"

[instances]
prose = { input = "prose.txt" }
logs = { input = "logs.txt", scale = 10 }

[subjects]
zip = { run = "zip - {input} | awk '{print $1}'" }
xz = { run = ["xz", "-T{threads}", "-{level}", "{input}"] }
idle = { run = "true" }

[factors]
threads = [1, 2]
level = [6, 9]

[quantities]
size = { match = '(\d+)', unit = "B" }

[values]
speedup = "geomean(time(xz) / time(zip))"
net = "sum(time(xz, threads=2) - time(idle))"

[claims]
faster = "speedup > 2"

[layers]
"file:z*" = "algorithm"
"file:a*" = "support"

[ignore]
text = ['job \d+']
files = "logs/**"

[secrets]
withhold = ["env:SITE"]
"#;

fn spec(text: &str) -> Spec {
    read_spec("evarc.toml", text.as_bytes()).unwrap()
}

fn refusal(from: &str, to: &str) -> String {
    let error = read_spec("evarc.toml", STUDY.replacen(from, to, 1).as_bytes()).unwrap_err();
    format!("{error}\nhint: {}", error.hint().unwrap_or_default())
}

#[test]
fn a_subject_is_multiplied_only_by_what_it_uses_and_one_factor_varies_at_a_time() {
    let evaluation = spec(STUDY).evaluation;
    let names: Vec<String> = evaluation.cells.iter().map(|cell| evaluation.cell_name(cell)).collect();
    assert_eq!(
        names.join("; "),
        "zip, prose; zip, logs; xz, prose; xz, prose, threads=2; xz, prose, level=9; \
         xz, logs; xz, logs, threads=2; xz, logs, level=9; idle"
    );
}

#[test]
fn requirements_and_rules_are_read_in_the_order_of_the_file() {
    let Spec { evaluation: Evaluation { requirements, .. }, rules, withhold, .. } = spec(STUDY);
    assert_eq!((requirements.confidence, requirements.trials, requirements.budget), (0.99, None, Some(5400.0)));
    assert_eq!(rules.layers, [("file:z*".into(), Layer::Algorithm), ("file:a*".into(), Layer::Support)]);
    assert_eq!([rules.ignore_text, rules.ignore_files, withhold], [[r"job \d+"], ["logs/**"], ["env:SITE"]]);
}

#[test]
fn a_mistake_in_a_formula_gets_its_line_a_caret_and_a_suggestion() {
    let expected = r#"evarc.toml:25: no subject is named `zp`
   |
25 | speedup = "geomean(time(xz) / time(zp))"
   |                                    ^^
hint: did you mean `zip`? The choices are `zip`, `xz`, `idle`"#;
    assert_eq!(refusal("time(zip)", "time(zp)"), expected);
}

#[test]
fn every_kind_of_mistake_points_at_its_line() {
    for (from, to, line, expected) in [
        ("[claims]", "[claim]", 28, "did you mean `claims`?"),
        ("trials", "trails", 5, "did you mean `trials`?"),
        ("\"auto\"", "0", 5, "from 1 to"),
        ("risk = \"high\"", "confidence = 95", 4, "such as 0.95"),
        ("1h 30m", "soon", 6, "a duration"),
        ("\"packing\"", "“packing”", 1, "straight quotes"),
        ("\"packing\"", "7", 1, "must be text"),
        ("zip - {input}", "zip - {inptu}", 13, "did you mean `{input}`?"),
        ("input = \"logs", "inpt = \"logs", 13, "`logs` has no `input`"),
        ("\"-{level}\", ", "", 19, "no subject uses"),
        ("run = \"true\"", "", 15, "has no `run`"),
        ("(\\d+)", "(\\d+", 22, "unclosed group"),
        ("'(\\d+)'", "\"(\\d+)\"", 22, "single quotes"),
        ("time(idle)", "size(idle)", 26, "the units differ"),
        ("time(zip))", "time(zip)) * speedup", 25, "speedup -> speedup"),
        ("speedup > 2", "speedup", 29, "not a number"),
        ("\"support\"", "\"suport\"", 33, "did you mean `support`?"),
        ("logs/**", "logs/[", 37, "bad pattern"),
    ] {
        let refusal = refusal(from, to);
        let is_placed = refusal.starts_with(&format!("evarc.toml:{line}: ")) && refusal.contains('^');
        assert!(is_placed && refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_file_cut_off_anywhere_is_read_or_refused_with_a_line() {
    for (end, _) in STUDY.char_indices() {
        let error = read_spec("evarc.toml", &STUDY.as_bytes()[..end]).err();
        assert!(error.is_none_or(|error| error.to_string().starts_with("evarc.toml:")));
    }
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let windows = format!("\u{feff}{}", STUDY.replace('\n', "\r\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let saved = [utf16(&windows, u16::to_le_bytes), utf16(&windows, u16::to_be_bytes)];
    for content in saved.into_iter().chain([windows.into_bytes()]) {
        assert_eq!(read_spec("evarc.toml", &content).unwrap(), spec(STUDY));
    }
    let latin = read_spec("a", b"problem = 'caf\xe9 cr\xe8me'\n[subjects]\na = { run = 'a' }").unwrap();
    assert_eq!(latin.evaluation.problem.unwrap(), "café crème");
    assert_eq!(read_spec("a", &utf16(STUDY, u16::to_le_bytes)).unwrap_err().hint(), Some("save the file as UTF-8"));
}

#[test]
fn the_starter_is_a_sound_evaluation() {
    assert_eq!(spec(STARTER).evaluation.cells.len(), 4);
}

#[test]
fn the_json_schema_has_the_keys_and_choices_of_the_reader() {
    let schema: serde_json::Value = serde_json::from_str(include_str!("../../../schema/evarc.schema.json")).unwrap();
    let check = |pointer: &str, expected: &[&str]| {
        let found: BTreeSet<&str> = match schema.pointer(&format!("/properties{pointer}")).unwrap() {
            serde_json::Value::Array(choices) => choices.iter().map(|choice| choice.as_str().unwrap()).collect(),
            keys => keys.as_object().unwrap().keys().map(String::as_str).collect(),
        };
        assert_eq!(found, expected.iter().copied().collect(), "{pointer}");
    };
    check("", &KEYS);
    check("/requirements/properties", &sections::REQUIREMENT_KEYS);
    check("/requirements/properties/risk/enum", &sections::RISKS.map(|(name, _)| name));
    check("/subjects/additionalProperties/properties", &sections::SUBJECT_KEYS);
    check("/quantities/additionalProperties/properties", &sections::QUANTITY_KEYS);
    check("/quantities/additionalProperties/properties/better/enum", &sections::DIRECTIONS.map(|(name, _)| name));
    check("/constants/additionalProperties/anyOf/1/properties", &sections::CONSTANT_KEYS);
    check("/layers/additionalProperties/enum", &sections::LAYERS.map(|(name, _)| name));
    check("/ignore/properties", &sections::IGNORE_KEYS);
    check("/data/properties", &sections::DATA_KEYS);
    check("/secrets/properties", &sections::SECRET_KEYS);
}

fn shell_prints(line: &str, value: &str) -> String {
    let mut evaluation = spec(STUDY).evaluation;
    evaluation.instances[0].placeholders.insert("input".into(), value.into());
    let placeholders = Placeholders { evaluation: &evaluation, cell: &evaluation.cells[0], round: 2 };
    let args = placeholders.command(&CommandLine::Shell(line.into()));
    let output = std::process::Command::new(&args[0]).args(&args[1..]).env("input", "variable").output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim_end_matches('\n').into()
}

#[test]
fn the_shell_reads_a_placeholder_as_its_exact_value_wherever_it_stands() {
    for line in [
        "printf '<%s>' {input}",
        "printf %s '<{input}>'",
        "printf %s \"<{input}>\"",
        "printf %s \"$(printf '<%s>' {input})\"",
        "x=`printf '<%s>' {input}`; printf %s \"$x\"",
        ": \"it's\" \\' $((1 << 2)) # don't\nprintf '<%s>' {input}",
        "cat <<END\n<{input}>\nEND",
        "cat <<'END' >/dev/null\nit's\nEND\nprintf '<%s>' {input}",
    ] {
        for value in ["plain.txt", "", "a  b", r#"it's "$HOME" `echo x` $(echo y) \ * ; {trial} é"#] {
            assert_eq!(shell_prints(line, value), format!("<{value}>"), "{line}");
        }
    }
}

#[test]
fn other_braces_pass_through() {
    assert_eq!(shell_prints("echo ${input} {trial} {other} {} | awk '{print $0}'", "x"), "variable 3 {other} {}");
}

fn extract(source: Source, texts: &[&str]) -> Result<f64> {
    let texts: Vec<&[u8]> = texts.iter().map(|text| text.as_bytes()).collect();
    Extractor::new(&Quantity::new("x", source))?.unwrap().extract(&texts)
}

fn matched(pattern: &str, texts: &[&str]) -> Result<f64> {
    extract(parse_metric(&format!("x={pattern}"))?.source, texts)
}

#[test]
fn a_pattern_takes_its_last_match_in_stdout_else_in_stderr() {
    assert_eq!(matched(r"x=(\S+)", &["x=1\nx=2\r\n", "x=3"]).unwrap(), 2.0);
    assert_eq!(matched(r"^x=(\d+)$", &["none", "x=3\r\nend"]).unwrap(), 3.0);
    assert_eq!(matched(r"(\d+)", &["\x1b[1m42\x1b[0m"]).unwrap(), 42.0);
    assert!(matched(r"loss (\S+)", &["loss nan"]).unwrap().is_nan());
}

#[test]
fn a_number_is_read_whole_or_not_at_all() {
    for (text, expected) in
        [("0,75", 0.75), ("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1,234,567", 1234567.0), ("-2e-3.", -0.002)]
    {
        assert_eq!(matched(r"(\S+)", &[text]).unwrap(), expected);
    }
    for text in ["is 0,75", "is 0.75", "is 1,234", "is 1e-3", "is 1.234,5"] {
        assert!(matched(r"(\d+)", &[text]).is_err() && matched(r"is (\d+)", &[text]).is_err(), "{text}");
    }
    assert!(matched(r"([\d.]+)", &["is -0.5"]).is_err() && matched(r"(\S+)", &["1,234"]).is_err());
    assert_eq!(matched(r"(\d+),", &["3,75"]).unwrap(), 3.0);
}

#[test]
fn no_match_is_an_error_that_shows_the_output() {
    let error = matched(r"accuracy (\S+)", &["acc: 0.9\n", ""]).unwrap_err().to_string();
    assert!(error.ends_with("stdout ends with:\n  | acc: 0.9\nstderr is empty"), "{error}");
}

#[test]
fn json_is_read_by_a_dotted_path() {
    let json = |key: &str, text| extract(Source::Json { key: key.into(), file: None }, &[text]);
    assert_eq!(json("runs.-1.top.1", r#"{"loss": NaN, "runs": [{}, {"top.1": 0.5}]}"#).unwrap(), 0.5);
    assert_eq!(json("a", "starting\n{\"a\": 1}\n{\"a\": 2}\n").unwrap(), 2.0);
    assert!(json("b", r#"{"a": 1}"#).is_err() && json("a", "{\"a\": 1}\n{\"a\": 2").is_err());
}

#[test]
fn csv_gives_the_last_row_of_a_column() {
    let csv = |text| extract(Source::Csv { column: "acc".into(), file: Some("r.csv".into()) }, &[text]);
    for text in
        ["epoch,acc\n1,0.5\n2,0.75\n,\n", "\u{feff}Results\r\nepoch; Acc\r\n2;0,75\r\n", "acc\n0,75", "acc\tn\n0.75\t1"]
    {
        assert_eq!(csv(text).unwrap(), 0.75, "{text}");
    }
    assert!(csv("epoch,acc\n1,0.5\n2,\n").unwrap().is_nan());
    assert!(csv("epoch,acc\n2,0,75\n").is_err() && csv("epoch,acc\n").is_err() && csv("a,b\n1,2").is_err());
}

#[test]
fn a_written_evaluation_reads_as_the_one_it_was_written_from() {
    let with_more = format!("{STUDY}[constants]\nprice = {{ value = 0.4, unit = \"USD/h\" }}\nk = 3\n").replace(
        "idle = ",
        "\"do \\\"nothing\\\"\" = { run = \"a\\nb\", serve = [\"s\"], algorithm = \"é\" }\nidle = ",
    );
    for text in [STARTER, STUDY, &with_more] {
        let first = spec(text);
        let again = spec(&write_spec("study", &first.evaluation, &first.rules, &Default::default()));
        assert_eq!((again.evaluation, again.rules), (first.evaluation, first.rules));
    }
}
