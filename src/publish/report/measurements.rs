//! The raw samples of every quantity, the original's beside the replay's.

use std::collections::HashMap;

use maud::{Markup, html};

use super::curves::{self, Line};
use super::model::ReportModel;
use super::parts::{fold, in_groups, left_out, list, percent, text};
use super::plot::{Lane, Side, panel};
use crate::engine::show::levels;
use crate::formula::{Measurement, Ranking, SamplesAre, Summary, shown};
use crate::model::Evaluation;
use crate::text::{count, word};

/// These keep the page of a very large study to a few megabytes.
const MOST_MEASUREMENTS: usize = 4000;
const MOST_DOTS: usize = 40_000;
/// A quantity with more instances gets an overview, and its panels are folded.
const FEW_INSTANCES: usize = 6;
const MOST_SUBJECTS: usize = 40;

/// The figures of the original, the replay's control and the replay, as far as they are known.
struct Sides<'a> {
    all: Vec<Figures<'a>>,
    dots: usize,
}

struct Figures<'a> {
    side: Side,
    results: &'a Summary,
    by_name: HashMap<&'a str, &'a Measurement>,
}

pub fn section(model: &ReportModel) -> Option<Markup> {
    let (evaluation, replay) = (model.bundle.evaluation.as_ref()?, model.beside());
    let known = [
        (Side::Recorded, model.recorded.as_ref()),
        (Side::Control, replay.and_then(|replay| replay.control.as_ref())),
        (Side::Replayed, replay.map(|replay| &replay.results)),
    ];
    let known: Vec<_> = known.into_iter().filter_map(|(side, results)| Some((side, results?))).collect();
    let first = &model.summary.results;
    let all = known.iter().map(|&(side, results)| Figures {
        side,
        results,
        by_name: results.measurements.iter().map(|it| (it.name.as_str(), it)).collect(),
    });
    let dots = (MOST_DOTS / (known.len() * first.measurements.len()).max(1)).clamp(5, 200);
    let sides = Sides { all: all.collect(), dots };
    let mut quantities = in_groups(&first.measurements, |it| &it.quantity);
    let weight = |cells: &[&Measurement]| Weight::of(evaluation, &cells[0].quantity);
    quantities.sort_by_cached_key(|cells| weight(cells));
    let mut ranked = known.iter().flat_map(|(_, it)| &it.rankings).flat_map(|it| &it.subjects);
    let has_ties = ranked.any(|it| !it.tied_with.is_empty());
    let most = (MOST_MEASUREMENTS / quantities.len().max(1)).max(1);
    let trials = known.iter().flat_map(|(_, it)| &it.measurements).map(|it| it.samples.len()).max()?;
    let warnings =
        known.iter().flat_map(|(side, it)| it.warnings.iter().map(|text| format!("{}: {text}", side.class())));
    let warnings: Vec<_> = warnings.collect();
    Some(html! {
        p.note {
            "A dot is a trial"
            @if first.measurements.iter().any(|it| it.samples_are == SamplesAre::Iterations) {
                ", or an iteration where a row says so"
            }
            "; later ones sit lower. The upright line is the mean, and the band its "
            (percent(evaluation.requirements.confidence)) " interval. Each panel has an axis of its own."
            @if replay.is_some() { " The replay’s dots are hollow." }
            @if known.iter().any(|(side, _)| *side == Side::Control) {
                " The control is the recorded world, run again in the replay’s own rounds."
            }
            @if has_ties { " The data cannot separate subjects that are joined by ~." }
            @if trials > dots { " At most " (dots) " dots of a row are drawn, evenly by rank." }
        }
        @if evaluation.cells.len() == 1 {
            div.panels { @for cells in &quantities { (sides.panel(&cells[0].quantity, cells)) } }
        } @else {
            @for cells in &quantities { (sides.quantity(cells, most, weight(cells) == Weight::Minor)) }
        }
        @if !warnings.is_empty() {
            @let title = format!("{} on the trials", count(warnings.len(), "note"));
            (fold(&title, warnings.len() <= 8, list(warnings.iter().map(text))))
        }
    })
}

/// The quantities in the order of their sections.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    InFormula,
    Declared,
    /// It is what a study without formulas is most often about.
    Time,
    /// evarc measures it of every trial, whether or not the author cares. Its panels are folded.
    Minor,
}

impl Weight {
    fn of(evaluation: &Evaluation, quantity: &str) -> Self {
        let formulas = || evaluation.values.iter().chain(&evaluation.claims);
        let mut words = formulas().flat_map(|it| it.formula.split(|c: char| !c.is_alphanumeric() && c != '_'));
        match quantity {
            _ if words.any(|word| word == quantity) => Self::InFormula,
            "time" if formulas().next().is_none() => Self::Time,
            "time" | "cpu_time" | "memory" => Self::Minor,
            _ => Self::Declared,
        }
    }
}

