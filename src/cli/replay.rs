use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::amounts::duration;
use super::changes::Changes;
use super::output::{BOLD, DIM, Page, ROWS_SHOWN, style_of};
use super::placement::PlacementFlags;
use super::{Context, Status, causes, diff, figures};
use crate::engine::remedy;
use crate::engine::replay::{self, Next, ReplayOptions, ReplayReport, Scope};
use crate::error::Result;
use crate::model::judgement::Note;
use crate::model::{Outcome, OutcomeId, Verdict};
use crate::publish::printed_id;
use crate::session::{self, Workspace};
use crate::text::{command_line, count, seconds, short_id, some_of, word};

/// Run a bundle again in a sandbox, and judge the result
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    #[command(flatten)]
    changes: Changes,
    /// Draw anew in place of the recorded randomness, and show where the recorded figures lie
    #[arg(long)]
    fresh: bool,
    /// Write the project, as the replay leaves it, into this new folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// End a run after this long, such as 90s or 2h [default: a minute, and 50 times the recorded time]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// Run at least this many rounds of trials [default: as many as were recorded]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    trials: Option<u32>,
    /// Start no round that would end after this long [default: the author's budget]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Do not look for the causes of a divergence
    #[arg(long)]
    no_explain: bool,
    /// Run only the instances that `evarc sample` draws; or as much of a single command as fits --budget
    #[arg(long)]
    quick: bool,
    /// Draw that subset with a seed of your own [default: the bundle's]
    #[arg(long, value_name = "N", requires = "quick")]
    seed: Option<u64>,
    /// Take this number as the result: the last match in the output, such as 'loss=loss (\S+)'
    #[arg(long, value_name = "NAME=REGEX")]
    metric: Vec<String>,
    /// Take the results from this file that the command writes, in a format that `import` knows; `-` is stdout
    #[arg(long, value_name = "FILE")]
    read: Option<String>,
    /// Do not judge the fields of the output that match
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<String>,
    /// Do not judge these output files
    #[arg(long, value_name = "GLOB")]
    ignore_file: Vec<String>,
    /// Do not match a recorded request by this member of its body or field of its query, such as metadata.date
    #[arg(long, value_name = "PATH")]
    ignore_field: Vec<String>,
    #[command(flatten)]
    placement: PlacementFlags,
    /// Run this command line in the recorded world, in place of the recorded one
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let placement = args.placement.placement(context);
    let Args { fresh, keep, timeout, trials, budget, no_explain, quick, seed, .. } = args;
    let session::Changes { host, image, cpus, env, with, network, .. } = args.changes.changes()?;
    let options = ReplayOptions {
        host,
        image,
        cpus,
        env,
        with,
        command: args.command,
        keep,
        network,
        fresh,
        timeout,
        trials,
        budget,
        no_explain,
        quick,
        seed,
        ignore: args.ignore,
        ignore_files: args.ignore_file,
        ignore_fields: args.ignore_field,
        metrics: args.metric,
        read: args.read,
        placement,
    };
    if let Some(task) = &context.task {
        let assist = |workspace: &Workspace| match replay::assist(workspace, task, &options, |replayed| {
            remedy::explain_replay(workspace, replayed, &options)
        })? {
            Some(report) => conclude(&report, context).map(Status::code),
            None => Ok(0),
        };
        return task.carry_out(context.progress.clone(), assist).map(|()| Status::Yes);
    }
    let workspace = context.workspace()?;
    let found = workspace.resolve(&args.bundle)?;
    let mismatch = printed_id::mismatch_in(&workspace, args.bundle.as_ref(), found.id)?.map(Note::from);
    mismatch.iter().for_each(|note| context.out.remark(&note.text));
    if options.placement.on_slurm {
        let judged = replay::on_cluster(&workspace, &found, &options)?;
        return context.out.copy(&mut &judged.printed[..]).map(|()| Status::Code(judged.code));
    }
    let mut report = remedy::replay(&workspace, &found, &options)?;
    report.scope.paper_prints_other = mismatch.is_some();
    report.notes.extend(mismatch);
    conclude(&report, context)
}

fn conclude(report: &ReplayReport, context: &Context) -> Result<Status> {
    context.out.show(report, |page| write(report, page))?;
    Ok(match report.verdict {
        Verdict::Identical | Verdict::Reproduced | Verdict::Consistent => Status::Yes,
        Verdict::Diverged => Status::No,
        _ => Status::Inconclusive,
    })
}

