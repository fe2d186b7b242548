use std::ffi::OsString;

use super::output::{BOLD, DIM, DOUBTFUL, Page, style_of};
use super::{Context, Status, causes, figures};
use crate::engine::show::{self, Content, Summary};
use crate::error::{Error, Result};
use crate::model::component::Key;
use crate::model::http::Host;
use crate::model::judgement::Judgement;
use crate::model::{Exit, Layer, OutcomeId};
use crate::session::thin;
use crate::text::{command_line, count, local_time, size, some_of, word};

/// Say what a bundle holds
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// List every component, output and stored name
    #[arg(long)]
    all: bool,
    /// Print the recorded standard output, byte for byte
    #[arg(long, conflicts_with_all = ["all", "stderr"])]
    stdout: bool,
    /// Print the recorded standard error, byte for byte
    #[arg(long, conflicts_with = "all")]
    stderr: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let workspace = context.workspace()?;
    let found = workspace.resolve(&args.bundle)?;
    if args.stdout || args.stderr {
        if context.out.json {
            return Err(Error::new("--stdout and --stderr print raw bytes, not JSON").with_hint("leave out --json"));
        }
        for run in &found.bundle.runs {
            context.out.copy(&mut workspace.staging.open(if args.stdout { run.stdout } else { run.stderr })?)?;
        }
        return Ok(Status::Yes);
    }
    let mut summary = Summary { lacking: thin::lacks(&workspace, &found)?, ..show::summarise(&found)? };
    if args.all {
        summary.other_names = show::other_names(&found.bundle, &summary);
    }
    context.out.show(&summary, |page| {
        page.row(BOLD, "bundle", format!("{} ({})", summary.name, summary.id));
        page.row(BOLD, &word(summary.kind), format!("{} by {}", local_time(found.bundle.created), summary.tool));
        write(&summary, page);
        if let Some(judgement) = &summary.judgement {
            write_judgement(judgement, page);
        }
        if let Some(requirements) = &summary.requirements {
            page.line("");
            figures::write(&summary.results, requirements, page);
        }
        if args.all {
            write_all(&summary, page);
        }
    })?;
    Ok(Status::Yes)
}

