//! Holds the README and the manual to the real arguments, and to each other.

use std::fs;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use regex::Regex;

use super::Arguments;

/// What the manual quotes that looks like evarc's arguments: other programs' flags.
const NOT_ARGUMENTS: &[&str] = &["--platform"];

struct Page {
    path: PathBuf,
    prose: String,
    /// The lines of its `sh` blocks, and those after a prompt in its `console` blocks.
    shell_lines: Vec<String>,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: PathBuf) -> Page {
    let text = fs::read_to_string(&path).unwrap();
    let (mut page, mut block) = (Page { path, prose: String::new(), shell_lines: Vec::new() }, None);
    for line in text.lines() {
        match (block, line.trim_start().strip_prefix("```")) {
            (None, Some(language)) => block = Some(language),
            (Some(_), Some(_)) => block = None,
            (None, None) => page.prose.extend([line, "\n"]),
            (Some("sh"), None) => page.shell_lines.push(line.into()),
            (Some("console"), None) => page.shell_lines.extend(line.strip_prefix("$ ").map(String::from)),
            (Some(_), None) => {}
        }
    }
    page
}

fn manual() -> impl Iterator<Item = PathBuf> {
    let files = ["docs", "docs/guides"].into_iter().flat_map(|folder| fs::read_dir(root().join(folder)).unwrap());
    files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|extension| extension == "md"))
}

fn pages() -> impl Iterator<Item = Page> {
    manual().chain([root().join("README.md")]).map(read)
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The words of each command in a shell line.
fn commands(line: &str) -> Vec<Vec<String>> {
    let mut words = captures(r#"((?:'[^']*'|"[^"]*"|\S)+)"#, line);
    words.truncate(words.iter().position(|word| word.starts_with('#')).unwrap_or(words.len()));
    let commands = words.split(|word| ["&&", "|", r"\|", ";", ">", ">>", "<"].contains(&word.as_str()));
    commands.map(|words| words.iter().map(|word| word.trim_matches(['\'', '"']).to_owned()).collect()).collect()
}

/// Why the parser refuses these words. A mere mention may leave arguments out. `N` or `FILE` stands for any value.
fn refusal(words: &[String], is_mention: bool) -> Option<String> {
    let is_placeholder = |word: &str| word.chars().all(|letter| letter.is_ascii_uppercase());
    let error = Arguments::try_parse_from(words).err()?;
    let is_about_placeholder = |kind| error.get(kind).is_some_and(|word| is_placeholder(&word.to_string()));
    let is_excused = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => true,
        ErrorKind::MissingRequiredArgument | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => is_mention,
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => is_about_placeholder(ContextKind::InvalidValue),
        ErrorKind::InvalidSubcommand => is_about_placeholder(ContextKind::InvalidSubcommand),
        _ => false,
    };
    (!is_excused).then(|| format!("`{}`: {error}", words.join(" ")))
}

#[test]
fn a_wrong_command_line_would_be_noticed() {
    let refuses = |line: &str, is_mention| refusal(&commands(line)[0], is_mention).is_some();
    assert!(refuses("evarc rerun B", true) && refuses("evarc replay B --fast", true));
    assert!(refuses("evarc export B --format pdf -o FILE", true) && refuses("evarc export B", false));
    assert!(!refuses("evarc export B", true) && !refuses("evarc score B 'a | b' # --fast", false));
}

#[test]
fn every_command_and_flag_in_the_manual_exists() {
    let mut evarc = Arguments::command();
    evarc.build();
    let flags: Vec<_> =
        evarc.get_subcommands().flat_map(|it| it.get_arguments()).flat_map(|it| it.get_long()).collect();
    let (mut faults, mut parsed) = (Vec::new(), 0);
    for page in pages() {
        let mentions = captures("`([^`]+)`", &page.prose);
        let mentions = mentions.iter().filter(|span| !NOT_ARGUMENTS.iter().any(|other| span.starts_with(other)));
        let lines = page.shell_lines.iter().map(|line| (line, false)).chain(mentions.map(|span| (span, true)));
        for (line, is_mention) in lines {
            for (place, mut words) in commands(line).into_iter().enumerate() {
                let names_a_flag = words.iter().any(|word| word.starts_with('-'));
                // Such as `record --in-place`.
                if is_mention && place == 0 && names_a_flag && evarc.find_subcommand(&words[0]).is_some() {
                    words.insert(0, "evarc".into());
                }
                let first = words.first().map_or("", String::as_str);
                let fault = match first.strip_prefix("--").and_then(|flag| flag.split('=').next()) {
                    Some(flag) if !flag.is_empty() && !flags.contains(&flag) => Some(format!("no flag `{first}`")),
                    None if first == "evarc" => {
                        parsed += 1;
                        refusal(&words, is_mention)
                    }
                    _ => None,
                };
                faults.extend(fault.map(|fault| format!("{}: {fault}", page.path.display())));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(parsed > 100, "only {parsed} command lines were found");
}

#[test]
fn the_list_of_commands_has_every_command() {
    let prose = read(root().join("docs/commands.md")).prose;
    let listed = captures("`([a-z]+)`", &captures("(?m)^- (.*)", prose.split("\n## ").next().unwrap()).concat());
    for command in Arguments::command().get_subcommands() {
        assert!(listed.iter().any(|name| name == command.get_name()), "{} is not listed", command.get_name());
    }
}

#[test]
fn the_readme_links_every_page() {
    let prose = read(root().join("README.md")).prose;
    let table = prose.split_once("## Manual").unwrap().1;
    for page in manual() {
        let link = format!("]({})", page.strip_prefix(root()).unwrap().display());
        assert!(table.contains(&link), "the README's table lacks {}", page.display());
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: String| {
        heading.to_lowercase().replace(' ', "-").replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for page in pages() {
        for link in captures(r#"(?:\]\(|src=")([^)":]+)[)"]"#, &page.prose) {
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let headings = || captures("(?m)^#+ (.*)", &read(target.clone()).prose).into_iter().map(anchor);
            let is_alive = target.exists() && (heading.is_empty() || headings().any(|known| known == heading));
            assert!(is_alive, "{}: {link} leads nowhere", page.path.display());
        }
    }
}
