//! Tries each family of perturbations, and halves those that have an effect.

use std::collections::BTreeSet;

use super::perturb::Perturbation;
use super::{Factor, SensitivityReport, reach};
use crate::error::{Error, Result};
use crate::formula::shown::number;
use crate::judge::outputs::Side;
use crate::model::judgement::Differing;
use crate::model::notice::Notice;
use crate::model::{Edit, Outcome, Verdict, World, layer, path};
use crate::search::{Age, Exact, Gauge, Noisy, Set, Stopped};
use crate::session::explorer::{
    ExplainOptions, Explorer, Figure, FigureWatch, Output, OutputWatch, differs, given_components, still_withheld,
    unlike_quantities,
};
use crate::text::change;

/// Two results that are equally likely go unnoticed in this many further runs once in 256 times.
const REPEATS: usize = 8;

pub struct Sweep<'a> {
    explorer: Explorer<'a>,
    world: &'a World,
    all: &'a [Perturbation],
    options: &'a ExplainOptions,
    figures: Vec<Figure>,
    /// The names of the outcomes that are not the same in every run of the base.
    varying: BTreeSet<String>,
    /// The recorded world, with what it takes to make it repeatable.
    base: Set,
    /// The components of which some change has not reached the run.
    uncleared: BTreeSet<String>,
    report: SensitivityReport,
}

struct Effect {
    outcome: String,
    detail: String,
    factor: Option<f64>,
}

impl<'a> Sweep<'a> {
    pub fn new(
        explorer: Explorer<'a>,
        world: &'a World,
        all: &'a [Perturbation],
        figures: Vec<Figure>,
        options: &'a ExplainOptions,
    ) -> Self {
        let (varying, base, uncleared, report) = Default::default();
        Self { explorer, world, all, options, figures, varying, base, uncleared, report }
    }

    pub fn run(mut self, pins: &[usize], families: &[Vec<usize>]) -> Result<SensitivityReport> {
        self.explorer.announce("testing whether it repeats".into());
        if let Ok(Some(reason)) = self.explorer.unlike_the_recording() {
            return Err(Error::new(reason).with_hint("`evarc replay` says what the run lacks"));
        }
        // The explorer knows why it stopped.
        let _ = self
            .check_baseline()
            .and_then(|()| self.pin(pins))
            .and_then(|()| families.iter().try_for_each(|family| self.halve(family)));
        if !self.report.unlike_recording.is_empty() {
            self.clear_nothing();
        }
        if self.explorer.meter.cells().any(|cell| self.explorer.meter.changes_by_round(self.world, cell)) {
            self.report.untested.push("the later trials of commands that hold {trial}".into());
        }
        let glanced =
            self.figures.iter().filter(|it| self.varying.contains(&it.name) && self.options.outcomes.is_empty());
        for Figure { name, .. } in glanced {
            self.report
                .untested
                .push(format!("small changes of {name}, which take many runs: --outcome looks for them"));
        }
        if self.uncleared.contains("env:LC_ALL") {
            self.uncleared.insert("env:LANG".into());
        }
        self.report.factors.retain(|factor| factor.matters || !self.uncleared.contains(&factor.component));
        self.report.factors.sort_by_key(|factor| !factor.matters);
        Ok(SensitivityReport { runs: self.explorer.runs(), stopped: self.explorer.finish()?, ..self.report })
    }

    /// Finds what is the same in every run here, and was otherwise when recorded.
    fn check_baseline(&mut self) -> Result<(), Stopped> {
        let (bundle, unchanged) = (self.explorer.bundle, Set::new());
        let varying = self.varying_outputs(&unchanged)?;
        let (mut unlike, mut fresh) = (Vec::new(), Vec::new());
        for (cell, run) in self.explorer.meter.cells().filter_map(|cell| Some((cell, bundle.run_of(cell)?))) {
            for outcome in self.explorer.judge(Side { run, world: self.world }, &unchanged, cell)?.outcomes {
                let name = Output { cell, name: outcome.name }.label(self.explorer.evaluation());
                if outcome.verdict >= Verdict::Inconclusive && !varying.contains(&name) {
                    unlike.push((name, outcome.detail.unwrap_or_default()));
                }
            }
            for index in 0..=REPEATS {
                fresh.push(self.explorer.kept(&unchanged, cell, index)?.sample.clone());
            }
        }
        unlike.extend(unlike_quantities(self.explorer.meter, self.world, &bundle.samples, &fresh));
        // A timing or a value may rest on any other outcome.
        let wants_all = self.figures.iter().any(|figure| figure.is_usage() || figure.source.is_none());
        unlike.retain(|(name, _)| wants_all || self.options.wants(name));
        self.report.unlike_recording = unlike.into_iter().map(|(name, detail)| Differing { name, detail }).collect();
        Ok(())
    }

