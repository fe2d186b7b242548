//! One search for each outcome, and what the report says of it.

use std::collections::BTreeSet;

use super::causes::{self, MOST_SUSPECTS};
use super::choice::{Choice, Recorded, are_apart};
use super::items::Items;
use super::report::ExplainReport;
use super::rounds;
use crate::error::Result;
use crate::model::judgement::{Cause, Difference, Evidence, Unexplained};
use crate::model::{Bundle, Layer, Source};
use crate::search::{self, Age, Ending, Exact, Experiment, Finding, Group, Noisy, Plan, Set, Stopped};
use crate::session::explorer::{Explorer, Figure, FigureWatch, OutputWatch};
use crate::stats::agree;

/// A package in which more files than this act together is left whole.
const MOST_FILES: usize = 4;
/// So is one whose halves crash more often than this.
const MOST_CRASHES: usize = 4;
const VARIES: &str = "varies by chance: it differs between two runs with nothing changed";
const UNFINISHED: &str = "the search was stopped before its end";

pub struct Inquiry<'a> {
    explorer: Explorer<'a>,
    items: &'a Items<'a>,
    withheld: &'a [String],
    report: &'a mut ExplainReport,
    ends: [Set; 2],
    /// Those that have moved some outcome, in the order in which they were found.
    moving: Vec<usize>,
    is_thorough: bool,
    /// The outcomes that may be down to chance.
    open: Vec<String>,
}

/// A finding, with the files of each group.
type Narrowed = (Finding, Vec<Vec<usize>>);

impl<'a> Inquiry<'a> {
    pub fn new(mut explorer: Explorer<'a>, items: &'a Items, union: &'a Bundle, report: &'a mut ExplainReport) -> Self {
        let ends = [Set::new(), (0..items.count).collect()];
        explorer.ends = Some(ends.clone());
        Self {
            explorer,
            items,
            withheld: &union.withheld,
            report,
            ends,
            moving: Vec::new(),
            is_thorough: true,
            open: Vec::new(),
        }
    }

    /// `measured` has the part that the measurements have in values whose scoring differs too. It loses what is traced.
    /// Returns the outcomes that varied, or that a world did not give as recorded.
    pub fn run(mut self, choice: &Choice, measured: &mut Vec<Unexplained>) -> Result<Vec<String>> {
        for recorded in &choice.outputs {
            let name = recorded.output.label(self.explorer.evaluation());
            self.explorer.announce(format!("explaining {name}"));
            if self.output(&name, recorded).is_err() {
                self.unfinished(&name, recorded.is_certain.then(|| recorded.detail.clone()));
            }
        }
        let (is_alone, mut slowed) = (self.report.outcomes.is_empty(), Vec::new());
        for (figure, other) in &choice.figures {
            let name = &figure.name;
            let part = measured.iter().position(|part| part.outcome == *name);
            let is_scoring_alone = part.is_none() && self.report.proves(name);
            let repeats_time = figure.source == Some(Source::CpuTime) && slowed.contains(&&figure.cells);
            if is_scoring_alone
                || repeats_time
                || !choice.is_worth_runs(figure, other, is_alone && self.moving.is_empty())
            {
                continue;
            }
            self.explorer.announce(format!("explaining {name}"));
            let known = self.report.causes.len();
            let scope = if choice.by_round.contains(name) { rounds::text(figure) } else { String::new() };
            if self.figure(figure, other, part.is_some(), &scope).is_err() {
                self.unfinished(name, Some(figure.change_to(other)));
            }
            let found = &mut self.report.causes[known..];
            if found.iter().any(|cause| cause.evidence == Evidence::Proven) {
                slowed.extend(Some(&figure.cells).filter(|_| figure.source == Some(Source::Time)));
                let whole = part.map_or(Some(1.0), |part| measured.remove(part).share);
                found.iter_mut().for_each(|cause| cause.share = cause.share.zip(whole).map(|(own, whole)| own * whole));
            }
        }
        if self.is_thorough && !self.moving.is_empty() {
            let idle = (0..self.items.count).filter(|item| !self.moving.contains(item) && self.items.is_shown(*item));
            self.report.no_effect = idle.map(|item| self.items.describe(item).component).collect();
        }
        self.report.runs = self.explorer.runs();
        self.report.stopped = self.explorer.finish()?;
        Ok(self.open)
    }

