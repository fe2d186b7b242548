//! Text in the style of real programs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Expands each `«a¦b¦c¦d»` to its recorded, replayed, rerun and slowed value. The last one given is repeated.
fn versions(template: &str) -> [String; 4] {
    let version = |side: usize| {
        let parts = template.split(['«', '»']).map(|part| part.split('¦').take(side + 1).last().unwrap());
        parts.collect()
    };
    [0, 1, 2, 3].map(version)
}

/// A template that starts with `NAME>>` is the content of that file.
fn outcome(template: &str) -> Outcome {
    let (name, template) =
        template.split_once(">>").filter(|(name, _)| name.starts_with("f.")).unwrap_or(("f", template));
    let [recorded, replayed, rerun, slowed] = versions(template).map(|text| writing(name, text).slowed());
    let plain = [recorded, replayed, rerun].map(|trial| Trial { slowed: false, ..trial });
    judged(plain.into_iter().chain([slowed])).of(&format!("file:{name}")).clone()
}

#[track_caller]
fn assert_all(verdict: Verdict, templates: &[&str]) {
    let wrong =
        templates.iter().map(|template| (template, outcome(template))).filter(|(_, one)| one.verdict != verdict);
    let wrong: Vec<_> =
        wrong.map(|(template, one)| format!("{template:?}: {:?} {}", one.verdict, one.detail())).collect();
    assert!(wrong.is_empty(), "not {verdict:?}:\n{}", wrong.join("\n"));
}

/// Labels play no part: most of these have none, or one that evarc does not know.
const MEASURED: &[&str] = &[
    "accuracy 0.93 in «12 ms¦900 ms¦1.2 s¦1m02s»\n",
    "loss 0.31 Dauer «1.25¦1.3¦1.41¦15.2» acc 0.9\n",
    "«3.5¦3.4¦3.6¦40.1»\n",
    "\"SET\",\"«62696.00¦61000.50¦63012.25¦5112.00»\"\n",
    "score «1204¦1198¦1210¦101»\n",
    "Training took «2 seconds¦1 second¦1 second¦1 min 3 s».\n",
    "latency «3.2 ± 0.1¦3.3 ± 0.2¦3.1 ± 0.4¦35.0 ± 0.3» ms\n",
    "copy «1,204.5¦998.1¦1,110.2¦90.5», «945 MB/s¦1.2 GB/s¦997 MB/s¦80 MB/s»\n",
    "«SET: rps=5.0\r             \r¦¦SET: rps=7.5\r             \r¦»SET: «207.2¦211.5¦209.0¦20.3» requests\n",
    "IOPS=«453k¦445k¦450k¦9870»\n",
    "{'fit': array([«0.11, 0.25¦0.12, 0.23¦0.11, 0.24¦1.30, 2.91»]), 'test_score': array([0.9, 0.8])}\n",
    "Zeit: «0,75¦0,81¦0,9¦9,1» s\n",
    "real\t«0m1.002s¦0m0,998s¦0m1.100s¦0m12.0s»\nsys\t«0m0.004s¦0m0.000s»\n",
    "total: «0:00:01.250¦0:00:01.5¦0:00:02¦0:00:19»\n",
    "«=========¦========¦=========» 3 passed in «0.12s¦10.50s¦9.13s¦99.0s» «=========¦=========¦========»\n",
    "«-----¦----¦-----» speed «-----¦----¦-----»\nmax «10.5¦9.5¦10.1¦120.0»\n",
    "BM_sort   «120 ns 120 ns¦ 99 ns  99 ns¦101 ns 100 ns¦990 ns 400 ns»   1000\n",
    "old «2.000¦2.100¦1.950¦24.00» new «1.000¦1.020¦1.030¦13.00»\nspeed-up «2.00¦2.06¦1.89¦1.85»\n",
    "peak RSS «51200¦51344¦51100¦51208» kB\n",
    "«tick 5\ntick 11\n¦tick 4\ntick 9\n¦tick 6\ntick 10\n¦tick 1\ntick 2\ntick 3\ntick 5\ntick 7\ntick 9\ntick 11\n»took «2.1¦2.2¦2.1¦25.0» s\n",
    "\r  0%|  | 0/9 [00:00<?, ?it/s]«\r 44%|█ | 4/9 [00:01<00:01, 4.0it/s]¦»\r100%|██| 9/9 [«00:02<00:00, 4.2it/s¦00:01<00:00, 5.1it/s¦00:01<00:00, 5.0it/s¦00:20<00:00, 2.2s/it»]\n",
    "f.csv>>model,accuracy,t\nsvm,0.93,«1.5¦1.6¦1.5¦18.0»\n\"a,b\",0.8,«0.51¦0.49¦0.52¦6.2»\n",
    "f.csv>>acc;dur\n0,93;«1,5¦1,65¦1,6¦20,5»\n",
    "f.json>>{\n \"load\": «0.52¦0.61¦0.57¦7.1»,\n \"loss\": NaN\n}\n",
];

