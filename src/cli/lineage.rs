use std::collections::HashSet;
use std::ffi::OsString;

use anstyle::Style;

use super::output::{BAD, BOLD, DIM, DOUBTFUL, GOOD, Page};
use super::{Context, Status};
use crate::engine::lineage::{self, Input, Lineage, State, Step, Subject};
use crate::error::{Error, Result};
use crate::model::{Kind, Layer};
use crate::publish::prov::dot;
use crate::text::{command_line, count, short_id, shortened, some_of};

const SOURCES_SHOWN: usize = 8;
/// Deeper levels are indented no further.
const DEEPEST: usize = 24;

/// Trace a file back through the bundles that made it
#[derive(clap::Args)]
pub struct Args {
    /// A file, or a bundle
    #[arg(value_name = "PATH|BUNDLE")]
    what: OsString,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Tree)]
    format: Format,
    /// The same as --format dot
    #[arg(long, conflicts_with = "format")]
    dot: bool,
    /// List every input in the tree
    #[arg(long)]
    all: bool,
    /// Exit with 1 if a step is stale, or if no bundle made the file
    #[arg(long)]
    check: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Tree,
    /// For Graphviz
    Dot,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let format = if args.dot { Format::Dot } else { args.format };
    if format == Format::Dot && context.out.json {
        return Err(Error::new("DOT is not JSON").with_hint("leave out --json"));
    }
    let lineage = lineage::trace(&context.workspace()?, &args.what)?;
    match format {
        Format::Tree => context.out.show(&lineage, |page| write(&lineage, args.all, page))?,
        Format::Dot => context.out.copy(&mut dot::of(&lineage).as_bytes())?,
    }
    let is_current = !lineage.steps.is_empty() && lineage.stale.is_empty();
    Ok(if args.check && !is_current { Status::No } else { Status::Yes })
}

/// A line of the tree, and the step that hangs below it.
struct Branch<'a> {
    style: Style,
    text: String,
    below: Option<&'a str>,
    is_step: bool,
}

fn write(lineage: &Lineage, all: bool, page: &mut Page) {
    match (&lineage.file, lineage.steps.first()) {
        (Some(file), None) => write_unmade(file, page),
        (file, Some(first)) => {
            let root = match file {
                Some(file) => leaf(BOLD, renamed(&file.path, file.made_as.as_deref()), Some(&first.id)),
                None => headline(first),
            };
            write_tree(lineage, root, all, page);
            let missing = lineage.steps.iter().flat_map(|step| &step.inputs).filter(|it| it.state == State::Missing);
            let steps = count(lineage.steps.len(), "step");
            match (lineage.stale.len(), missing.count()) {
                (0, 0) => page.row(GOOD, "up to date", steps),
                (0, missing) => page.row(
                    DOUBTFUL,
                    "not stale",
                    format!("{steps}, but {} not on this disk to compare", count(missing, "input")),
                ),
                _ => {
                    for step in lineage.steps.iter().rev().filter(|step| step.stale) {
                        page.row(
                            BAD,
                            "stale",
                            format!("{} ({}): {}", step.name, short_id(&step.id), some_of(&step.reasons, 3)),
                        );
                    }
                }
            }
        }
        (None, None) => {}
    }
    lineage.notes.iter().for_each(|note| page.row(DOUBTFUL, "note", note));
}

fn write_unmade(file: &Subject, page: &mut Page) {
    match file.digest {
        Some(_) => page.line(format!("no bundle in the store made {} as it is now", file.path)),
        None => page.line(format!("{} does not exist", file.path)),
    }
    if let Some(step) = &file.once_written_by {
        let other = if file.digest.is_some() { "other content to " } else { "" };
        page.row(DOUBTFUL, "note", format!("{} ({}) once wrote {other}that path", step.name, short_id(&step.id)));
        page.row(BOLD, "hint", format!("evarc lineage {}", short_id(&step.id)));
    }
}