impl Sides<'_> {
    fn quantity(&self, cells: &[&Measurement], most: usize, is_minor: bool) -> Markup {
        let Measurement { quantity, better, .. } = cells[0];
        // A control is there for the replay's sake, and ranks nothing that the original does not.
        let rankings = self.all.iter().filter(|it| it.side != Side::Control).filter_map(|figures| {
            Some((figures, figures.results.rankings.iter().find(|ranking| ranking.quantity == *quantity)?))
        });
        let rankings: Vec<_> = rankings.collect();
        let instances = in_groups(cells.iter().copied().take(most), |it| &it.instance);
        let panels = html! {
            div.panels {
                @for cells in &instances { (self.panel(cells[0].instance.as_deref().unwrap_or(quantity), cells)) }
            }
            (left_out(cells.len().saturating_sub(most), "cell"))
        };
        let is_long = instances.len() > FEW_INSTANCES;
        html! {
            h3 {
                (quantity)
                @if let Some(better) = better { " " small { (word(better)) " is better" } }
            }
            @for (figures, ranking) in &rankings {
                p.note {
                    "Best first" @if let Some(side) = self.named(figures.side) { ", as " (side) }
                    ": " (shown::order(ranking)) "."
                }
            }
            @if is_long && !is_minor && !rankings.is_empty() { (self.overview(&rankings)) }
            @if is_long || is_minor {
                @let title = format!("The trials of {}", count(cells.len(), "cell"));
                (fold(&title, rankings.is_empty() && !is_minor, panels))
            } @else { (panels) }
        }
    }

    fn panel(&self, title: &str, cells: &[&Measurement]) -> Markup {
        let lanes = cells.iter().flat_map(|cell| {
            let known = self.all.iter().filter_map(|it| Some((it.side, *it.by_name.get(cell.name.as_str())?)));
            // A quick replay has nothing of most cells.
            let run = known.filter(|(side, it)| *side == Side::Recorded || it.trials > 0);
            run.map(|(side, measurement)| Lane {
                label: self.label(measurement, side),
                side,
                points: measurement.samples.iter().flatten().copied().collect(),
                mean: measurement.mean,
                interval: measurement.interval,
                figure: shown::mean(measurement),
            })
        });
        let known = cells
            .iter()
            .flat_map(|cell| self.all.iter().filter_map(|it| Some((it.side, *it.by_name.get(cell.name.as_str())?))));
        let lines = known.flat_map(|(side, measurement)| {
            measurement.curves.iter().map(move |curve| Line { label: self.label(measurement, side), side, curve })
        });
        let (unit, lines) = (cells[0].unit.as_deref(), Vec::from_iter(lines.take(self.dots / 5)));
        html! {
            (panel(title, unit, &lanes.collect::<Vec<_>>(), self.dots))
            @if let Some(curves) = curves::panel(title, unit, &lines) { (curves) }
        }
    }

    /// The subjects are in the order of the first ranking.
    fn overview(&self, rankings: &[(&Figures, &Ranking)]) -> Markup {
        let first = rankings[0].1;
        let lanes = first.subjects.iter().take(MOST_SUBJECTS).map(|it| &it.subject).flat_map(|subject| {
            rankings.iter().filter_map(move |(figures, ranking)| {
                let ranked = ranking.subjects.iter().find(|it| it.subject == *subject)?;
                let is_ranked = |it: &&Measurement| {
                    let instance = it.instance.as_deref().unwrap_or_default();
                    // A cell's name holds a level only where that is not the baseline.
                    it.subject == *subject
                        && it.name == format!("{}({subject}, {instance})", ranking.quantity)
                        && !ranking.left_out.iter().any(|it| it == instance)
                };
                let points: Vec<_> =
                    figures.results.measurements.iter().filter(is_ranked).filter_map(|it| it.mean).collect();
                Some(Lane {
                    label: self.named(figures.side).map_or(subject.clone(), |side| format!("{subject}, {side}")),
                    side: figures.side,
                    points,
                    mean: Some(ranked.value),
                    interval: None,
                    figure: shown::amount(ranked.value, ranking.unit.as_deref()),
                })
            })
        });
        html! {
            (panel("All instances", first.unit.as_deref(), &lanes.collect::<Vec<_>>(), self.dots))
            p.note { "Here a dot is the mean on one instance, and the line is the figure that is ranked." }
            (left_out(first.subjects.len().saturating_sub(MOST_SUBJECTS), "subject"))
        }
    }

    /// Recorded figures that stand alone need no name.
    fn named(&self, side: Side) -> Option<String> {
        (self.all.len() > 1 || side != Side::Recorded).then(|| side.class().to_owned())
    }

    fn label(&self, measurement: &Measurement, side: Side) -> String {
        let subject = (measurement.name != measurement.quantity).then(|| measurement.subject.clone());
        let caveat = match measurement.samples_are {
            SamplesAre::Trials => None,
            SamplesAre::Iterations => Some(count(measurement.samples.len(), "iteration")),
            SamplesAre::Summarised => Some("mean only".into()),
        };
        let parts = subject.into_iter().chain(levels(measurement)).chain(self.named(side)).chain(caveat);
        let parts: Vec<_> = parts.collect();
        if parts.is_empty() { count(measurement.samples.len(), "trial") } else { parts.join(", ") }
    }
}