const STAMPS: &[&str] = &[
    "no terminal for process group («21347¦1»), ppid «4711¦1»\n",
    "local port «37212¦37226¦37256» to 127.0.0.1:«40001¦41002¦42003»\n",
    "study «42d25091-9cfb-4d77-8d8e-444f53485305¦084eda20-6fee-4292-a174-876601d99281¦7f4eda20-6fee-4292-a174-876601d99282»\n",
    "f.html>><td id=\"T_«1a2b3¦99f01¦abcde»_row0\">0.93</td>\n",
    "«2026-03-02 10:00:01,123¦2026-12-25 09:19:59,004» INFO [main] started, pid «4711¦7¦19»\n",
    "«Mar 02, 2026 10:00:01 AM¦Dec 25, 2026 9:19:59 AM» Main run\nINFO: done\n",
    "«Mon Mar  2 11:00:01 CET 2026¦Fri Dec 25 10:20:00 CET 2026»\n",
    "Date: «Mon, 02 Mar 2026 05:00:02 -0500¦Fri, 25 Dec 2026 09:19:58 GMT»\n",
    "run of «2026-03-02¦2026-12-25», «02.03.2026¦25.12.2026», «03/02/26¦12/25/26», «20260302¦20261225»\n",
    "[«02/Mar/2026 10:00:01¦25/Dec/2026 09:20:01»] GET / 200\n",
    "«Mar  2 10:00:01¦Dec 25 09:20:01» host sshd[«4711¦12¦15»]: ready\n",
    "started «10:00¦09:20», stamp «1772445601.25¦1798190399.5», «1772445601250¦1798190399500»\n",
    "<Model object at «0x7f3a2c1b4d90¦0x7f11aa22bb30¦0x7fe4c0de0010»> in «/tmp/tmp.Ab3dE6gH9j¦/tmp/tmp.0000011111¦/tmp/tmp.zzzzzyyyyy»\n",
    "\r 0%| | 0/9«\r55%|#| 5/9¦»\r          \rresult 7\n",
    "outer 0%\n\rinner 0%\x1b[A«\n\rinner 50%\x1b[A¦»\n\rinner 100%\x1b[A\router 100%\n\n",
    "«\rstep 10\rstep 25¦\rstep 12¦\rstep 14\rstep 20»\rstep 99\n",
    "f.svg>><dc:date>«2026-03-02T10:00:01.5¦2026-12-25T09:20:01.25»</dc:date><g clip-path=\"url(#«p0123456789¦pabcdef0123¦p00000fffff»)\"/>\n",
];

