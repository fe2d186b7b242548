//! What users see, word for word: the text and the JSON of the commands that run experiments.
//!
//! After a change that is meant to show, run `INSTA_UPDATE=always cargo test --test snapshots` and read the diff.

#[path = "../lab/mod.rs"]
mod lab;
mod page;

use lab::Lab;
use lab::workloads::calm;
use page::Page;

const MATRIX: &str = r#"
name = "counting"
prepare = "seq ${LAST:-40} > made.txt"

[instances]
short = { lines = 10 }
long = { lines = 30 }

[subjects]
head = { run = "head -n {lines} made.txt | wc -c" }
tail = { run = "tail -n {lines} made.txt | wc -c" }

[quantities]
size = { match = '(\d+)', unit = "B" }

[values]
saving = "sum(size(tail)) - sum(size(head))"

[claims]
head_is_smaller = "sum(size(head)) < sum(size(tail))"

[requirements]
trials = 3
"#;

fn script(text: &str) -> Lab {
    Lab::new().with_file("run.sh", text).with_file("data.txt", "3\n")
}

#[test]
fn a_command_replays_and_diverges() {
    let lab = script("echo sum $(($(cat data.txt) + ${EXTRA:-0})); echo note >&2; echo ${EXTRA:-0} > out.txt\n");
    let mut page = Page::of(&lab);
    page.text("record --name sum -- sh run.sh");
    page.both("replay sum");
    page.both("replay sum --env EXTRA=4 --env IDLE=1");
    lab.write("other.txt", "5\n");
    page.both("replay sum --with data.txt=other.txt --no-explain");
    page.text("replay sum --with dta.txt=other.txt");
    insta::assert_snapshot!(page);
}

#[test]
fn two_recordings_are_told_apart() {
    let mut lab = script("echo total $(($(cat data.txt) * ${SCALE:-1}))\n");
    lab.sh("evarc record --name one -- sh run.sh");
    lab.write("data.txt", "4\n");
    lab.set_env("SCALE", "10");
    lab.set_env("IDLE", "yes");
    lab.sh("evarc record --name two -- sh run.sh");
    let mut page = Page::of(&lab);
    page.both("diff one two");
    page.both("explain one two");
    page.text("explain one two --outcome stdot");
    page.lines("sensitivity two", "env:SCALE");
    insta::assert_snapshot!(page);
}

#[test]
fn a_run_that_varies_or_lacks_something() {
    let lab = script("if [ -n \"$MORE\" ]; then read line < more.txt; echo $line; fi; echo done\n")
        .with_file("more.txt", "more\n");
    let mut page = Page::of(&lab);
    page.text("record --name more -- sh run.sh");
    page.both("replay more --env MORE=1");
    lab.write("coin.sh", "od -An -N16 -tx1 /dev/urandom | tr -d ' ' | tr 0-9 g-p\n");
    lab.sh("evarc record --name coin -- sh coin.sh");
    page.lines("replay coin", "verdict");
    page.lines("replay coin --fresh", "verdict");
    insta::assert_snapshot!(page);
}

#[test]
fn a_withheld_secret_is_asked_for() {
    let lab = script("test ${#API_TOKEN} = 24 && echo accepted\n").with_env("API_TOKEN", "made-up-0123456789abcdef");
    let mut page = Page::of(&lab);
    page.text("record --name secret -- sh run.sh");
    page.both("replay secret");
    page.text("replay secret --env API_TOKEN=made-up-fedcba9876543210");
    insta::assert_snapshot!(page);
}

#[test]
fn gaps_of_a_command_and_of_prepare() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let lab =
        script(&format!("(echo > /dev/tcp/127.0.0.1/{port}) 2> /dev/null && echo reached\n")).with_env("LANG", "C");
    let mut page = Page::of(&lab);
    page.text("record --name peer -- bash run.sh");
    page.field("show peer", "gaps");
    page.both("replay peer");
    page.text("record -n 2 -- bash run.sh");
    let spec = "prepare = 'bash run.sh'\n[subjects]\none = { run = 'echo 1' }\n[requirements]\ntrials = 2\n";
    lab.try_spec(&calm(spec)).succeeded();
    page.field("show latest", "gaps");
    page.lines("replay latest", "identical|note");
    insta::assert_snapshot!(page);
}

#[test]
fn an_evaluation_replays_and_is_compared() {
    let lab = Lab::new().with_file("evarc.toml", calm(MATRIX));
    lab.sh("evarc record");
    let mut page = Page::of(&lab);
    for replay in ["replay counting", "replay counting --env LAST=400 --budget 0.001s"] {
        page.lines(replay, "saving|claim|^(identical|differs|note|hint|verdict)");
        page.field(replay, "outcomes");
    }
    lab.write(
        "evarc.toml",
        calm(MATRIX).replace("counting", "more").replace("made.txt | wc -c\" }\nt", "made.txt | wc -l\" }\nt"),
    );
    lab.sh("evarc record");
    page.lines("compare counting more", "^(confounder|equivalence|note|hint)|saving");
    page.field("compare counting more", "outcomes");
    page.field("compare counting more --control --subject subject:head", "outcomes");
    page.field("explain counting more --outcome saving", "causes");
    insta::assert_snapshot!(page);
}

#[test]
fn rounds_that_are_numbered() {
    let spec = "name = 'seeds'\n[subjects]\nsquare = { run = 'echo $(({trial} * {trial} + ${AT:-0} / {trial} / 3 * ({trial} / 2)))' }\n\
                [quantities]\nscore = { match = '(\\d+)' }\n[requirements]\ntrials = 3\n";
    let lab = Lab::new();
    lab.try_spec(&calm(spec)).succeeded();
    let mut page = Page::of(&lab);
    page.lines("replay seeds", "stdout");
    page.lines("replay seeds --env AT=60", "score|stdout|cause");
    insta::assert_snapshot!(page);
}

#[test]
fn a_harness_gives_many_numbers() {
    let lab = script("printf 'model,accuracy\\nsmall,0.5\\nlarge,0.%s\\n' ${DIGITS:-75} > results.csv\n");
    let mut page = Page::of(&lab);
    page.text("record --name harness --read results.csv -- sh run.sh");
    page.both("replay harness");
    page.both("replay harness --env DIGITS=25");
    insta::assert_snapshot!(page);
}

#[test]
fn mistakes_name_their_cause() {
    let lab = script("echo 1\n");
    let mut page = Page::of(&lab);
    page.both("replay nothing");
    page.text("record -- ./missing");
    page.text("record --resume -- sh run.sh");
    lab.record("echo 1");
    page.text("replay latest --timeout soon");
    page.text("replay latest --with /proc=data.txt");
    for spec in
        ["[subjects]\na = { run = 'true', serv = 'x' }", "[subjects]\na = { run = 3 }", "seed = '1,234'", "name = "]
    {
        lab.write("evarc.toml", spec);
        page.text("record");
    }
    insta::assert_snapshot!(page);
}