    /// That a change does nothing to another result says nothing of the recorded one.
    fn clear_nothing(&mut self) {
        self.report.factors.retain(|factor| factor.matters);
        self.report.untested.push("all that had no effect here, since the result is not the recorded one".into());
        self.report.notes.push(Notice::BaseUnlikeRecording.into());
        let given = given_components(self.explorer.bundle, &self.options.env, &self.options.with);
        self.report.notes.extend(still_withheld(self.explorer.bundle, &given));
    }

    /// What has to be held fixed for an outcome to repeat is the first thing that it is fragile to.
    fn pin(&mut self, pins: &[usize]) -> Result<(), Stopped> {
        self.varying = self.varying_in(&Set::new())?;
        // Nothing makes a timing repeat.
        if self.varying.iter().any(|name| !self.figures.iter().any(|it| it.name == *name && it.is_usage())) {
            let mut held: Set = pins.iter().copied().collect();
            let still = self.varying_in(&held)?;
            let settled = &self.varying - &still;
            for pin in pins.iter().filter(|_| !settled.is_empty()) {
                held.remove(pin);
                let freed = &self.varying_in(&held)? & &settled;
                if !freed.is_empty() {
                    held.insert(*pin);
                    self.base.insert(*pin);
                }
                let mut effects = Vec::new();
                for outcome in freed {
                    let range = self.range_of(&outcome, &held.difference(&Set::from([*pin])).copied().collect())?;
                    let range = range.map(|range| format!(": {range}")).unwrap_or_default();
                    let detail = format!("then repeats, and otherwise differs from run to run{range}");
                    effects.push(Effect { outcome, detail, factor: None });
                }
                // Where another pin has done its work, the recorded chance is not cleared.
                if !effects.is_empty() || self.all[*pin].edits != [Edit::HoldChance] {
                    self.note(*pin, effects);
                }
            }
            self.varying.retain(|name| still.contains(name));
        }
        let is_output = |name: &&String| self.figures.iter().all(|figure| figure.name != **name);
        self.report.nondeterministic = self.varying.iter().filter(is_output).cloned().collect();
        Ok(())
    }

    /// How far the runs of this world have moved a figure, or the last number of an output that varies.
    fn range_of(&mut self, name: &str, world: &Set) -> Result<Option<String>, Stopped> {
        let (mut label, mut numbers) = (String::new(), Vec::new());
        if let Some(figure) = self.figures.iter().find(|figure| figure.name == name) {
            let mut watch = FigureWatch::new(&mut self.explorer, figure, false);
            for _ in 0..=REPEATS {
                numbers.extend(watch.see(world, Age::Fresh)?.and_then(|seen| seen.number));
            }
        }
        for (cell, index) in self.explorer.meter.cells().flat_map(|cell| (1..=REPEATS).map(move |index| (cell, index)))
        {
            let trial = self.explorer.kept(world, cell, index)?;
            let judgement = self.explorer.judge_trial(&trial, world, cell)?;
            let is_it =
                |it: &&Outcome| Output { cell, name: it.name.clone() }.label(self.explorer.evaluation()) == name;
            let readings = judgement.outcomes.iter().filter(is_it).flat_map(|outcome| &outcome.readings);
            if let Some(reading) = readings.rev().find(|it| it.is_chance && it.rows == 1) {
                label = format!("{} ", reading.change.label).trim_start().into();
                numbers.extend(reading.recorded.into_iter().chain([reading.replayed]));
            }
        }
        let [low, high] = [f64::min, f64::max].map(|pick| numbers.iter().copied().reduce(pick).map(number));
        Ok(low.zip(high).map(|(low, high)| format!("{label}{low} to {high} in {} runs", REPEATS + 1)))
    }