/// Each is a real change that sits next to, or looks like, something volatile.
const REAL: &[&str] = &[
    "accuracy «0.93¦0.92¦0.91» time 1.2\n",
    "time 1.2 accuracy «0.93¦0.92¦0.91»\n",
    "time: 1.2s, «0.93¦0.92¦0.91»\n",
    "1.2 elapsed «0.93¦0.92¦0.91» accuracy\n",
    "learning rate «0.1¦0.2¦0.3»\n",
    "error rate: «0.1¦0.2¦0.3»\n",
    "mean «0.5¦0.6¦0.7» min 0.1 max 0.9\n",
    "loss «0.5¦0.6¦0.7» it/s: 45\n",
    "gini «0.5¦0.6¦0.7» seconds 1.2\n",
    "time steps «100¦101¦102»\n",
    "time series forecast: «1.5¦1.6¦1.7»\n",
    "loss over time «1.5¦1.6¦1.7»\n",
    "runtime error «1.5¦1.6¦1.7»\n",
    "accuracy at test time: «0.5¦0.6¦0.7»\n",
    "time for inference and accuracy: «0.5¦0.6¦0.7»\n",
    "took «37¦38¦39» iterations\n",
    "it took «37¦38¦39» flips\n",
    "heads came up this many times: «37¦38¦39»\n",
    "mean waiting time «3.2¦3.3¦3.4» s\n",
    "wind speed «3.2¦3.3¦3.4» m/s\n",
    "height «3.2¦3.3¦3.4» m\n",
    "real: «0.53¦0.54¦0.55» fake: 0.2\n",
    "final score «21:19¦21:17¦21:15»\n",
    "seed «1766655598¦1500000001¦1900000001»\n",
    "hash «0xdeadbeef¦0xcafef00d¦0x12345678»\n",
    "digest «3f9a1e07¦3f9a1e08¦3f9a1e09»\n",
    "digest «12345678e12¦12345679e12¦12345670e12»\n",
    "id «123e4567-e89b¦223e4567-e89b¦323e4567-e89b»\n",
    "count «10000000¦10000001¦10000002»\n",
    "count «10,000,000¦10,000,001¦10,000,002»\n",
    "numpy «1.26.4¦1.26.5¦1.26.6»\n",
    "version «3.1¦3.10¦3.100»\n",
    "x «0.5¦-0.5¦nan»\n",
    "x «1e400¦1e401¦inf»\n",
    "x «1e-9¦2e-9¦0.0»\n",
    "x[«12¦13¦14»]: 5\n",
    "7,«1000001¦1000002¦1000003»\n",
    "[7,«1000001¦1000002¦1000003»]\n",
    "«5¦6¦7»,12ms\n",
    "2026-01-01 09:19:58,«123¦124¦125»,0.5\n",
    "«=====¦======¦=======» 5\n",
    "if x:\n«    ¦  ¦»y\n",
    "\x1b[«32¦31¦33»mstatus\x1b[0m\n",
    "accuracy «0.93¦0.92¦0.91»\rdone\n",
    "\r5/9 loss 0.7\r9/9 loss «0.5¦0.6¦0.4» 1s\n",
    "a\n«¦b\n¦c\n»",
    "1,«2¦3¦4»\r5,6\r",
    "Training time summary\nmnist «0.93¦0.92¦0.91» 5\n",
    "model  time  accuracy\nsvm     1.2      «0.93¦0.92¦0.91»\n",
    "f.csv>>time,loss\n1.5,«0.3¦0.4¦0.5»\n",
    "f.csv>>method,top1\nruntime,«0.3¦0.4¦0.5»\n",
    "f.csv>>a,b\r«1¦2¦3»,2\r3,4\r",
    "f.csv>>a,b\n1,«1000001¦1000002¦1000003»\n",
    "f.json>>{\"time\": 1.5, \"scores\": [«0.3¦0.4¦0.5»]}",
    "f.json>>{\"timing\": {\"calls\": «3¦4¦5»}}",
    "f.json>>[{\"time\": 1.5}, «0.3¦0.4¦0.5»]",
    "f.json>>{\"time\": {\"mean\": 1}, \"auc\": {\"mean\": «0.3¦0.4¦0.5»}}",
];

/// Makes the rerun repeat the replay.
fn stable(template: &str) -> String {
    let [recorded, replayed, ..] = versions(template);
    let start = template.find(">>").filter(|_| template.starts_with("f.")).map_or(0, |at| at + 2);
    format!("{}«{}¦{}»", &template[..start], &recorded[start..], &replayed[start..])
}

#[test]
fn what_moves_in_a_slowed_run_is_a_measurement_and_is_not_confirmed() {
    assert_all(Verdict::Consistent, MEASURED);
}

#[test]
fn a_steady_change_diverges_whatever_is_measured_beside_it() {
    let templates: Vec<_> = MEASURED.iter().map(|template| format!("{template}\nTemp «3¦1»\n")).collect();
    assert_all(Verdict::Diverged, &templates.iter().map(String::as_str).collect::<Vec<_>>());
    assert_all(Verdict::Diverged, &["phase 1 time «0.013¦0.012¦0.014¦0.150» s\nphase 2 time «30.0¦60.0» s\n"]);
}

