//! Types the commands of a page's `console` blocks, and compares what they print with the page.
//!
//! A line `...` stands for any lines. Ids, times, sizes and counts of runs, files and objects may differ.

use std::collections::VecDeque;
use std::path::Path;

use regex::Regex;

use crate::lab::Lab;

const ID: &str = r"\b[0-9a-f]{8}\b";
const FIGURE: &str = r"\d+(\.\d+)?( ± [\d.]+)?";
const AMOUNTS: &str = "[µm]?s|[kMG]?B|runs|files|packages|objects";

pub struct Transcript {
    page: String,
    /// Each command, with the lines that follow it.
    steps: VecDeque<(String, Vec<String>)>,
    varying: String,
    faults: String,
}

pub fn text_of(page: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

impl Transcript {
    pub fn of(page: &str) -> Self {
        let (page, mut steps) = (text_of(page), VecDeque::<(String, Vec<String>)>::new());
        for line in blocks(&page, "console").concat().lines() {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push_back((command.into(), Vec::new())),
                None => steps.back_mut().unwrap().1.push(line.into()),
            }
        }
        Self { page, steps, varying: format!(r"{ID}|{FIGURE} ({AMOUNTS})\b"), faults: String::new() }
    }

    /// For a page whose figures are timings, or depend on the versions of other programs.
    pub fn with_any_figures(mut self) -> Self {
        self.varying = format!(r"{ID}|\b{FIGURE}( ({AMOUNTS})\b)?");
        self
    }

    /// The page's first block in this language.
    pub fn block(&self, language: &str) -> &str {
        blocks(&self.page, language)[0]
    }

    /// Runs the next commands.
    pub fn follow(&mut self, commands: usize, lab: &Lab) {
        for (command, shown) in self.steps.drain(..commands).collect::<Vec<_>>() {
            let printed = lab.try_sh(&format!("exec 2>&1; {command}")).stdout;
            let shown = shown.join("\n");
            if !self.agrees(&shown, &printed) {
                self.faults += &format!("$ {command}\n{printed}\nwhere the page has:\n{shown}\n\n");
            }
        }
    }

    #[track_caller]
    pub fn follow_to_the_end(mut self, lab: &Lab) {
        self.follow(self.steps.len(), lab);
        assert!(self.faults.is_empty(), "{}", self.faults);
    }

    fn agrees(&self, shown: &str, printed: &str) -> bool {
        let varying = Regex::new(&self.varying).unwrap();
        let plain = |text: &str| -> Vec<String> {
            let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
            lines.filter(|line| !line.is_empty()).map(|line| format!("{}\n", varying.replace_all(&line, "#"))).collect()
        };
        let pattern = |line: String| if line == "...\n" { "(.*\n)*".into() } else { regex::escape(&line) };
        let whole: String = plain(shown).into_iter().map(pattern).collect();
        Regex::new(&format!("^{whole}$")).unwrap().is_match(&plain(printed).concat())
    }
}

#[test]
fn a_wrong_transcript_would_be_noticed() {
    let (strict, shown) = (Transcript::of("README.md"), "score 3 in 1.5 s\n...\nkept as 0123abcd");
    assert!(strict.agrees(shown, "score  3 in 20 ms\nmore\nkept as 99999999\n"));
    for printed in ["score 4 in 1 s\nkept as 0123abcd", "score 3 in 1 s\nkept as 0123abcd\nmore", "kept as 0123abcd"] {
        assert!(!strict.agrees(shown, printed), "{printed}");
    }
}