fn write(report: &ReplayReport, page: &mut Page) {
    let of = |verdict| report.outcomes.iter().filter(move |outcome| outcome.verdict == verdict);
    for verdict in [Verdict::Diverged, Verdict::Inconclusive, Verdict::Reproduced] {
        let mut counting: Vec<_> = of(verdict).filter(|outcome| outcome.counts).collect();
        // Claims and values come last in the list, and matter most.
        counting.sort_by_key(|outcome| (!matches!(outcome.id, OutcomeId::Claim(_)), outcome.is_of_part));
        let (told, named): (Vec<_>, Vec<_>) =
            counting.into_iter().partition(|outcome| verdict != Verdict::Reproduced || !outcome.is_of_part);
        for outcome in told.iter().take(ROWS_SHOWN) {
            page.row(style_of(verdict), &word(verdict), describe(outcome));
            if let Some([recorded, replayed]) = outcome.lines.as_ref().filter(|_| verdict != Verdict::Reproduced) {
                page.row(DIM, "  recorded", recorded);
                page.row(DIM, "  replayed", replayed);
            }
        }
        page.rows_left_out(style_of(verdict), &word(verdict), told.len().saturating_sub(ROWS_SHOWN));
        if !named.is_empty() {
            page.row(
                style_of(verdict),
                &word(verdict),
                some_of(&named.iter().map(|it| &it.name).collect::<Vec<_>>(), 4),
            );
        }
    }
    let identical: Vec<_> = of(Verdict::Identical).map(|outcome| &outcome.name).collect();
    if !identical.is_empty() {
        page.row(
            style_of(Verdict::Identical),
            "identical",
            some_of(&identical, if of(Verdict::Identical).any(|outcome| outcome.is_of_part) { 4 } else { 8 }),
        );
    }
    for (verdict, why) in
        [(Verdict::Inconclusive, "too noisy to confirm"), (Verdict::Incomparable, "from other hardware")]
    {
        let (own, of_cells): (Vec<_>, Vec<_>) = of(verdict).filter(|it| !it.counts).partition(|it| !it.is_of_part);
        page.rows(DIM, &word(verdict), own.into_iter().map(|it| format!("{} (not counted)", describe(it))));
        if !of_cells.is_empty() {
            let names = some_of(&of_cells.iter().map(|it| &it.name).collect::<Vec<_>>(), 2);
            page.row(DIM, &word(verdict), format!("{names}: {why} (not counted)"));
        }
    }
    page.rows(DIM, "measured", of(Verdict::Consistent).map(measured));
    let asides = report.outcomes.iter().filter_map(|it| Some(format!("{} {}", it.name, it.aside.as_ref()?)));
    page.rows(DIM, "not counted", asides);
    page.rows(DIM, "volatile", report.outcomes.iter().filter_map(volatile_fields));
    let unjudged: Vec<_> = of(Verdict::Unjudged).filter_map(unjudged).collect();
    if !unjudged.is_empty() {
        page.row(DIM, "unjudged", some_of(&unjudged, 4));
    }
    causes::write_causes(&report.causes, &report.unexplained, &report.no_effect, report.explain_runs, page);
    if report.verdict >= Verdict::Inconclusive {
        let differences = report.differences.iter().filter(|_| report.causes.is_empty());
        page.rows(DIM, "differs", differences.map(diff::describe));
    } else if !report.differences.is_empty() {
        let changed = some_of(&report.differences.iter().map(|it| &it.component).collect::<Vec<_>>(), 6);
        page.row(DIM, "changed", format!("{changed}, and the results still agree"));
    }
    page.notes(&report.notes);
    if let Some(caveat) = report.isolation.caveat() {
        page.rows(DIM, "isolation", [report.isolation.summary.clone(), caveat]);
    } else if report.isolation.mode == crate::linux::sandbox::Mode::Container {
        page.row(DIM, "isolation", &report.isolation.summary);
    }
    let (verdict, id) = (word(report.verdict), short_id(&report.replay));
    let subset =
        report.subset.as_ref().map(|it| format!(" on a subset, {} of {} instances", it.instances.len(), it.of));
    let verdict = verdict + &subset.unwrap_or_default();
    page.row(BOLD, "verdict", format!("{verdict}{} after {} (kept as {id})", scope(report), count(report.runs, "run")));
    match &report.next {
        Some(Next::Agree(command)) => page.row(BOLD, "to agree", command_line(command)),
        Some(Next::GoOn(command)) => page.row(BOLD, "to explain", command_line(command)),
        Some(Next::Further(command)) => page.row(BOLD, "next", command_line(command)),
        None => {}
    }
}

