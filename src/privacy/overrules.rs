//! The author's `--withhold` and `--reveal`.

use globset::{Glob, GlobMatcher};

use crate::error::{Error, Result};
use crate::model::{MACHINE, path};

/// Globs over variable names, paths (relative to the project, or absolute) or component names.
#[derive(Debug, Default, Clone)]
pub struct Overrules {
    pub withhold: Vec<String>,
    pub reveal: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    Reveal,
    Withhold,
}

struct Rule {
    /// The kind of component that the pattern was limited to.
    kind: Option<&'static str>,
    glob: GlobMatcher,
    is_exact: bool,
    choice: Choice,
}

#[derive(Default)]
pub struct Choices(Vec<Rule>);

impl Choices {
    pub fn new(overrules: &Overrules) -> Result<Self> {
        let withhold = overrules.withhold.iter().map(|pattern| Rule::new(pattern, Choice::Withhold));
        let reveal = overrules.reveal.iter().map(|pattern| Rule::new(pattern, Choice::Reveal));
        withhold.chain(reveal).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a component other than a file, such as `env:HOME`, `arg:2` or `stdin`.
    pub fn component(&self, component: &str) -> Option<Choice> {
        let (kind, name) = component.split_once(':').unwrap_or((component, component));
        self.choose(|rule| rule.kind.unwrap_or("env") == kind && rule.glob.is_match(name))
    }

    /// A pattern that matches a folder covers all that is in it.
    pub fn file(&self, file: &[u8], project: &[u8]) -> Option<Choice> {
        self.choose(|rule| rule.kind.unwrap_or("file") == "file" && path::is_covered(file, &rule.glob, project))
    }

    /// An exact name beats a glob; between equals, withholding wins.
    fn choose(&self, matches: impl Fn(&Rule) -> bool) -> Option<Choice> {
        self.0.iter().filter(|rule| matches(rule)).map(|rule| (rule.is_exact, rule.choice)).max().map(|best| best.1)
    }
}

impl Rule {
    fn new(pattern: &str, choice: Choice) -> Result<Self> {
        let flag = if choice == Choice::Reveal { "--reveal" } else { "--withhold" };
        let refuse = |cause: &str| {
            Error::new(format!("{flag} `{pattern}`: {cause}")).with_hint(
                "give a variable's name, a path (absolute, or from the project's root), `arg:N`, `stdin`, `entropy` or \
                 `machine`; `*` matches any text",
            )
        };
        let prefixed = |kind: &'static str| Some((Some(kind), pattern.strip_prefix(kind)?.strip_prefix(':')?));
        let (kind, text) =
            ["env", "file", "arg", "git", "http"].into_iter().find_map(prefixed).unwrap_or(match pattern {
                "stdin" => (Some("stdin"), pattern),
                "entropy" => (Some("entropy"), pattern),
                MACHINE => (Some(MACHINE), pattern),
                _ => (None, pattern),
            });
        let text = text.trim_start_matches("./").trim_end_matches('/');
        if text.is_empty() {
            return Err(refuse("the pattern is empty"));
        }
        if text.starts_with("~/") || text.split('/').any(|part| part == "..") {
            return Err(refuse("`~` and `..` are not resolved in a pattern"));
        }
        if kind == Some("arg") && text.contains(|c: char| c.is_alphabetic()) {
            return Err(refuse("arguments go by number, and `arg:0` is the program"));
        }
        let glob = Glob::new(text).map_err(|error| refuse(&error.kind().to_string()))?.compile_matcher();
        Ok(Self { kind, glob, is_exact: !text.contains(['*', '?', '[', '{']), choice })
    }
}