    fn output(&mut self, name: &str, recorded: &Recorded) -> Result<(), Stopped> {
        let plan = self.plan(true);
        let Some(mut watch) = OutputWatch::new(&mut self.explorer, &recorded.output, &self.ends)? else {
            self.report.differs(name, recorded.detail.clone());
            self.report.leaves(name, VARIES);
            self.open.push(name.into());
            return Ok(());
        };
        let is_repeated =
            [watch.is_like(recorded.sides[0], &self.ends[0])?, watch.is_like(recorded.sides[1], &self.ends[1])?];
        if is_repeated != [true; 2] {
            self.open.push(name.into());
            if self.items.holds_chance() {
                return Ok(());
            }
        }
        let narrowed = search_exactly(|world: &Set, age| watch.see(world, age), &plan, self.items);
        if narrowed.0.ending == Ending::Unstable {
            self.open.push(name.into());
        }
        if narrowed.0.ending == Ending::Same && is_repeated == [true; 2] {
            return Ok(());
        }
        // Two runs of a coin can agree, and must not cast suspicion on the hardware.
        let mut is_stable = true;
        for end in self.ends.iter().cycle().take(if narrowed.0.ending == Ending::Same { 6 } else { 0 }) {
            is_stable = is_stable && watch.see(end, Age::Fresh)? == watch.see(end, Age::Any)?;
        }
        self.report.differs(name, recorded.detail.clone());
        if is_stable && self.conclude(name, narrowed) {
            self.suspect(name, is_repeated);
        } else if !is_stable {
            self.open.push(name.into());
            self.report.leaves(name, VARIES);
        }
        Ok(())
    }

    /// `scope` names the trials that are run, where the others are not like them.
    fn figure(&mut self, figure: &Figure, other: &Figure, is_rescored: bool, scope: &str) -> Result<(), Stopped> {
        let (name, plan) = (&figure.name, self.plan(true));
        let mut watch = FigureWatch::new(&mut self.explorer, figure, false);
        if watch.holds_still(&self.ends)? {
            let mut is_repeated = [true; 2];
            for (side, recorded) in [figure, other].into_iter().enumerate().take(if is_rescored { 1 } else { 2 }) {
                let number = watch.see(&self.ends[side], Age::Any)?.and_then(|seen| seen.number);
                is_repeated[side] = !recorded.is_constant() || number.is_some_and(|it| agree(recorded.value, it, None));
            }
            self.open.extend((is_repeated != [true; 2]).then(|| name.clone()));
            let narrowed = search_exactly(|world: &Set, age| watch.see(world, age), &plan, self.items);
            if narrowed.0.ending != Ending::Unstable {
                self.report.differs(name, figure.change_to(other));
                let is_same = narrowed.0.ending == Ending::Same;
                if self.conclude(name, narrowed) && is_same && is_repeated == [true; 2] {
                    self.report.leaves(name, format!("it does not differ{scope} when both worlds are run here"));
                }
                self.suspect(name, is_repeated);
                return Ok(());
            }
        }
        self.open.push(name.clone());
        if self.items.holds_chance() {
            return Ok(());
        }
        let (plan, noise) = (self.plan(false), figure.noise(other.value, self.explorer.evaluation().seed));
        let mut watch = FigureWatch::new(&mut self.explorer, figure, true);
        let finding = search::search(&mut Noisy::new(&mut watch, noise), &plan);
        let (is_same, is_apart) = (finding.ending == Ending::Same, are_apart(figure, other));
        if is_same && figure.is_usage() && !is_apart {
            return Ok(());
        }
        self.report.differs(name, figure.change_to(other));
        self.conclude(name, (finding, Vec::new()));
        if is_same {
            self.report
                .leaves(name, format!("when both worlds are run here, it differs no more than it varies{scope}"));
            let hardware = Some(self.items.hardware()).filter(|hardware| is_apart && !hardware.is_empty());
            self.report.causes.extend(hardware.map(|hardware| Cause::new(name, Evidence::Suspected, hardware)));
        }
        Ok(())
    }

    fn plan(&self, probes: bool) -> Plan {
        let rest = (0..self.items.count).filter(|item| !self.moving.contains(item));
        let (order, wholes) = (self.moving.iter().copied().chain(rest).collect(), self.items.contents());
        Plan { order, likely: self.moving.len(), probes, wholes }
    }

