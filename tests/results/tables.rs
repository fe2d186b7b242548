//! Tables as people save and type them.

use crate::assert_near;
use crate::lab::Lab;

const CLEAN: &str = "Tool,Input,Time (ms),Size (kB)\ngzip,café,12.5,3\ngzip,café,13.5,3\nxz,café,1090.25,2\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_to_save_a_table_reads_like_the_clean_file() {
    let lab = Lab::new();
    let clean = lab.import(CLEAN, &[]);
    clean.has("time", "gzip, café", &[0.0125, 0.0135]).has("size", "xz, café", &[2000.0]);
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let (header, body) = CLEAN.split_once('\n').unwrap();
    let texts = [
        german.clone(),
        german.replace("1090", "1.090"),
        format!("sep=;\n{german}"),
        CLEAN.replace("1090.25", "\"1,090.25\""),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n,,,\n\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}"),
        format!("Results, May 2024,,\n\n{CLEAN}"),
        format!("{CLEAN}Total,,1116.25,8\n"),
        format!("{CLEAN}Mean,,372.08,2.67\nMedian,,13.5,3\n"),
        format!("tool,input,time_ms,size_kB,run\n{}Total,,1116.25,8,3\n", body.replace('\n', ",1.0\n")),
        format!("{}\n{body}", header.to_uppercase()),
        format!("tool,input,time,size\n,,ms,[kB]\n{body}"),
        format!("who,what,time,size\n-,-,(ms),kB\n{body}"),
        format!("tool,input,time（ms）,size（kB）\n{body}"),
        CLEAN.replace("gzip,café,13", "GZIP ,Café,13"),
        format!("tool,input,time_ms,size [kB]\n{body}"),
        format!("Who,What,Time in ms,Size / kB\n{body}"),
    ];
    let latin = german.chars().map(|letter| letter as u8).collect();
    let encoded = [latin, utf16(CLEAN, u16::to_le_bytes), utf16(&german, u16::to_be_bytes)];
    for file in texts.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(lab.import(&file, &[]).all(), clean.all(), "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn the_signs_of_a_table_in_windows_1252_are_not_taken_for_another_alphabet() {
    let lab = Lab::new();
    for text in ["tool,time (µs)\na,12\n", "tool,time\na,12 µs\n", "tool,time\na,12µs\n", "tool,time\na,12 ± 1 µs\n"]
    {
        let second_tool = text.lines().last().unwrap().replacen('a', "b", 1);
        let latin: Vec<u8> = format!("{text}{second_tool}\n").chars().map(|letter| letter as u8).collect();
        let mean = lab.import(&latin, &[]).of("time", "a")["mean"].as_f64().unwrap();
        assert!((mean / 12e-6 - 1.0).abs() < 1e-9, "{text}: {mean}");
    }
}

#[test]
fn headers_name_the_labels_and_flags_overrule_them() {
    let lab = Lab::new();
    let table = "Dataset,Model,threads,wins\niris,tree,1,5\niris,tree,2,7\niris,net,1,6\n";
    lab.import(table, &[]).has("wins", "(tree, iris)", &[5.0]);
    lab.import(table, &["--quantity-column", "threads"]).has("wins", "(tree, iris)", &[5.0, 7.0]);
    let flags = ["--subject-column", "dataset", "--instance-column", "2", "--factor-column", "Threads"];
    let shown = lab.import(table, &[&flags[..], &["--higher-is-better", "wins"]].concat());
    assert_eq!(shown.of("wins", "(iris, net)")["better"], "higher");
    assert_near(&lab.score("wins(iris, tree, threads=2)")["value"], 7.0);
    lab.try_import(table, &["--skip-column", "thread"]).refused(2, "it has Dataset, Model, threads, wins");
}

