//! A transcript of commands, without what depends on the machine or the moment.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::lab::{Done, Lab};

static STAMPS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let stamps = [
        (r"/var/tmp/lab\w+", "LAB"),
        (r"\b[0-9a-f]{8,64}\b", "ID"),
        (r"127\.0\.0\.1:\d+", "PEER"),
        (r"\d[\d.]* ?(ms|µs|s|kB|MB)\b", "AMOUNT"),
        (r"\d+ (file|package|further run|run)s?\b", "N ${1}s"),
        (r"(?m)^(isolation|changed +cpu:).*\n( +a program written.*\n)?", ""),
        (r" {2,}", "  "),
    ];
    stamps.map(|(pattern, mark)| (Regex::new(pattern).unwrap(), mark)).into()
});
/// Whether a timing is confirmed, and so how many rounds are run, depends on the machine's load.
static USAGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(time|cpu_time|memory)(\(| \d|,|$)").unwrap());

pub struct Page<'a> {
    lab: &'a Lab,
    text: String,
}

impl<'a> Page<'a> {
    pub fn of(lab: &'a Lab) -> Self {
        Self { lab, text: String::new() }
    }

    pub fn text(&mut self, command: &str) {
        self.lines(command, "");
    }

    /// Only the lines that match.
    pub fn lines(&mut self, command: &str, pattern: &str) {
        let (Done { stdout, stderr, .. }, pattern) = (self.run(command), Regex::new(pattern).unwrap());
        for line in stdout.lines().chain(stderr.lines()).filter(|line| pattern.is_match(line) && !USAGE.is_match(line))
        {
            writeln!(self.text, "{line}").unwrap();
        }
    }

    pub fn both(&mut self, command: &str) {
        self.text(command);
        let json = self.run(&format!("--json {command}")).stdout;
        self.add_json(serde_json::from_str(&json).unwrap_or(Value::String(json)));
    }

    /// One field of the JSON.
    pub fn field(&mut self, command: &str, field: &str) {
        let mut json = self.run(&format!("--json {command}")).json();
        self.add_json(json[field].take());
    }

    fn run(&mut self, command: &str) -> Done {
        let done = self.lab.try_sh(&format!("evarc {command}"));
        writeln!(self.text, "\n$ evarc {command}\n[exit {}]", done.code()).unwrap();
        done
    }

    fn add_json(&mut self, mut json: Value) {
        settle(&mut json);
        writeln!(self.text, "{json:#}").unwrap();
    }
}

fn settle(json: &mut Value) {
    match json {
        Value::Array(items) => {
            items.retain(|item| !item["name"].as_str().is_some_and(|name| USAGE.is_match(name)));
            items.iter_mut().for_each(settle);
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                if ["isolation", "runs", "explain_runs"].contains(&name.as_str()) {
                    *value = "VARIES".into();
                }
                settle(value);
            }
        }
        _ => {}
    }
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let marked =
            STAMPS.iter().fold(self.text.clone(), |text, (stamp, mark)| stamp.replace_all(&text, *mark).into());
        f.write_str(marked.trim())
    }
}