    fn unfinished(&mut self, name: &str, detail: Option<String>) {
        self.is_thorough = false;
        if let Some(detail) = detail {
            self.report.differs(name, detail);
            self.report.leaves(name, UNFINISHED);
            let shown: Vec<_> = (0..self.items.count).filter(|item| self.items.is_shown(*item)).collect();
            if (1..=MOST_SUSPECTS).contains(&shown.len()) {
                let suspects = shown.into_iter().map(|item| self.items.describe(item)).collect();
                self.report.causes.push(Cause::new(name, Evidence::Suspected, suspects));
            }
        }
    }

    /// Reports a finding, and says whether the search came to its end.
    fn conclude(&mut self, name: &str, (finding, files): Narrowed) -> bool {
        for (place, group) in finding.groups.iter().enumerate() {
            self.moving.extend(group.members.iter().filter(|item| !self.moving.contains(item)).collect::<Vec<_>>());
            // Where the outcome is no number, what others undo has no part in the difference.
            if group.cancels && group.share.is_none() {
                continue;
            }
            let files = files.get(place).map_or(&[][..], Vec::as_slice);
            self.report.causes.extend(causes::of_group(name, group, files, self.items));
        }
        let open = finding.open.len();
        if (1..=MOST_SUSPECTS).contains(&open) {
            self.report.causes.push(Cause::new(
                name,
                Evidence::Suspected,
                finding.open.iter().map(|item| self.items.describe(*item)).collect(),
            ));
        }
        let reason = match finding.ending {
            Ending::Same | Ending::Complete => return true,
            Ending::Broken => "one of the two worlds hangs here, or gives no such result".into(),
            Ending::Unstable => VARIES.into(),
            Ending::Many => format!("it has more causes than the {} that are listed", search::MOST_GROUPS),
            Ending::Faint => "a part of it is too faint to be traced under the noise".into(),
            Ending::Stopped if open > 0 => {
                format!("{UNFINISHED}, with {open} of {} differences left", self.items.count)
            }
            Ending::Stopped => UNFINISHED.into(),
        };
        self.is_thorough = false;
        self.report.leaves(name, reason);
        false
    }

    /// Where a world does not give its recorded result here, the cause is something that it could not be given.
    fn suspect(&mut self, name: &str, is_repeated: [bool; 2]) {
        let which = match is_repeated {
            [true, true] => return,
            [false, true] => "the first bundle does not give its",
            [true, false] => "the second bundle does not give its",
            [false, false] => "neither bundle gives its",
        };
        self.report.leaves(name, format!("{which} recorded result on this machine"));
        let withheld = |name: &String| Difference { component: name.clone(), layer: Layer::Support, a: None, b: None };
        let suspects = [self.items.hardware()].into_iter().chain(self.withheld.iter().map(|name| vec![withheld(name)]));
        let suspects = suspects.filter(|differences| !differences.is_empty());
        self.report.causes.extend(suspects.map(|differences| Cause::new(name, Evidence::Suspected, differences)));
    }
}

fn search_exactly(mut run: impl Experiment, plan: &Plan, items: &Items) -> Narrowed {
    let finding = search::search(&mut Exact::new(&mut run), plan);
    let narrow = |group: &Group| group.members.iter().flat_map(|item| narrow(&mut run, group, *item, items)).collect();
    let files = finding.groups.iter().map(narrow).collect();
    (finding, files)
}

/// The few files of a package that do what all of it does. None where it cannot be taken apart.
fn narrow(run: &mut impl Experiment, group: &Group, package: usize, items: &Items) -> Vec<usize> {
    let files = &items.files[package];
    let whole = &group.context | &group.members;
    let base = &whole - &Set::from([package]);
    let mut crashes = BTreeSet::new();
    let mut gauge = Exact::new(|part: &Set, age| {
        let seen = run(&if part.len() == files.len() { whole.clone() } else { &base | part }, age)?;
        crashes.extend(seen.is_none().then(|| part.clone()));
        if crashes.len() > MOST_CRASHES { Err(Stopped) } else { Ok(seen) }
    });
    if files.is_empty() || !group.is_proven {
        return Vec::new();
    }
    search::narrow(&mut gauge, files, MOST_FILES).ok().flatten().into_iter().flatten().collect()
}