#[test]
fn chance_beside_a_timing_or_under_its_name_is_still_chance() {
    assert_all(
        Verdict::Inconclusive,
        &[
            "epoch 1 loss «0.43¦0.41¦0.45¦0.42» took «1.2¦1.3¦1.2¦14.9» s\n",
            "pi «3.141¦3.139¦3.144¦3.142»\nload «1.2¦1.3¦1.2¦14.9» s\nfit «2.2¦2.3¦2.2¦25.0» s\n",
            "mean waiting time «3.2¦3.6¦3.1¦3.4» s\nelapsed «1.2¦1.3¦1.2¦14.9» s\n",
            "latency «12.5¦17.1¦10.2¦15.8» ms\n",
        ],
    );
}

#[test]
fn lines_are_paired_although_their_order_varies() {
    let workers = |last: u8| {
        format!(
            "«worker 1 sum 10\nworker 2 sum 20\nworker 3 sum 30\n¦worker 2 sum 20\nworker 1 sum 10\nworker 3 sum {last}\n¦worker 3 sum {last}\nworker 1 sum 10\nworker 2 sum 20\n»"
        )
    };
    assert_eq!(outcome(&workers(30)).verdict, Verdict::Reproduced);
    assert_eq!(outcome(&workers(31)).detail(), "line 3: sum 30 -> 31");
    assert_all(Verdict::Diverged, &["«apple\nBerry¦Berry\napple»\n"]);
}

#[test]
fn the_last_state_of_a_display_counts_where_little_is_written_over_it() {
    assert_all(Verdict::Diverged, &[" |-in : 23893 -> «11115¦58», 242.4 MB/s, 352.2 MB/s\r 3#\n"]);
}

#[test]
fn a_difference_comes_with_both_whole_lines() {
    assert_eq!(
        outcome("step 5 of 9: loss «0.5¦0.6», fine\n").lines.unwrap(),
        ["step 5 of 9: loss 0.5, fine", "step 5 of 9: loss 0.6, fine"]
    );
}

#[test]
fn an_extra_line_leaves_a_long_text_in_step() {
    let rows: String = (0..45_000).map(|row| format!("{row}\n")).collect();
    let stderr = |text: String| printing("").complaining(text);
    let judgement = judged([stderr(format!("{rows}x 1\n")), stderr(format!("warning\n{rows}x 2\n"))]);
    assert_eq!(judgement.of("stderr").detail(), "line 45001: x 1 -> 2");
}

#[test]
fn stamps_are_listed_and_not_failed() {
    assert_all(Verdict::Identical, STAMPS);
    assert!(STAMPS.iter().all(|template| !outcome(template).volatile.is_empty()));
}

#[test]
fn a_result_that_varies_and_does_not_move_is_chance() {
    assert_all(Verdict::Inconclusive, REAL);
}

