use std::ffi::OsString;

use super::output::{BOLD, DIM, DOUBTFUL, Page, style_of};
use super::{Context, Status, explain, figures};
use crate::engine::show::{self, Summary};
use crate::error::{Error, Result};
use crate::model::judgement::Judgement;
use crate::model::{Exit, Layer};
use crate::session::thin;
use crate::text::{command_line, count, local_time, some_of, word};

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
        let exit = summary.signal.map(Exit::Signal).or(summary.exit.map(Exit::Code));
        exit.iter().for_each(|exit| page.row(BOLD, "exit", exit.to_string()));
    }
    for subject in summary.components.iter().filter(|_| summary.replayable) {
        subject
            .name
            .strip_prefix("subject:")
            .inspect(|name| page.row(BOLD, "subject", format!("{name}: {}", subject.value)));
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
    for (label, kind) in [("job", "job:"), ("modules", "module:")] {
        let named = summary.components.iter().filter_map(|it| Some((it.name.strip_prefix(kind)?, &it.value)));
        list(page, label, &Vec::from_iter(named.map(|(name, value)| format!("{name} {value}"))));
    }
    for (label, layer) in [("data", Layer::Instance), ("code", Layer::Implementation)] {
        let is_read = |value: &str| value.contains(" bytes, ") && !value.ends_with("not read");
        let read = summary.components.iter().filter(|it| it.layer == layer && is_read(&it.value));
        let names: Vec<_> = read.map(|it| it.name.strip_prefix("file:").unwrap_or(&it.name)).collect();
        list(page, label, &names);
    }
    let packages =
        summary.components.iter().filter_map(|it| Some(format!("{} {}", it.name.strip_prefix("pkg:")?, it.value)));
    list(page, "packages", &packages.collect::<Vec<_>>());
    let is_telling = |size| size != Some(0) && !summary.command.is_empty();
    let outputs = summary.outputs.iter().filter(|output| is_telling(output.size) || output.name.starts_with("file:"));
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
    explain::write_causes(causes, unexplained, no_effect, *explain_runs as usize, page);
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
