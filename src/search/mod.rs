//! Finds which of many differences carry an outcome, by experiment.
//!
//! The differences are numbered, and a world is the set of those that are swapped. The search knows nothing else
//! about them: "run this world" is its parameter.
//!
//! 1. The list is halved until one is left that moves the outcome. If that one does nothing alone, the search goes on for
//!    its partner. A world that crashes or hangs counts as neither side's result.
//! 2. The cause is proven on fresh runs, and the search repeats on the rest, for up to 16 causes.
//! 3. To find causes that cancel, the rest is split in enough ways to separate every pair. It is also run alone, to find a
//!    second cause that would do the same. This step is left out where the outcome varies.
//! 4. Each cause gets its share.

mod bisect;
mod exact;
mod noisy;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use bisect::Bisection;
pub use exact::Exact;
pub use noisy::{Noise, Noisy, PairedRounds, Wants};

/// How often a candidate may fail its proof before the rest counts as noise.
const ATTEMPTS: usize = 3;
/// Causes that cancel or repeat others are looked for until this many groups are known.
const MOST_PROBED: usize = 6;

/// More causes than this are not listed one by one, as when every file of a data set has changed.
pub const MOST_GROUPS: usize = 16;

pub type Set = BTreeSet<usize>;

/// No more runs are to be had. Whoever runs the worlds knows why.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

/// What one run gave for one outcome.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seen {
    /// Equal results have equal classes. Unused for an outcome that varies.
    pub class: usize,
    pub number: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    /// An earlier run of this world will do.
    Any,
    Fresh,
}

/// Runs a world. `None` if it crashed or hung, which is the result of neither side.
pub trait Experiment: FnMut(&Set, Age) -> Result<Option<Seen>, Stopped> {}

impl<T: FnMut(&Set, Age) -> Result<Option<Seen>, Stopped>> Experiment for T {}

/// The questions that the search asks about an outcome, be it exact or noisy.
pub trait Gauge {
    const IS_EXACT: bool;
    fn works(&mut self, world: &Set) -> Result<bool, Stopped>;
    /// Whether both work and give different results.
    fn differs(&mut self, from: &Set, to: &Set) -> Result<bool, Stopped>;
    /// Whether `world` works, and shows a good part of the known difference between `from` and `to`.
    fn leaves(&mut self, from: &Set, to: &Set, world: &Set) -> Result<bool, Stopped>;
    /// Whether a difference shows again in runs that played no part in finding it.
    fn proves(&mut self, from: &Set, to: &Set) -> Result<bool, Stopped>;
    fn number(&mut self, world: &Set) -> Result<Option<f64>, Stopped>;
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// All the differences, in the order in which to swap them.
    pub order: Vec<usize>,
    /// How many at its beginning are likely causes, as those of another outcome are.
    pub likely: usize,
    /// Look for causes that cancel, and for ones that would do the same on their own.
    pub probes: bool,
    /// Differences that do all that some others do. Once one of those is a cause, they would only repeat it.
    pub wholes: BTreeMap<usize, Set>,
}

/// Differences that act only together, or that must go together for the world to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub members: Set,
    /// Those of them that are known only to keep the others from crashing.
    pub needs: Set,
    /// What was swapped already when it moved the outcome.
    pub context: Set,
    pub is_proven: bool,
    /// It moves the outcome, but others undo that.
    pub cancels: bool,
    /// Its Shapley value over that of all groups.
    pub share: Option<f64>,
    /// What it multiplies a positive outcome by.
    pub factor: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With nothing and with everything swapped, the outcome is the same.
    Same,
    /// One of those two worlds does not run.
    Broken,
    /// An exact outcome changed between two runs of one world.
    Unstable,
    /// The groups carry the whole difference.
    Complete,
    /// What they leave is too small to be traced under the noise.
    Faint,
    /// There are still more causes.
    Many,
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub groups: Vec<Group>,
    pub ending: Ending,
    /// After a stop in mid-search: the differences among which the next cause lies.
    pub open: Vec<usize>,
}

pub fn search<G: Gauge>(gauge: &mut G, plan: &Plan) -> Finding {
    let mut search = Search { gauge, plan, groups: Vec::new(), open: Vec::new() };
    let ending = search.run().unwrap_or(Ending::Stopped);
    let Search { gauge, mut groups, open, .. } = search;
    match ending {
        Ending::Unstable => groups.clear(),
        // A stop leaves the shares unknown, and the causes as they are.
        _ => drop(shares::assign(gauge, &mut groups, &plan.order.iter().copied().collect(), ending)),
    }
    Finding { groups, ending, open }
}