#[test]
fn an_ambiguous_number_gets_its_line_and_the_flag_that_settles_it() {
    let lab = Lab::new();
    let table = "tool;ops\n\na;17\nb;1,234\n";
    let done = lab.try_import(table, &[]);
    done.refused(2, "line 4: `1,234`");
    done.refused(2, "--decimal point reads it as 1234, and --decimal comma as 1.234");
    lab.import(table, &["--decimal", "point"]).has("ops", "(b)", &[1234.0]);
    lab.import(table, &["--decimal", "comma"]).has("ops", "(b)", &[1.234]);
    lab.import(table.replace("17", "1,5"), &[]).has("ops", "(b)", &[1.234]);
    lab.import(table.replace(',', "."), &[]).has("ops", "(b)", &[1.234]).warns("--decimal comma");
}

#[test]
fn letter_case_tells_apart_only_options_and_single_letters() {
    let shown = Lab::new().import("id,tool,time\n1,cc -o,1\n2,CC  -o,2\n3,cc -O,3\n4,x,4\n5,X,5\n", &[]);
    assert_eq!(shown.names(), ["time(cc -o)", "time(cc -O)", "time(x)", "time(X)"]);
    shown.has("time", "cc -o", &[1.0, 2.0]).warns("`CC  -o` as `cc -o`");
}

#[test]
fn one_json_object_of_metrics_is_a_row() {
    let lab = Lab::new();
    lab.import("{\n  \"hits\": 0.5,\n  \"rows\": 3\n}", &[]).has("hits", "", &[0.5]).has("rows", "", &[3.0]);
    lab.import(r#"{"errors": 3}"#, &[]).has("errors", "", &[3.0]);
}

#[test]
fn a_list_of_numbers_is_a_label_and_no_number() {
    let rows = "{\"layers\": [128, 256], \"loss\": 0.5}\n{\"layers\": [256, 512], \"loss\": 0.25}\n";
    assert_eq!(Lab::new().import(rows, &[]).names(), ["loss([128,256])", "loss([256,512])"]);
}

#[test]
fn a_word_in_place_of_a_number_is_a_lost_trial() {
    let table = "tool,time (s),status\na,1,ok\na,timeout,ok\na,3,crashed\na,5,ok\n";
    Lab::new().import(table, &[]).has("time", "", &[1.0, f64::NAN, f64::NAN, 5.0]).warns("crashed");
}

#[test]
fn a_mean_with_a_spread_is_held_as_that() {
    let lab = Lab::new();
    let headers =
        ["time_mean (ms),time_sd (ms)", "Time (ms),Error (ms)", "time_ms,time_err", "time_ms,±", "time_ms,CI95"];
    let tables = headers.map(|header| format!("tool,{header}\na,12.5,0.5\n"));
    for table in tables.iter().map(String::as_str).chain(["tool,time\na,12.5 ± 0.5 ms\n"]) {
        let shown = lab.import(table, &[]);
        let time = shown.has("time", "", &[]).of("time", "");
        assert!(time["mean"] == 0.0125 && time["reported"]["standard_deviation"] == 0.0005, "{time}");
        assert!(time["interval"].is_null() && shown.all().len() == 1, "{time}");
    }
}

#[test]
fn a_column_named_error_is_a_quantity_unless_it_follows_a_mean() {
    let lab = Lab::new();
    lab.import("Results,,\nmodel,time,error\na,timeout,error\na,2,0.25\na,3,0.5\n", &[]).has(
        "error",
        "",
        &[f64::NAN, 0.25, 0.5],
    );
    let shown = lab.import("Method,Mean,Error,StdDev\na,3 s,1 s,2 s\n", &[]);
    assert_eq!(shown.warns("`Error` is left out").of("mean", "")["reported"]["standard_deviation"], 2.0);
    assert_eq!(lab.import("tool,mean,error\na,3,1\n", &[]).has("mean", "", &[]).all().len(), 1);
}

#[test]
fn a_suite_is_scored_over_its_own_workloads() {
    let lab = Lab::new();
    lab.import(
        "suite,workload,seconds,score\nrate,1.a_r,10,2\nrate,2.b_r,20,8\nspeed,3.a_s,5,3\nspeed,4.b_s,5,27\n",
        &[],
    );
    assert_near(&lab.score("geomean(score(rate))")["value"], 4.0);
    assert_near(&lab.score("geomean(score(speed))")["value"], 9.0);
}
