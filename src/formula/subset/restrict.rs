//! Rewrites a formula so that it needs only some of the instances.

use std::collections::BTreeSet;

use crate::formula::steps::{Aggregate, Arithmetic, Formula, Op, Step};
use crate::model::Evaluation;

/// How an instance stands to a subset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Out,
    /// It stands for those that are out, too.
    Drawn,
    /// A formula names it. It stands for itself alone.
    Always,
}

/// How a formula depends on the instances.
pub struct Outline {
    /// By step: the instances that it uses, but for those that reach it through a summary.
    direct: Vec<BTreeSet<u32>>,
    /// By step: if it is a summary over instances, the instance of each of its numbers.
    over: Vec<Option<Vec<u32>>>,
    /// It holds a minimum, maximum or other quantile over instances, of which a subset gives no valid interval.
    pub has_quantile: bool,
}

pub struct Restricted {
    pub formula: Formula,
    /// For each summary: its step in the whole formula, and here. It is followed by a factor of 1, their product, a
    /// term of 0, and their sum.
    summaries: Vec<(usize, usize)>,
}

impl Outline {
    pub fn of(formula: &Formula, evaluation: &Evaluation) -> Self {
        let mut outline = Self { direct: Vec::new(), over: Vec::new(), has_quantile: false };
        for Step { op, inputs } in &formula.steps {
            let count = if matches!(op, Op::Weighted(_)) { inputs.len() / 2 } else { inputs.len() };
            let only = |place: usize| {
                let mut own = inputs.iter().skip(place).step_by(count).flat_map(|input| &outline.direct[*input]);
                own.next().copied().filter(|first| own.all(|other| other == first))
            };
            let mut direct: BTreeSet<u32> = inputs.iter().flat_map(|input| &outline.direct[*input]).copied().collect();
            let is_summary = matches!(op, Op::Aggregate(_) | Op::Weighted(_) | Op::All | Op::Any);
            let over = (is_summary && count > 1 && direct.len() == count).then(|| (0..count).map(only).collect());
            let over: Option<Vec<u32>> = over.flatten();
            match op {
                Op::Trials(key, _) => direct.extend(evaluation.cells[key.cell].instance),
                _ if over.is_some() => direct.clear(),
                _ => {}
            }
            outline.has_quantile |=
                over.is_some() && matches!(op, Op::Aggregate(Aggregate::Quantile(_) | Aggregate::Deviation));
            outline.direct.push(direct);
            outline.over.push(over);
        }
        outline
    }

    /// The instances that no subset can do without.
    pub fn named(&self) -> impl Iterator<Item = u32> {
        self.direct.last().into_iter().flatten().copied()
    }

    pub fn has_summary(&self) -> bool {
        self.over.iter().any(Option::is_some)
    }

    /// `places` is by instance. `None` if an instance that is named is out, or all that a summary would draw on.
    pub fn restrict(&self, whole: &Formula, places: &[Place]) -> Option<Restricted> {
        let mut restricted = Restricted { formula: Formula { steps: Vec::new() }, summaries: Vec::new() };
        let mut moved: Vec<Option<usize>> = Vec::with_capacity(whole.steps.len());
        for (index, step) in whole.steps.iter().enumerate() {
            let is_out = self.direct[index].iter().any(|instance| places[*instance as usize] == Place::Out);
            let inputs = step.inputs.iter().map(|input| moved[*input]);
            let now = match &self.over[index] {
                _ if is_out => None,
                Some(instances) => {
                    let places: Vec<Place> = instances.iter().map(|instance| places[*instance as usize]).collect();
                    restricted.summary(index, step.op, &inputs.collect::<Vec<_>>(), &places)
                }
                None => inputs.collect::<Option<_>>().map(|inputs| restricted.push(step.op, inputs)),
            };
            moved.push(now);
        }
        moved.pop()?.map(|_| restricted)
    }
}

impl Restricted {
    fn push(&mut self, op: Op, inputs: Vec<usize>) -> usize {
        self.formula.steps.push(Step { op, inputs });
        self.formula.steps.len() - 1
    }

    fn apply(&mut self, arithmetic: Arithmetic, step: usize, number: f64) -> usize {
        let number = self.push(Op::Number(number), Vec::new());
        self.push(Op::Arithmetic(arithmetic), vec![step, number])
    }

    fn summary(&mut self, index: usize, op: Op, inputs: &[Option<usize>], places: &[Place]) -> Option<usize> {
        let count = |wanted| places.iter().filter(|place| **place == wanted).count();
        let (drawn, out) = (count(Place::Drawn), count(Place::Out));
        let kept = || (0..places.len()).filter(|member| places[*member] != Place::Out);
        let mut numbers = kept().map(|member| inputs[member]).collect::<Option<Vec<_>>>()?;
        let aggregate = match op {
            Op::Aggregate(Aggregate::Count) => return Some(self.push(Op::Number(places.len() as f64), Vec::new())),
            _ if out == 0 => return Some(self.push(op, inputs.iter().copied().collect::<Option<_>>()?)),
            Op::All | Op::Any if !numbers.is_empty() => return Some(self.push(op, numbers)),
            Op::Aggregate(Aggregate::Quantile(_) | Aggregate::Deviation) => return None,
            Op::Aggregate(aggregate) | Op::Weighted(aggregate) if drawn > 0 => aggregate,
            _ => return None,
        };
        let [one, many] = [1.0, (drawn + out) as f64 / drawn as f64].map(|it| self.push(Op::Number(it), Vec::new()));
        for member in kept() {
            let stands_for = if places[member] == Place::Drawn { many } else { one };
            numbers.push(match inputs.get(places.len() + member) {
                Some(weight) => self.push(Op::Arithmetic(Arithmetic::Multiply), vec![(*weight)?, stands_for]),
                None => stands_for,
            });
        }
        let summary = self.push(Op::Weighted(aggregate), numbers);
        self.summaries.push((index, summary));
        let scaled = self.apply(Arithmetic::Multiply, summary, 1.0);
        Some(self.apply(Arithmetic::Add, scaled, 0.0))
    }

    /// Corrects each summary by what the subset is known to be off by. On the samples that `evaluate` uses, it then
    /// gives the value of the whole suite; on others, that value changed as the subset has changed.
    pub fn calibrated(mut self, whole: &Formula, evaluate: impl Fn(&Formula) -> Vec<f64>) -> Formula {
        let truths = evaluate(whole);
        for (before, now) in self.summaries {
            let (truth, estimate) = (truths[before], evaluate(&self.formula)[now]);
            // A factor follows a change of machine, but is wild where the summary is near zero.
            if (0.5..=2.0).contains(&(truth / estimate)) {
                self.formula.steps[now + 1].op = Op::Number(truth / estimate);
            } else if (truth - estimate).is_finite() {
                self.formula.steps[now + 3].op = Op::Number(truth - estimate);
            }
        }
        self.formula
    }
}
