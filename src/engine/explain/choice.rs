//! Which outcomes of two recordings may differ, and so are worth runs.

use super::rounds;
use crate::error::Result;
use crate::judge::outputs::{self, Case, Replayed, Side};
use crate::model::{Bundle, Evaluation, Source, Verdict};
use crate::session::Meter;
use crate::session::explorer::{ExplainOptions, Figure, Output, differs, namesake};
use crate::session::workspace::Workspace;

pub struct Choice<'a> {
    pub outputs: Vec<Recorded<'a>>,
    /// Each with its namesake on the second side.
    pub figures: Vec<(Figure, Figure)>,
    /// Of all the outcomes that the two share.
    pub names: Vec<String>,
    /// The figures whose commands hold `{trial}`.
    pub by_round: Vec<String>,
    is_named: bool,
}

/// An output that the two recordings differ in.
#[derive(Clone)]
pub struct Recorded<'a> {
    pub output: Output,
    pub sides: [Side<'a>; 2],
    pub detail: String,
    /// Otherwise only in a field that may prove to be a stamp or a measurement.
    pub is_certain: bool,
}

impl<'a> Choice<'a> {
    pub fn new(
        workspace: &Workspace,
        bundles: [&'a Bundle; 2],
        evaluations: &[Evaluation; 2],
        options: &ExplainOptions,
    ) -> Result<Self> {
        let (mut outputs, mut names) = (Vec::new(), Vec::new());
        let shared = |cell: u32| namesake(cell, &evaluations[0], &evaluations[1]);
        let side = |index: usize, cell| {
            Some(Side { run: bundles[index].run_of(cell)?, world: bundles[index].world.as_ref()? })
        };
        for cell in 0..evaluations[0].cells_with_runs().len() as u32 {
            let (Some(a), Some(b)) = (side(0, cell), shared(cell).and_then(|cell| side(1, cell))) else { continue };
            let (replays, open) =
                (&[Replayed { side: b, slowed: false, pids: &[] }], &|blob| workspace.staging.open(blob));
            let case = Case { recorded: a, replays, rules: &bundles[0].rules, world_changed: true, open };
            for outcome in outputs::judge(&case)?.outcomes {
                let output = Output { cell, name: outcome.name.clone() };
                names.push(output.label(&evaluations[0]));
                if (differs(&outcome) || outcome.is_guessed) && options.wants(&output.label(&evaluations[0])) {
                    // The judge's own words would ask for a rerun, which is what follows.
                    let open = outcome.first_change.filter(|_| outcome.verdict != Verdict::Diverged);
                    let detail = open.map(|change| change.text).or(outcome.detail).unwrap_or_default();
                    outputs.push(Recorded {
                        output,
                        sides: [a, b],
                        detail,
                        is_certain: !matches!(outcome.verdict, Verdict::Inconclusive | Verdict::Consistent),
                    });
                }
            }
        }
        let others = Figure::all_of(bundles[1], &evaluations[1])?;
        let meters = [Meter::new(&evaluations[0], workspace)?, Meter::new(&evaluations[1], workspace)?];
        let changes_by_round = |index: usize, figure: &Figure| {
            let world = bundles[index].world.as_ref();
            world.is_some_and(|world| figure.cells.iter().any(|cell| meters[index].changes_by_round(world, *cell)))
        };
        let (mut figures, mut by_round) = (Vec::new(), Vec::new());
        for mut figure in Figure::all_of(bundles[0], &evaluations[0])? {
            let is_namesake = |it: &&Figure| it.name == figure.name && it.is_from_harness() == figure.is_from_harness();
            let Some(other) = others.iter().find(is_namesake) else {
                // A harness's file is not judged as bytes, so no other outcome tells why a row has gone.
                if figure.is_from_harness() && options.outcomes.contains(&figure.name) {
                    names.push(figure.name.clone());
                    figures.push(figure.there_and_gone());
                }
                continue;
            };
            names.push(figure.name.clone());
            let is_wanted = options.wants(&figure.name) || options.names_a_claim() && figure.source.is_none();
            if is_wanted && !figure.cells.is_empty() && figure.cells.iter().all(|it| shared(*it).is_some()) {
                if changes_by_round(0, &figure) || changes_by_round(1, other) {
                    rounds::choose(&mut figure, other, bundles, evaluations);
                    by_round.push(figure.name.clone());
                }
                figures.push((figure, other.clone()));
            }
        }
        Ok(Self { outputs, figures, names, by_round, is_named: !options.outcomes.is_empty() })
    }

    /// The outcomes of these names. Of the figures, only results that were recorded once.
    pub fn only(&self, names: &[String], evaluation: &Evaluation, with_figures: bool) -> Self {
        let outputs = self.outputs.iter().filter(|it| names.contains(&it.output.label(evaluation)));
        let is_one_draw = |figure: &Figure| with_figures && !figure.is_usage() && figure.interval.is_none();
        let figures = self.figures.iter().filter(|(figure, _)| names.contains(&figure.name) && is_one_draw(figure));
        let (outputs, figures) = (outputs.cloned().collect(), figures.cloned().collect());
        Self { outputs, figures, names: names.into(), by_round: self.by_round.clone(), is_named: true }
    }

    /// Timings always differ, and take many runs. `is_alone` says that no other outcome has been found to differ.
    pub fn is_worth_runs(&self, figure: &Figure, other: &Figure, is_alone: bool) -> bool {
        let (low, high) = (figure.value.min(other.value), figure.value.max(other.value));
        let least = match figure.source {
            Some(Source::Memory) => 4e6,
            Some(Source::Harness { .. }) => 0.0,
            _ => 0.005,
        };
        match figure.interval.zip(other.interval) {
            _ if !figure.is_usage() => low != high,
            _ if self.is_named => true,
            _ if high - low < least => false,
            Some(_) => high > 1.25 * low || high > 1.03 * low && (is_alone || are_apart(figure, other)),
            None => is_alone && high > 1.15 * low,
        }
    }
}

/// Whether the recorded trials alone speak for a difference.
pub fn are_apart(figure: &Figure, other: &Figure) -> bool {
    figure.interval.zip(other.interval).is_some_and(|(a, b)| a.high < b.low || b.high < a.low)
}