fn write(summary: &Summary, page: &mut Page) {
    summary.parents.iter().for_each(|parent| page.row(BOLD, "parent", parent));
    if let Some(origin) = &summary.origin {
        let digest = origin.digest.as_ref().map(|digest| format!("SHA-256 {digest}"));
        let facts = [Some(origin.file.clone()), origin.format.clone(), digest];
        page.row(BOLD, "from", facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    }
    if !summary.replayable {
        page.row(DOUBTFUL, "note", "it holds measurements only, and cannot be replayed");
    }
    if let Some(problem) = &summary.problem {
        page.row(BOLD, "problem", problem);
    }
    if !summary.command.is_empty() {
        page.row(BOLD, "command", command_line(&summary.command));
        if let Some(exit) = summary.signal.map(Exit::Signal).or(summary.exit.map(Exit::Code)) {
            page.row(BOLD, "exit", exit.to_string());
        }
    }
    let of_kind = |is_wanted: fn(&Key) -> bool| summary.components.iter().filter(move |it| is_wanted(&it.key));
    let with_values =
        |is_wanted| Vec::from_iter(of_kind(is_wanted).map(|it| format!("{} {}", it.key.bare(), it.value)));
    for subject in of_kind(|key| matches!(key, Key::Subject(_))).filter(|_| summary.replayable) {
        page.row(BOLD, "subject", format!("{}: {}", subject.key.bare(), subject.value));
    }
    for image in of_kind(|key| *key == Key::Image) {
        page.row(BOLD, "image", &image.value);
    }
    if let Some(project) = &summary.project {
        page.row(BOLD, "project", project);
    }
    for git in &summary.git {
        let commit =
            git.commit.as_deref().map_or("no commit".into(), |commit| commit.chars().take(12).collect::<String>());
        let mut facts = vec![format!("{} at {commit}", git.path)];
        facts.extend(git.branch.iter().map(|branch| format!("branch {branch}")).chain(git.remote.clone()));
        facts.extend((!git.changed.is_empty()).then(|| format!("uncommitted: {}", some_of(&git.changed, 4))));
        page.row(BOLD, "git", facts.join(", "));
    }
    let machine = show::machine(&summary.hardware);
    page.row(BOLD, "machine", if machine.is_empty() { "not known" } else { &machine });
    let nodes = summary.results.machines.iter().filter_map(|machine| Some((machine.node.as_ref()?, machine.trials)));
    list(page, "nodes", &Vec::from_iter(nodes.map(|(node, trials)| format!("{node} ({})", count(trials, "trial")))));
    list(page, "job", &with_values(|key| matches!(key, Key::Job(_))));
    list(page, "modules", &with_values(|key| matches!(key, Key::Module(_))));
    for (label, layer) in [("data", Layer::Instance), ("code", Layer::Implementation)] {
        let read = summary.components.iter().filter(|it| it.layer == layer && it.content == Content::Read);
        let names = read.map(|it| if matches!(it.key, Key::File(_)) { it.key.bare() } else { it.name.clone() });
        list(page, label, &Vec::from_iter(names));
    }
    let host = |Host { host, requests, models, bytes }: &Host| {
        let to = if models.is_empty() { String::new() } else { format!(" to {}", some_of(&Vec::from_iter(models), 4)) };
        format!("{host}: {}{to}, {}", count(*requests, "request"), size(*bytes))
    };
    page.rows(BOLD, "http", summary.http.iter().map(host));
    list(page, "packages", &with_values(|key| matches!(key, Key::Package(_))));
    let is_telling = |size| size != Some(0) && !summary.command.is_empty();
    let outputs =
        summary.outputs.iter().filter(|output| is_telling(output.size) || matches!(output.id, OutcomeId::File(_)));
    list(page, "outputs", &outputs.map(|output| format!("{} ({})", output.name, output.state())).collect::<Vec<_>>());
    super::size::lacks(&summary.lacking).iter().for_each(|(label, line)| page.row(BOLD, label, line));
    list(page, "withheld", &summary.withheld);
    for gap in &summary.gaps {
        page.row(DOUBTFUL, "gap", format!("{}: {gap}", word(gap.kind)));
    }
}

fn write_judgement(judgement: &Judgement, page: &mut Page) {
    let Judgement { verdict, outcomes, causes, unexplained, no_effect, explain_runs, .. } = judgement;
    page.line("");
    page.row(
        style_of(*verdict),
        "verdict",
        format!("{}, after {}", word(verdict), count(judgement.runs as usize, "run")),
    );
    for alike in outcomes.chunk_by(|a, b| (a.counts, a.verdict) == (b.counts, b.verdict)) {
        let names = some_of(&alike.iter().map(|outcome| &outcome.name).collect::<Vec<_>>(), 4);
        match alike[0].counts {
            true => page.row(style_of(alike[0].verdict), &word(alike[0].verdict), names),
            false => page.row(DIM, &word(alike[0].verdict), format!("{names} (not counted)")),
        }
    }
    causes::write_causes(causes, unexplained, no_effect, *explain_runs as usize, page);
    judgement.notes.iter().for_each(|note| page.row(DOUBTFUL, "note", &note.text));
}

fn list(page: &mut Page, label: &str, items: &[impl AsRef<str>]) {
    if !items.is_empty() {
        page.row(BOLD, label, some_of(items, 6));
    }
}

fn write_all(summary: &Summary, page: &mut Page) {
    let mut components: Vec<_> = summary.components.iter().collect();
    components.sort_by_key(|component| component.layer);
    let rows = components.iter().map(|it| vec![word(it.layer), it.name.clone(), it.value.clone()]);
    page.line("");
    page.table(&["layer", "component", "value"], rows);
    let rows =
        summary.outputs.iter().map(|it| vec![it.name.clone(), it.state(), it.digest.clone().unwrap_or_default()]);
    page.line("");
    page.table(&["output", "size", "SHA-256"], rows);
    if !summary.other_names.is_empty() {
        page.line("");
        page.table(
            &["other name", "stored as"],
            summary.other_names.iter().map(|it| vec![it.name.clone(), it.stored_as.clone()]),
        );
    }
}