/// What a verdict that passes has and has not confirmed, up to the mark before the rest of its line.
fn scope(ReplayReport { verdict, scope, .. }: &ReplayReport) -> String {
    let Scope { unconfirmed, chosen, recording_failed, left_a_daemon, needed_chance, recorded_replies, prefix, .. } =
        scope;
    let verb = if *unconfirmed == 1 { "is" } else { "are" };
    let limits = [
        prefix.as_ref().map(super::notes::agreement),
        (*unconfirmed > 0).then(|| {
            let start = if prefix.is_some() { "" } else { "every result agrees, and " };
            format!("{start}{} {verb} not confirmed", count(*unconfirmed as usize, "measurement"))
        }),
        needed_chance.then(|| "with the recorded randomness".into()),
        recorded_replies.then(|| "with replies from the recording, which checks the analysis and not the model".into()),
        recording_failed.then(|| "the recorded run failed, and so does the replay".into()),
        left_a_daemon.then(|| "what a daemon did after the command had ended is not checked".into()),
        scope.paper_prints_other.then(|| "the paper prints the id of another bundle".into()),
        (!chosen.is_empty()).then(|| "judged by the reader's own flags".into()),
    ];
    let limits: Vec<String> = limits.into_iter().flatten().filter(|_| *verdict < Verdict::Inconclusive).collect();
    if limits.is_empty() { ",".into() } else { format!(": {};", limits.join("; ")) }
}

fn measured(outcome: &Outcome) -> String {
    let ratios = outcome.readings.iter().flat_map(|it| it.range.map(|end| Some(end / it.recorded?)));
    let mut ratios: Vec<f64> = ratios.flatten().filter(|ratio| ratio.is_normal() && *ratio > 0.0).collect();
    ratios.sort_by(f64::total_cmp);
    let range =
        ratios.first().zip(ratios.last()).map(|(low, high)| format!(", at {low:.2} to {high:.2} times the recording"));
    let example = outcome.first_change.as_ref().filter(|_| !outcome.is_within_tolerance);
    let example = example.map(|change| format!("; {}", change.text));
    let number = count(outcome.measurements as usize, "measurement");
    format!("{} agrees but for {number}{}{}", outcome.name, range.unwrap_or_default(), example.unwrap_or_default())
}

fn describe(outcome: &Outcome) -> String {
    let unit = outcome.unit.as_deref();
    let shown = |value: &serde_json::Value| match (value.as_f64(), value.as_bool()) {
        (Some(number), _) => figures::amount(number, unit),
        (_, Some(holds)) => figures::truth(Some(holds)).into(),
        _ => if matches!(outcome.id, OutcomeId::Claim(_)) { figures::truth(None) } else { "nothing" }.into(),
    };
    let is_figure = [&outcome.recorded, &outcome.replayed].iter().any(|value| value.is_number() || value.is_boolean());
    if !is_figure {
        return format!("{} {}", outcome.name, outcome.detail.as_deref().unwrap_or_default());
    }
    let mut parts = vec![match outcome.control {
        Some(control) => {
            format!("{} {} -> {} side by side", outcome.name, figures::amount(control, unit), shown(&outcome.replayed))
        }
        None if outcome.recorded == outcome.replayed => format!("{} {}", outcome.name, shown(&outcome.recorded)),
        None => format!("{} {} -> {}", outcome.name, shown(&outcome.recorded), shown(&outcome.replayed)),
    }];
    parts.extend(outcome.interval.map(|interval| figures::change(interval, outcome.scale, unit)));
    parts.extend(outcome.more_trials.map(figures::would_settle));
    parts.extend(outcome.detail.clone().filter(|_| outcome.counts));
    parts.join("; ")
}

fn volatile_fields(outcome: &Outcome) -> Option<String> {
    let field = outcome.volatile.first()?;
    let more = outcome.volatile.len() - 1 + outcome.more_volatile;
    let rest = if more > 0 { format!(", and {more} more") } else { String::new() };
    Some(format!("{} {}: {} {} -> {}{rest}", outcome.name, field.place, field.kind, field.recorded, field.replayed))
}

fn unjudged(outcome: &Outcome) -> Option<String> {
    match (outcome.recorded.as_f64(), outcome.replayed.as_f64()) {
        (Some(recorded), Some(replayed)) if outcome.id == OutcomeId::Time => {
            let shown = |time| if time < 1e-3 { figures::amount(time, outcome.unit.as_deref()) } else { seconds(time) };
            Some(format!("{} {} -> {}", outcome.name, shown(recorded), shown(replayed)))
        }
        (Some(_), Some(_)) => None,
        (None, Some(new)) => Some(format!("{} {}", outcome.name, figures::amount(new, outcome.unit.as_deref()))),
        _ => (outcome.id.is_output() && outcome.detail.is_some()).then(|| format!("{} differs", outcome.name)),
    }
}