    fn varying_outputs(&mut self, world: &Set) -> Result<BTreeSet<String>, Stopped> {
        let mut varying = BTreeSet::new();
        for cell in self.explorer.meter.cells() {
            for index in 1..=REPEATS {
                let trial = self.explorer.kept(world, cell, index)?;
                let judgement = self.explorer.judge_trial(&trial, world, cell)?;
                let differing = judgement.outcomes.iter().filter(|outcome| differs(outcome));
                varying.extend(
                    differing.map(|it| Output { cell, name: it.name.clone() }.label(self.explorer.evaluation())),
                );
            }
        }
        Ok(varying)
    }

    fn varying_in(&mut self, world: &Set) -> Result<BTreeSet<String>, Stopped> {
        let mut varying = self.varying_outputs(world)?;
        for figure in &self.figures {
            if !FigureWatch::new(&mut self.explorer, figure, false).holds_still(&vec![world.clone(); REPEATS - 1])? {
                varying.insert(figure.name.clone());
            }
        }
        varying.retain(|name| self.options.wants(name));
        Ok(varying)
    }

    fn halve(&mut self, family: &[usize]) -> Result<(), Stopped> {
        let is_known = |item: &usize| {
            let component = self.all[*item].component.clone();
            self.report.factors.iter().any(|factor| factor.matters && factor.component == component)
        };
        let family: Vec<usize> = family.iter().copied().filter(|item| !is_known(item)).collect();
        let Some(&first) = family.first() else { return Ok(()) };
        let more = if family.len() > 1 { format!(" and {} more", family.len() - 1) } else { String::new() };
        self.explorer.announce(format!("trying {}{more}", self.all[first].component));
        let world = &self.base | &family.iter().copied().collect();
        let effects = self.effects(&world, family.len() == 1)?;
        if let ([only], [], Some(edit)) = (&family[..], &effects[..], self.all[first].edits.last())
            && let Some(doubt) = reach::doubt(&mut self.explorer, edit, &world)?
        {
            let Perturbation { component, tried, .. } = &self.all[*only];
            self.report.untested.push(format!("{component} {tried}: {doubt}"));
            self.uncleared.insert(component.clone());
        } else if effects.is_empty() {
            family.into_iter().for_each(|item| self.note(item, Vec::new()));
        } else if family.len() > 1 {
            family.chunks(family.len().div_ceil(2)).try_for_each(|half| self.halve(half))?;
        } else if let Some(file) = self.lacking_software(first, &world)? {
            let (component, tried) = (self.all[first].component.clone(), self.all[first].tried.clone());
            self.report.untested.push(format!("{component} {tried}: the run then fails for want of {file}"));
        } else {
            self.note(first, effects);
        }
        Ok(())
    }

    /// A bundle holds only the software that its run used. A failure for want of more says nothing of the result.
    fn lacking_software(&mut self, item: usize, world: &Set) -> Result<Option<String>, Stopped> {
        for cell in self.explorer.meter.cells().filter(|_| !matches!(self.all[item].edits[..], [Edit::Unset(_)])) {
            if self.explorer.kept(world, cell, 0)?.observation.run.exit
                != self.explorer.kept(&self.base, cell, 0)?.observation.run.exit
            {
                let (before, now) = (self.explorer.lacking(&self.base, cell)?, self.explorer.lacking(world, cell)?);
                let is_new = |file: &&bstr::BString| !before.contains(file) && path::as_path(file).is_file();
                let software = now.iter().filter(is_new).find(|file| layer::is_software(file, &self.world.project));
                return Ok(software.map(|file| path::text(file)));
            }
        }
        Ok(None)
    }