/// At most `most` of these parts that together do what all of them do, with its proof. `None` if there are no such.
pub fn narrow(gauge: &mut impl Gauge, parts: &[usize], most: usize) -> Result<Option<Set>, Stopped> {
    let (mut known, all) = (Set::new(), joined(&Set::new(), parts));
    while gauge.differs(&known, &all)? {
        let rest: Vec<usize> = parts.iter().copied().filter(|part| !known.contains(part)).collect();
        let mut bisection = Bisection { most: most - known.len(), ..Bisection::default() };
        let Some(members) = bisection.isolate(gauge, &known, &rest)? else { return Ok(None) };
        known.extend(members);
    }
    Ok((!known.is_empty() && gauge.proves(&Set::new(), &known)?).then_some(known))
}

fn joined<'a>(base: &Set, more: impl IntoIterator<Item = &'a usize>) -> Set {
    base.iter().copied().chain(more.into_iter().copied()).collect()
}

struct Search<'a, G> {
    gauge: &'a mut G,
    plan: &'a Plan,
    groups: Vec<Group>,
    open: Vec<usize>,
}

impl<G: Gauge> Search<'_, G> {
    fn run(&mut self) -> Result<Ending, Stopped> {
        let all = joined(&Set::new(), &self.plan.order);
        if !self.gauge.works(&Set::new())? || !self.gauge.works(&all)? {
            return Ok(Ending::Broken);
        }
        let mut failures = 0;
        loop {
            let known: Set = self.groups.iter().flat_map(|group| &group.members).copied().collect();
            let rest: Vec<usize> = self.plan.order.iter().copied().filter(|item| !known.contains(item)).collect();
            let (context, candidates) = if !rest.is_empty() && self.gauge.differs(&known, &all)? {
                (known, rest)
            } else if self.groups.is_empty() {
                return Ok(Ending::Same);
            } else if let Some(found) = self.probe(&known, &rest)? {
                found
            } else {
                return Ok(Ending::Complete);
            };
            if self.groups.len() == MOST_GROUPS {
                return Ok(Ending::Many);
            }
            if !self.trace(context, &candidates)? {
                failures += 1;
                if G::IS_EXACT {
                    return Ok(Ending::Unstable);
                } else if failures == ATTEMPTS {
                    return Ok(Ending::Faint);
                }
            }
        }
    }

    /// Adds one group from among `candidates`, which move the outcome in this `context`. False if none holds up.
    fn trace(&mut self, context: Set, candidates: &[usize]) -> Result<bool, Stopped> {
        let likely = &self.plan.order[..self.plan.likely];
        let likely = candidates.iter().take_while(|item| likely.contains(item)).count();
        let mut bisection = Bisection { likely, most: candidates.len(), open: candidates.to_vec() };
        let members =
            bisection.isolate(self.gauge, &context, candidates).inspect_err(|_| self.open = bisection.open)?;
        let Some(members) = members else { return Ok(false) };
        let world = joined(&context, &members);
        let needs = self.needs(&world, &members).inspect_err(|_| self.open.extend(&members))?;
        let proof = self.gauge.proves(&context, &world);
        if proof.unwrap_or(true) {
            let is_proven = proof.is_ok();
            self.groups.push(Group { members, needs, context, is_proven, cancels: false, share: None, factor: None });
        }
        proof
    }

    /// None where no member can be left out: they then all stand for the cause.
    fn needs(&mut self, world: &Set, members: &Set) -> Result<Set, Stopped> {
        let mut needs = Set::new();
        for member in members {
            if !self.gauge.works(&(world - &Set::from([*member])))? {
                needs.insert(*member);
            }
        }
        Ok(if needs == *members { Set::new() } else { needs })
    }

    /// The `rest` has no effect as a whole beside the `known`. This looks for a part of it that has one, and for
    /// an effect that the known causes hide. Any two differences are parted by one of the splits.
    fn probe(&mut self, known: &Set, rest: &[usize]) -> Result<Option<(Set, Vec<usize>)>, Stopped> {
        let repeats = |item: &usize| self.plan.wholes.get(item).is_some_and(|parts| !parts.is_disjoint(known));
        let rest: Vec<usize> = rest.iter().copied().filter(|item| !repeats(item)).collect();
        if !self.plan.probes || rest.is_empty() || self.groups.len() >= MOST_PROBED {
            return Ok(None);
        }
        let split = |bit: u32| {
            let part = rest.iter().enumerate().filter(|(place, _)| place >> bit & 1 == 0);
            (known.clone(), part.map(|(_, item)| *item).collect())
        };
        let splits = (0..rest.len().next_power_of_two().ilog2()).rev().map(split);
        for (context, part) in [(Set::new(), rest.clone())].into_iter().chain(splits) {
            if self.gauge.differs(&context, &joined(&context, &part))? {
                return Ok(Some((context, part)));
            }
        }
        Ok(None)
    }
}