#[test]
fn a_result_that_changed_diverges() {
    let templates: Vec<_> = REAL.iter().map(|template| stable(template)).collect();
    assert_all(Verdict::Diverged, &templates.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn the_form_of_a_stamp_or_timing_that_never_varies_diverges() {
    let templates = ["pause «30 s¦60 s»", "born «1990-01-02¦1990-01-03»", "due «2026-03-02¦2026-03-09»", "pid «1¦2»"];
    assert_all(Verdict::Diverged, &templates);
}

#[test]
fn floats_within_a_millionth_are_reproduced() {
    assert_all(
        Verdict::Reproduced,
        &[
            "loss «0.30000000000000004¦0.3¦0.30000001»\n",
            "x «1¦1.0000001» «-0.0¦0.0» «1e+06¦1000000» «1.5D-03¦1.5000001D-03»\n",
            "Wert «0,75¦0,7500001»\n",
            "f.csv>>a,b\n1,\"«0,75¦0,7500001»\"\n",
            "f.json>>{\"a\":[1,«2.5¦2.5000001»]}",
        ],
    );
    assert_eq!(outcome("x «2.5¦2.5000001»").numbers(), Some((2.5, 2.5000001)));
}

#[test]
fn a_difference_is_shown_with_its_label() {
    for (template, detail) in [
        ("Wert «0,75¦0,76»\n", "line 1: Wert 0,75 -> 0,76"),
        ("f.csv>>n,auc\n1,«0.5¦0.6»\n", "line 2: auc 0.5 -> 0.6"),
        ("f.json>>{\"f1\": [\n 1,\n «2¦3»]}", "line 3: f1 2 -> 3"),
        ("a\n«¦b c\n»", "line 2: no such line -> b c"),
        ("state: «ok¦failed twice»\n", "line 1: state: ok -> state: failed twice"),
        ("a«\n¦\r\n»", r#"line 1: line ending "\n" -> "\r\n""#),
    ] {
        assert_eq!(outcome(template).detail(), detail);
    }
}

#[test]
fn text_need_not_be_utf8() {
    let judgement = judged([&b"r\xe9ussite 0.5\n"[..], b"r\xe9ussite 0.6\n"].map(printing));
    assert_eq!(judgement.of("stdout").detail(), r"line 1: r\xe9ussite 0.5 -> 0.6");
}

#[test]
fn an_endless_line_stays_in_step() {
    let line = |time: &str, last: u8| printing(format!("{}x {last}", format!("took {time}s ").repeat(9000)));
    let judgement = judged([line("1.5", 1), line("10.25", 1), line("2", 1), line("99", 1).slowed()]);
    let stdout = judgement.of("stdout");
    assert_eq!((stdout.verdict, stdout.measurements), (Verdict::Consistent, 9000));
    assert_eq!(judged([line("1.5", 1), line("10.25", 2), line("2", 2)]).of("stdout").detail(), "line 1: x 1 -> 2");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_result_after_any_noise_is_seen(pieces in prop::collection::vec(prop::sample::select(NOISE), 0..30)) {
        let text = |value| format!("{}\n\n{}accuracy {value}\n", pieces.concat(), "\n".repeat(30));
        prop_assert_eq!(judged(["0.5", "0.6", "0.6"].map(text).map(printing)).verdict(), Verdict::Diverged);
    }

    #[test]
    fn no_text_causes_a_panic(texts in prop::array::uniform3(prop::collection::vec(prop::sample::select(NOISE), 6))) {
        let judgement = judged(texts.each_ref().map(|pieces| printing(pieces.concat()).complaining(pieces.join("\n"))));
        prop_assert_eq!(judgement.outcomes.len(), 3);
    }
}

const NOISE: &[&str] = &[
    "\r",
    "\n",
    "\x08",
    "\x1b",
    "\x1b[A",
    "\x1b[2K",
    "\x1b[1m",
    "{",
    "[",
    "\"",
    ":",
    ",",
    " ",
    "time",
    "1",
    "0.5",
    "-",
    ".",
    "s",
    "%",
    "é",
    "2026-12-25",
    "10:00",
    "/tmp/",
    "0x7f0000",
    "===",
    "?",
    "\\",
];

#[test]
fn the_order_of_keys_does_not_count_and_that_of_items_does() {
    assert_all(
        Verdict::Reproduced,
        &[
            r#"{«"a": 1, "b": {"x": [1, 2], "y": "},"}¦"b": {"y": "},", "x": [1, 2]}, "a": 1»}"#,
            "scores {«'a': (1, 2), 'b': 0.5¦'b': 0.5, 'a': (1, 2)¦'a': (1, 2), 'b': 0.5»}\n",
            "f.json>>{\n «\"a\": 1,\n \"b\": 2¦\"b\": 2,\n \"a\": 1»\n}\n",
        ],
    );
    assert_all(
        Verdict::Diverged,
        &[r#"{«"a": 1, "b": 2¦"b": 1, "a": 2»}"#, r#"{"a": [«1, 2¦2, 1»]}"#, "{«1, 2¦2, 1»}"],
    );
}

#[test]
fn utf_16_is_text() {
    let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let against = |text| judged(["mean 0.12345678", text].map(|text| writing("f", utf16(text)))).of("file:f").clone();
    assert_eq!(against("mean 0.12345679").verdict, Verdict::Reproduced);
    assert_eq!(against("mean 0.5").detail(), "line 1: mean 0.12345678 -> 0.5");
}