    /// How `world` differs from the base. Unless they are to be `proven`, the first sign of an effect will do.
    fn effects(&mut self, world: &Set, proven: bool) -> Result<Vec<Effect>, Stopped> {
        let (mut effects, base) = (Vec::new(), self.base.clone());
        for cell in self.explorer.meter.cells() {
            let trial = self.explorer.kept(world, cell, 0)?;
            for outcome in self.explorer.judge_trial(&trial, &base, cell)?.outcomes.iter().filter(|it| differs(it)) {
                let output = Output { cell, name: outcome.name.clone() };
                let name = output.label(self.explorer.evaluation());
                if !self.varying.contains(&name) && self.options.wants(&name) {
                    let effect = if proven { self.prove(&output, world)? } else { Some(Default::default()) };
                    effects.extend(effect.map(|(detail, factor)| Effect { outcome: name, detail, factor }));
                }
            }
        }
        // What varies anyway is fragile only to a change that a replay would not let pass.
        let tolerance = self.explorer.evaluation().requirements.tolerance;
        for figure in &self.figures {
            if !proven && !effects.is_empty() {
                break;
            }
            let varies = self.varying.contains(&figure.name);
            let mut glance = FigureWatch::new(&mut self.explorer, figure, false);
            if varies && self.options.outcomes.is_empty() && !glance.stands_out(&base, REPEATS, world)? {
                continue;
            }
            let mut watch = FigureWatch::new(&mut self.explorer, figure, varies);
            let numbers = match varies {
                true => {
                    let mut noise = figure.noise(figure.value, 0);
                    noise.floor = noise.floor.max(if noise.is_relative { tolerance } else { 0.0 });
                    let moved = moved(&mut Noisy::new(&mut watch, noise), &base, world, proven)?;
                    let scaled = |(from, to)| {
                        if noise.is_relative { figure.value * to / from } else { figure.value + to - from }
                    };
                    moved.map(|numbers| (figure.value, scaled(numbers)))
                }
                false => moved(&mut Exact::new(|world: &Set, age| watch.see(world, age)), &base, world, proven)?,
            };
            effects.extend(numbers.map(|(from, to)| Effect {
                outcome: figure.name.clone(),
                detail: change(from, to),
                factor: ratio((from, to)),
            }));
        }
        Ok(effects)
    }

    /// The base is known to repeat, so a world that differs from it in run after run has an effect, stable or not.
    fn prove(&mut self, output: &Output, world: &Set) -> Result<Option<(String, Option<f64>)>, Stopped> {
        let Some(mut watch) = OutputWatch::new(&mut self.explorer, output, std::slice::from_ref(&self.base))? else {
            return Ok(None);
        };
        let mut differing = 0;
        for _ in 0..REPEATS {
            differing += usize::from(watch.see(world, Age::Fresh)?.is_none_or(|seen| seen.class != 0));
            if differing == 2 {
                let change = watch.change(&self.base, world)?;
                return Ok(change.map(|it| (it.detail.clone().unwrap_or_default(), it.numbers().and_then(ratio))));
            }
        }
        Ok(None)
    }

    fn note(&mut self, item: usize, effects: Vec<Effect>) {
        let (component, tried) = (self.all[item].component.clone(), self.all[item].tried.clone());
        let factors = &mut self.report.factors;
        let idle = factors.iter().position(|factor| factor.component == component && !factor.matters);
        let mut tried_in_vain = idle.map(|place| factors.remove(place).tried).unwrap_or_default();
        if effects.is_empty() {
            tried_in_vain.extend((!tried_in_vain.contains(&tried)).then(|| tried.clone()));
            let (component, outcome) = (component.clone(), "all".into());
            let factor =
                Factor { component, outcome, matters: false, tried: tried_in_vain, detail: None, factor: None };
            factors.insert(idle.unwrap_or(factors.len()), factor);
        }
        for Effect { outcome, detail, factor } in effects {
            let (component, tried) = (component.clone(), vec![tried.clone()]);
            factors.push(Factor { component, outcome, matters: true, tried, detail: Some(detail), factor });
        }
    }
}

fn moved(gauge: &mut impl Gauge, base: &Set, world: &Set, proven: bool) -> Result<Option<(f64, f64)>, Stopped> {
    if !gauge.differs(base, world)? || proven && !gauge.proves(base, world)? {
        return Ok(None);
    }
    Ok(gauge.number(base)?.zip(gauge.number(world)?))
}

fn ratio((from, to): (f64, f64)) -> Option<f64> {
    (from > 0.0 && to > 0.0).then(|| to / from)
}
