//! Text in the style of real programs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Expands each `«a¦b¦c»` to its recorded, replayed and rerun value. The rerun repeats `b` if there is no `c`.
fn versions(template: &str) -> [String; 3] {
    let version = |side: usize| {
        let parts = template.split(['«', '»']).map(|part| part.split('¦').take(side + 1).last().unwrap());
        parts.collect()
    };
    [0, 1, 2].map(version)
}

/// A template that starts with `NAME>>` is the content of that file.
fn outcome(template: &str) -> Outcome {
    let (name, template) =
        template.split_once(">>").filter(|(name, _)| name.starts_with("f.")).unwrap_or(("f", template));
    let [recorded, replayed, rerun] = versions(template).map(|text| writing(name, text));
    judged([recorded, replayed, rerun.clone(), rerun.slowed()]).of(&format!("file:{name}")).clone()
}

#[track_caller]
fn assert_all(verdict: Verdict, templates: &[&str]) {
    let wrong =
        templates.iter().map(|template| (template, outcome(template))).filter(|(_, one)| one.verdict != verdict);
    let wrong: Vec<_> =
        wrong.map(|(template, one)| format!("{template:?}: {:?} {}", one.verdict, one.detail())).collect();
    assert!(wrong.is_empty(), "not {verdict:?}:\n{}", wrong.join("\n"));
}

const VOLATILE: &[&str] = &[
    "accuracy 0.93 in «12 ms¦1.2 s¦1m02s»\n",
    "loss 0.31 time «1.25¦1.3¦1.41» acc 0.9\n",
    "Elapsed time for model A: «3.5¦3¦4.25»\n",
    "took «12¦13¦15» \n",
    "Training took «2 seconds¦1 second¦1 min 3 s».\n",
    "latency «3.2 ± 0.1¦3.3 ± 0.2¦3.1 ± 0.4» ms\n",
    "throughput: «1,204.5¦998.1¦1,310.2», «45 MB/s¦1.2 GB/s¦47 MB/s»\n",
    "samples_per_second=«12.5¦13.5¦11.0» tokens/s: «100¦101¦102»\n",
    "fit_times: [«0.1, 0.25¦0.2, 0.3¦0.3, 0.1»]\n",
    "{'fit_time': array([«0.1, 0.25¦0.2, 0.3¦0.3, 0.1»]), 'test_score': array([0.9, 0.8])}\n",
    "Zeit: «0,75¦0,81¦0,9» s\n",
    "real\t«0m1.002s¦0m0,998s¦1m0.100s»\nuser\t«0m0.5s¦0m0.4s¦0m0.3s»\n",
    "real «1.00¦0.99¦1.20»\n",
    "CPU times: user «12 µs¦1.1 ms¦15 µs», total: «0:00:01.250¦0:00:01.5¦0:00:02»\n",
    "«=========¦========¦=========» 3 passed in «0.12s¦10.50s¦0.13s» «=========¦=========¦========»\n",
    "--- PASS: TestAccuracy («0.01s¦0.02s¦0.03s»)\n",
    "   user  system elapsed \n  «0.101   0.004   0.105¦0.2     0.000  10.210¦0.103   0.001   0.109» \n",
    "Time difference of «1.5 secs¦1.02 mins¦2.5 secs»\n",
    "  model  accuracy  fit time\n0   svm      0.93  «    1.25¦   11.31¦    1.27»\n",
    "| model | time (s) | acc |\n|---|---|---|\n| svm | «1.2¦1.3¦1.4» | 0.9 |\n",
    "|    fps    | «1200¦1100¦900 » |\n",
    "BM_sort   «120 ns 120 ns¦ 99 ns  99 ns¦101 ns 100 ns»   1000\n",
    "«2026-03-02 10:00:01,123¦2026-12-25 09:19:59,004» INFO [main] started, pid «4711¦7¦19»\n",
    "«Mar 02, 2026 10:00:01 AM¦Dec 25, 2026 9:19:59 AM» Main run\nINFO: done\n",
    "«Mon Mar  2 11:00:01 CET 2026¦Fri Dec 25 10:20:00 CET 2026»\n",
    "Date: «Mon, 02 Mar 2026 05:00:02 -0500¦Fri, 25 Dec 2026 09:19:58 GMT»\n",
    "run of «2026-03-02¦2026-12-25», «02.03.2026¦25.12.2026», «03/02/26¦12/25/26», «20260302¦20261225»\n",
    "[«02/Mar/2026 10:00:01¦25/Dec/2026 09:20:01»] GET / 200\n",
    "«Mar  2 10:00:01¦Dec 25 09:20:01» host sshd[«4711¦12¦15»]: ready\n",
    "started «10:00¦09:20», stamp «1772445601.25¦1798190399.5», «1772445601250¦1798190399500»\n",
    "<Model object at «0x7f3a2c1b4d90¦0x7f11aa22bb30¦0x7fe4c0de0010»> in «/tmp/tmp.Ab3dE6gH9j¦/tmp/tmp.0000011111¦/tmp/tmp.zzzzzyyyyy»\n",
    "\x1b[32mepoch 1\x1b[0m time \x1b[1m«1.2¦1.3¦1.4»\x1b[0m\r\n",
    "\r  0%|  | 0/9 [00:00<?, ?it/s]«\r 44%|█ | 4/9 [00:01<00:01, 4.0it/s]¦»\r100%|██| 9/9 [«00:02<00:00, 1.2s/it¦00:01<00:00, 45.1it/s¦00:03<00:00, 3.0it/s»]\n",
    "\r 0%| | 0/9«\r55%|#| 5/9¦»\r          \rresult 7\n",
    "\r1/9 [>..] - ETA: 3s - loss: 0.9«\x08\x08\x08\r5/9 [=>.] - ETA: 1s - loss: 0.7¦»\x08\x08\x08\r9/9 [===] - «1s 120ms¦0s 998us¦2s 2ms»/step - loss: 0.5«  ¦»\n",
    "outer 0%\n\rinner 0%\x1b[A«\n\rinner 50%\x1b[A¦»\n\rinner 100%\x1b[A\router 100%\n\n",
    "«\rstep 10\rstep 25¦\rstep 12¦\rstep 14\rstep 20»\rstep 99\n",
    "f.csv>>model,accuracy,fit_time\nsvm,0.93,«1¦2¦3»\n\"a,b\",0.8,«0.5¦0.25¦1e-05»\n",
    "f.csv>>\u{feff}metric,value\r\nelapsed,«1.5¦1.6¦1.7»\r\naccuracy,0.9\r\n",
    "f.csv>>acc;wall_s\n0,93;«1,5¦1,75¦2,1»\n",
    "f.tsv>>n\ttime_ms\n10\t«15¦16¦17»\n",
    "f.json>>{\n \"timings\": {\n  \"load\": «0.5¦0.6¦0.7»\n },\n \"epochTimes\": [\n  «1.5¦1.6¦1.7»\n ],\n \"loss\": NaN\n}\n",
    "f.jsonl>>{\"acc\":0.9,\"elapsed\":«1¦2¦3»,\"at\":\"«2026-03-02T10:00:01Z¦2026-12-25T09:20:01Z»\",\"log\":\"ok\\ntime «1¦2¦3»\"}\n",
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
    let [recorded, replayed, _] = versions(template);
    let start = template.find(">>").filter(|_| template.starts_with("f.")).map_or(0, |at| at + 2);
    format!("{}«{}¦{}»", &template[..start], &recorded[start..], &replayed[start..])
}

