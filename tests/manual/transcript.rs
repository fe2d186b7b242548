//! Types the commands of a page's `console` blocks, and compares what they print with the page.
//!
//! A line `...` stands for any lines. Ids, times, sizes and counts of runs, files and objects may differ.
//! So may the verdict on a timing, on a page that names its timings.

use std::collections::VecDeque;
use std::path::Path;

use regex::Regex;

use crate::lab::Lab;

const ID: &str = r"\b[0-9a-f]{8}\b";
const FIGURE: &str = r"\d+(\.\d+)?( ± [\d.]+)?";
const AMOUNTS: &str = "[µm]?s|[kMG]?B|runs|files|packages|objects";
/// Those that depend on the figures. `incomparable` does not.
const VERDICTS: &str = "holds|fails|unsettled|consistent|reproduced|diverged|inconclusive|better|worse|equivalent";

pub struct Transcript {
    page: String,
    /// Each command, with the lines that follow it.
    steps: VecDeque<(String, Vec<String>)>,
    varying: String,
    /// The names of the quantities, values and claims that are measured, with `|` between them.
    timings: Option<&'static str>,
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
        Self { page, steps, varying: format!(r"{ID}|{FIGURE} ({AMOUNTS})\b"), timings: None, faults: String::new() }
    }

    /// For a page whose figures are timings, or depend on the versions of other programs.
    pub fn with_any_figures(mut self) -> Self {
        self.varying = format!(r"{ID}|\b{FIGURE}( ({AMOUNTS})\b)?");
        self
    }

    /// A line about one of these must be printed, but with any verdict and details, and in any place, since lines are
    /// sorted by their verdicts.
    pub fn with_timings(mut self, names: &'static str) -> Self {
        self.timings = Some(names);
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

    /// If the page's line rests on a timing, a pattern for the start of the line that may be printed instead.
    fn in_place_of(&self, line: &str) -> Option<String> {
        let names = self.timings?;
        let is_verdict = |word: &str| VERDICTS.split('|').any(|verdict| verdict == word);
        // One timing can overturn a pass or agree by luck, but none can overturn `diverged`.
        if line.starts_with("verdict consistent") {
            return Some(format!("verdict (identical|{VERDICTS})[,:]"));
        }
        // The answer to a question, as `score` prints it.
        if is_verdict(line.trim_end()) {
            return Some(format!("({VERDICTS})$"));
        }
        let found = Regex::new(&format!(r"^(\w+) ((claim:)?({names}))\b")).unwrap().captures(line)?;
        let label = if is_verdict(&found[1]) { VERDICTS } else { &found[1] };
        Some(format!(r"({label}) {}\b", &found[2]))
    }

    fn agrees(&self, shown: &str, printed: &str) -> bool {
        let varying = Regex::new(&self.varying).unwrap();
        let plain = |text: &str| -> Vec<String> {
            let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
            lines.filter(|line| !line.is_empty()).map(|line| format!("{}\n", varying.replace_all(&line, "#"))).collect()
        };
        let (shown, printed) = (plain(shown), plain(printed).concat());
        let is_printed = |pattern: String| Regex::new(&pattern).unwrap().is_match(&printed);
        let pattern = |line: &String| {
            if line == "...\n" || self.in_place_of(line).is_some() { "(.*\n)*".into() } else { regex::escape(line) }
        };
        let whole: String = shown.iter().map(pattern).collect();
        let mut timed = shown.iter().filter_map(|line| self.in_place_of(line));
        is_printed(format!("^{whole}$")) && timed.all(|start| is_printed(format!("(?m)^{start}")))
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

#[test]
fn only_the_verdict_on_a_timing_may_be_another() {
    let page = Transcript::of("README.md").with_any_figures().with_timings("time|fast");
    let shown = "reproduced claim:fast holds\nreproduced size 3\nincomparable time 2 s\nverdict consistent: so far; after 9 runs";
    let busy = "reproduced size 3\ndiverged claim:fast holds -> fails\nincomparable time 7 s; noisy\n\
        verdict diverged, after 30 runs\nto explain it";
    assert!(page.agrees(shown, shown) && page.agrees(shown, busy));
    for (right, wrong) in
        [("reproduced size", "diverged size"), ("claim:fast", "claim:slow"), ("incomparable", "worse")]
    {
        assert!(!page.agrees(shown, &busy.replace(right, wrong)), "{wrong}");
    }
    assert!(page.agrees("holds", "unsettled") && !page.agrees("holds", "error: no such subject"));
    assert!(!page.agrees("verdict diverged, after 9 runs", "verdict reproduced, after 9 runs"));
}