fn write_tree(lineage: &Lineage, root: Branch, all: bool, page: &mut Page) {
    let (steps, mut seen) = (lineage.steps_by_id(), HashSet::new());
    // Each with what goes before its own line, and before those below it.
    let mut ahead = vec![(root, String::new(), String::new())];
    while let Some((branch, lead, indent)) = ahead.pop() {
        let step = branch.below.and_then(|id| steps.get(id).copied());
        let is_repeat = branch.is_step && step.is_some_and(|step| !seen.insert(&step.id));
        page.styled(branch.style, format!("{lead}{}{}", branch.text, if is_repeat { "  (see above)" } else { "" }));
        let children = match step {
            Some(step) if !branch.is_step => vec![headline(step)],
            Some(step) if !is_repeat => {
                let parents = step.parents.iter().filter_map(|id| steps.get(id.as_str()).copied()).map(headline);
                parents.chain(step.inputs_by_producer().into_iter().flat_map(|group| inputs(group, all))).collect()
            }
            _ => Vec::new(),
        };
        for (from_last, child) in children.into_iter().rev().enumerate() {
            let (fork, stem) = if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let stem = if indent.chars().count() < 3 * DEEPEST { stem } else { "" };
            ahead.push((child, format!("{indent}{fork}"), format!("{indent}{stem}")));
        }
    }
}

fn leaf(style: Style, text: String, below: Option<&str>) -> Branch<'_> {
    Branch { style, text, below, is_step: false }
}

fn headline(step: &Step) -> Branch<'_> {
    let remarks = [
        (step.kind == Kind::Replay).then(|| "[replay]".into()),
        step.exit.filter(|exit| *exit != 0).map(|exit| format!("[exit {exit}]")),
        step.stale.then(|| "[stale]".into()),
        step.confirmed_by.as_ref().map(|id| format!("[{} made the same again]", short_id(id))),
        (!step.command.is_empty()).then(|| shortened(&command_line(&step.command), 60)),
    ];
    let parts = [format!("{} ({})", step.name, short_id(&step.id))].into_iter().chain(remarks.into_iter().flatten());
    let style = if step.stale { BAD } else { BOLD };
    Branch { style, text: parts.collect::<Vec<_>>().join("  "), below: Some(&step.id), is_step: true }
}

/// One line for all that came from one bundle, or a line for each source.
fn inputs(mut group: Vec<&Input>, all: bool) -> Vec<Branch<'_>> {
    group.sort_by_key(|input| (!input.state.is_outdated(), input.layer));
    let style = |input: &Input| if input.state.is_outdated() { DOUBTFUL } else { Style::new() };
    let most = if all { usize::MAX } else { SOURCES_SHOWN };
    if let Some(producer) = &group[0].from {
        let names: Vec<_> = group.iter().map(|input| describe(input)).collect();
        return vec![leaf(style(group[0]), some_of(&names, most), Some(producer))];
    }
    let more = (group.len() > most).then(|| leaf(DIM, format!("{} more; --all lists them", group.len() - most), None));
    group.iter().take(most).map(|input| leaf(style(input), describe(input), None)).chain(more).collect()
}

fn describe(input: &Input) -> String {
    let role = match (&input.from, input.layer) {
        (Some(_), _) => "",
        (None, Layer::Instance) => "  (raw data)",
        (None, _) => "  (code)",
    };
    let state = match (input.state, &input.remade_by) {
        (_, Some(id)) => format!("  [made anew by {}]", short_id(id)),
        (State::Changed, _) => "  [changed]".into(),
        (State::Missing, _) => "  [not on this disk]".into(),
        _ => String::new(),
    };
    format!("{}{role}{state}", renamed(&input.file, input.made_as.as_deref()))
}

fn renamed(name: &str, made_as: Option<&str>) -> String {
    let is_same = |other: &&str| std::path::Path::new(name).file_name() == std::path::Path::new(other).file_name();
    made_as.filter(|other| !is_same(other)).map_or(name.into(), |other| format!("{name}  (made as {other})"))
}
