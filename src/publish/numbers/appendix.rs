//! What an artifact committee asks for. It names no user, host or folder of the author's beyond those in the commands.

use super::{Line, Piece};
use crate::formula::{Summary, shown};
use crate::model::fact;
use crate::model::{Bundle, CommandLine, Evaluation, SampleKind, path};
use crate::store::Found;
use crate::text::{command_line, count, seconds, shortened, size, some_of, word};

const MOST_LISTED: usize = 40;
/// A longer command would fill a page; the bundle has it in full.
const LONGEST_COMMAND: usize = 600;
const LONGEST_TEXT: usize = 4000;

pub fn of(Found { id, bundle }: &Found, summary: &Summary) -> Vec<(&'static str, Vec<Line>)> {
    let evaluation = bundle.evaluation.as_ref();
    let identity = vec![text(format!("{}, made by {}, with the id ", bundle.name, bundle.tool)), code(id.to_string())];
    let claims = summary.claims.iter().map(|claim| {
        vec![text(format!("{}: ", claim.name)), code(&claim.formula), text(format!(" {}", shown::truth(claim.holds)))]
    });
    let gaps = bundle.gaps.iter().map(|gap| word(gap.kind)).collect::<std::collections::BTreeSet<_>>();
    let replay = [
        text("Run "),
        code("evarc replay FILE"),
        text(" on Linux, where FILE is the bundle or a PDF to which it is attached."),
    ];
    let topics = [
        ("Bundle", vec![identity]),
        ("Problem", sentence(evaluation.and_then(|it| it.problem.clone()))),
        ("Hardware", sentence(hardware(bundle))),
        ("Software", sentence(software(bundle))),
        ("Commands", commands(bundle)),
        ("Trials", sentence(evaluation.and_then(|it| trials(it, summary)))),
        ("Claims", claims.collect()),
        ("Time needed", sentence(time(bundle))),
        ("Disk needed", sentence(bundle.world.as_ref().map(|_| disk(bundle)))),
        ("Withheld", sentence(Some(some_of(&bundle.withheld, MOST_LISTED)))),
        ("Not captured", sentence(Some(some_of(&Vec::from_iter(gaps), MOST_LISTED)))),
        ("Licence", sentence(evaluation.and_then(|it| it.license.clone()))),
        ("To repeat it", Vec::from_iter(bundle.world.as_ref().map(|_| replay.into()))),
    ];
    topics.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
}

fn text(text: impl Into<String>) -> Piece {
    Piece::Text(shortened(&text.into(), LONGEST_TEXT))
}

fn code(code: impl AsRef<str>) -> Piece {
    Piece::Code(shortened(code.as_ref(), LONGEST_COMMAND))
}

fn sentence(content: Option<String>) -> Vec<Line> {
    Vec::from_iter(content.filter(|content| !content.is_empty()).map(|content| vec![text(content)]))
}

fn hardware(bundle: &Bundle) -> Option<String> {
    let hardware = &bundle.world.as_ref()?.hardware;
    let fact = |name: &str| hardware.get(name).cloned();
    let number = |name| fact(name)?.parse::<u64>().ok();
    let facts = [
        fact(fact::CPU_MODEL),
        number(fact::CPU_COUNT).map(|cpus| count(cpus as usize, "CPU")),
        number("memory").map(|bytes| format!("{} of memory", size(bytes))),
        fact("gpu"),
        fact(fact::KERNEL).map(|release| format!("Linux {release}")),
    ];
    Some(facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn software(bundle: &Bundle) -> Option<String> {
    let mut packages: Vec<_> = bundle.world.as_ref()?.packages.iter().collect();
    // What the author installed says more than what came with the system.
    packages.sort_by_key(|(name, _)| name.starts_with("deb/") || name.starts_with("rpm/"));
    let named = packages.iter().map(|(name, package)| format!("{name} {}", package.version));
    Some(some_of(&named.collect::<Vec<_>>(), MOST_LISTED))
}

fn commands(bundle: &Bundle) -> Vec<Line> {
    let line = |label: &str, command: &CommandLine| match command {
        CommandLine::Shell(line) => vec![text(format!("{label}: ")), code(line)],
        CommandLine::Args(args) => vec![text(format!("{label}: ")), code(command_line(args))],
    };
    match bundle.evaluation.as_ref().filter(|evaluation| evaluation.is_matrix()) {
        Some(matrix) => {
            let subjects = matrix.subjects.iter().flat_map(|subject| {
                let server = subject.serve.iter().map(|serve| line(&format!("server of {}", subject.name), serve));
                server.chain(subject.run.iter().map(|run| line(&subject.name, run)))
            });
            matrix.prepare.iter().map(|prepare| line("prepare", prepare)).chain(subjects).collect()
        }
        None => {
            let args = bundle.world.iter().flat_map(|world| &world.process.args).map(|arg| path::text(arg));
            let args: Vec<_> = args.collect();
            Vec::from_iter((!args.is_empty()).then(|| vec![code(command_line(&args))]))
        }
    }
}

fn trials(evaluation: &Evaluation, summary: &Summary) -> Option<String> {
    let rounds = summary.measurements.iter().map(|it| it.trials).max().filter(|rounds| *rounds > 0)?;
    if rounds == 1 {
        return Some(format!("1 round of {}, so no figure shows how runs vary", count(evaluation.cells.len(), "cell")));
    }
    let percent = |share: f64| shown::number((share * 1e6).round() / 1e4);
    Some(format!(
        "{} of {}; figures are means with {}% confidence intervals, and the tolerance is {}%",
        count(rounds, "round"),
        count(evaluation.cells.len(), "cell"),
        percent(evaluation.requirements.confidence),
        percent(evaluation.requirements.tolerance),
    ))
}

fn time(bundle: &Bundle) -> Option<String> {
    bundle.world.as_ref()?;
    // A traced run of the first round is among the runs too.
    let timed = bundle
        .samples
        .iter()
        .filter(|sample| sample.kind != SampleKind::Calibration && !(sample.traced && sample.round == 0));
    let times = timed.filter_map(|sample| sample.values.get("time").copied());
    let total: f64 = times.chain(bundle.runs.iter().map(|run| run.usage.time)).filter(|time| time.is_finite()).sum();
    let total = match total {
        ..90.0 => seconds(total),
        ..5400.0 => format!("{:.0} min", total / 60.0),
        _ => format!("{:.1} h", total / 3600.0),
    };
    Some(format!("the recorded runs took {total} in all on that hardware"))
}

fn disk(bundle: &Bundle) -> String {
    let total = bundle.blobs().iter().fold(0u64, |sum, blob| sum.saturating_add(blob.size));
    let peak = bundle.runs.iter().map(|run| run.usage.memory).max().unwrap_or(0);
    format!("{} for the unpacked files and outputs; the largest run took {} of memory", size(total), size(peak))
}