#[test]
fn volatile_fields_are_listed_and_not_failed() {
    assert_all(Verdict::Identical, VOLATILE);
    assert!(VOLATILE.iter().all(|template| !outcome(template).volatile.is_empty()));
}

#[test]
fn a_result_that_varies_is_nondeterministic_and_never_volatile() {
    assert_all(Verdict::Inconclusive, REAL);
}

#[test]
fn a_result_that_changed_diverges() {
    let templates: Vec<_> = REAL.iter().map(|template| stable(template)).collect();
    assert_all(Verdict::Diverged, &templates.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_volatile_form_that_never_varies_diverges() {
    let templates = [
        "pause «30 s¦60 s»",
        "born «1990-01-02¦1990-01-03»",
        "due «2026-03-02¦2026-03-09»",
        "pid «1¦2»",
        "\r«1¦2»%\r9%\n",
    ];
    assert_all(Verdict::Diverged, &templates);
}

#[test]
fn floats_within_a_millionth_are_reproduced() {
    assert_all(
        Verdict::Reproduced,
        &[
            "loss «0.30000000000000004¦0.3¦0.30000001» in «1¦2¦3» ms\n",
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
        ("a\n«¦b c\n»", "line 2: the end -> b c"),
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
fn an_endless_line_stays_in_step_and_the_list_stays_short() {
    let line = |time: &str, last: u8| printing(format!("{}x {last}", format!("took {time}s ").repeat(9000)));
    let judgement = judged([line("1.5", 1), line("10.25", 1), line("2", 1)]);
    let stdout = judgement.of("stdout");
    assert_eq!((stdout.verdict, stdout.volatile.len(), stdout.more_volatile), (Verdict::Identical, 20, 8980));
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
        let judgement = judged(texts.each_ref().map(|pieces| printing(pieces.concat())));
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
