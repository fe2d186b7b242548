//! Operators: they need like units, and like sets of instances.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use super::{Checked, Compiler, Term};
use crate::formula::steps::{Arithmetic, Formula, Op};
use crate::formula::syntax::Expr;
use crate::formula::{Mistake, Unit};

/// The instances of a result, if it is a vector, and a step of each side for each of its numbers.
type Aligned = (Option<Rc<[u32]>>, Vec<[usize; 2]>);

pub(super) fn expect_truth(term: &Term, wanted: bool, span: &Range<usize>) -> Checked<()> {
    let (message, hint) = match (term.is_truth, wanted) {
        (true, false) => ("this is true or false, where a number is needed", "join comparisons with `and` or `or`"),
        (false, true) => ("this is a number, where true or false is needed", "compare it, as in `x > 2`"),
        _ => return Ok(()),
    };
    Err(Mistake::new(span.clone(), message).with_hint(hint))
}

impl Compiler<'_> {
    pub(super) fn not(&mut self, inner: &Expr) -> Checked<Term> {
        let term = self.term(inner)?;
        expect_truth(&term, true, &inner.span)?;
        Ok(Term { steps: term.steps.iter().map(|step| self.push(Op::Not, vec![*step])).collect(), ..term })
    }

    pub(super) fn chain(&mut self, first: &Expr, rest: &[(Op, Expr)]) -> Checked<Term> {
        let mut left = self.term(first)?;
        let mut span = first.span.clone();
        for (op, expr) in rest {
            let right = self.term(expr)?;
            let is_logic = matches!(op, Op::All | Op::Any);
            expect_truth(&left, is_logic, &span)?;
            expect_truth(&right, is_logic, &expr.span)?;
            span.end = expr.span.end;
            left = self.binary(*op, left, right, &span)?;
        }
        Ok(left)
    }

    fn binary(&mut self, op: Op, left: Term, right: Term, span: &Range<usize>) -> Checked<Term> {
        let mut terms = [left, right];
        let product = |[left, right]: &[Term; 2], power| match &right.unit {
            Some(unit) => Some(left.unit.clone().unwrap_or_else(Unit::one).times(unit, power)),
            None => left.unit.clone(),
        };
        let unit = match op {
            Op::Arithmetic(Arithmetic::Multiply) => product(&terms, 1),
            Op::Arithmetic(Arithmetic::Divide) => product(&terms, -1),
            Op::Arithmetic(Arithmetic::Power) => self.power_unit(&terms, span)?,
            _ => self.common_unit(&mut terms, span)?,
        };
        let is_truth = !matches!(op, Op::Arithmetic(_));
        let covers = if matches!(op, Op::All | Op::Any) { None } else { self.common_cover(&terms, span)? };
        let (instances, pairs) = self.align(&terms, span)?;
        let steps = pairs.into_iter().map(|[left, right]| {
            let mut inputs = vec![left, right];
            if matches!(op, Op::Compare(_)) {
                inputs.insert(0, self.push(Op::Arithmetic(Arithmetic::Subtract), vec![left, right]));
            }
            self.push(op, inputs)
        });
        Ok(Term { steps: steps.collect(), instances, unit: unit.filter(|_| !is_truth), is_truth, covers })
    }

    /// The number that a term always is, if it uses no measurement.
    pub(super) fn fixed(&mut self, term: &Term) -> Option<f64> {
        let formula = Formula::cut_from(&self.steps, term.steps[0]);
        self.work += formula.size();
        formula.evaluate(|_, _| f64::NAN).pop().filter(|number| term.instances.is_none() && !number.is_nan())
    }

    fn power_unit(&mut self, [base, exponent]: &[Term; 2], span: &Range<usize>) -> Checked<Option<Unit>> {
        let dimensioned = |term: &Term| term.unit.clone().filter(|unit| !unit.is_plain());
        let whole = self.fixed(exponent).filter(|power| power.fract() == 0.0 && power.abs() <= 16.0);
        match (dimensioned(base), dimensioned(exponent), whole) {
            (None, None, _) => Ok(base.unit.clone()),
            (Some(unit), None, Some(power)) => Ok(Some(Unit::one().times(&unit, power as i32))),
            _ => Err(Mistake::new(span.clone(), "an exponent has no unit, and is whole where the base has one")
                .with_hint("divide by the unit first, as in `(time(a) / 1 s) ^ 0.5`")),
        }
    }

    /// The unit that all terms share. Bare numbers are read in the unit that the others were declared in.
    pub(super) fn common_unit(&mut self, terms: &mut [Term], span: &Range<usize>) -> Checked<Option<Unit>> {
        let mut units = terms.iter().filter_map(|term| term.unit.as_ref());
        let Some(mut common) = units.next().cloned() else { return Ok(None) };
        for unit in units {
            if !unit.is_like(&common) {
                let name = |unit: &Unit| unit.label().map_or("a plain number".into(), |label| format!("`{label}`"));
                let message = format!("the units differ: {} and {}", name(&common), name(unit));
                return Err(Mistake::new(span.clone(), message)
                    .with_hint("only like units add up or compare; convert one with a constant that has a unit"));
            }
            if unit.scale != common.scale {
                common.scale = f64::NAN;
            }
        }
        for term in terms.iter_mut().filter(|term| term.unit.is_none() && common.scale != 1.0) {
            if common.scale.is_nan() && self.fixed(term) != Some(0.0) {
                return Err(Mistake::new(span.clone(), "the unit of the bare number is unclear")
                    .with_hint("write it with its unit, as in `200 ms`"));
            }
            *term = self.scaled(term.clone(), if common.scale.is_nan() { 1.0 } else { common.scale });
        }
        Ok(Some(common))
    }

    /// Refuses to set a summary over some instances against one over partly the same ones. Sets with nothing in
    /// common, such as two suites, cannot be mistaken for each other.
    pub(super) fn common_cover(&self, terms: &[Term], span: &Range<usize>) -> Checked<Option<Rc<[u32]>>> {
        let mut covers = terms.iter().filter_map(|term| term.covers.as_ref());
        let Some(first) = covers.next() else { return Ok(None) };
        match covers.find(|other| *other != first && other.iter().any(|one| first.binary_search(one).is_ok())) {
            Some(other) => Err(self.unlike_sets(first, other, span)),
            None => Ok(Some(first.clone())),
        }
    }

    /// The steps of two terms side by side. A number goes with every instance, and so does a vector over all
    /// instances that comes from no subject, such as the weights.
    pub(super) fn align(&self, terms: &[Term; 2], span: &Range<usize>) -> Checked<Aligned> {
        let [left, right] = terms;
        let is_table = |term: &Term| {
            term.steps.len() == self.evaluation.instances.len()
                && term.steps.iter().all(|step| matches!(self.steps[*step].op, Op::Number(_)))
        };
        let instances = match (&left.instances, &right.instances) {
            (None, None) => return Ok((None, vec![[left.steps[0], right.steps[0]]])),
            (Some(set), None) | (None, Some(set)) => set,
            (Some(one), Some(other)) if one == other || is_table(right) => one,
            (Some(_), Some(other)) if is_table(left) => other,
            (Some(one), Some(other)) => return Err(self.unlike_sets(one, other, span)),
        };
        let step = |term: &Term, instance: &u32| {
            term.steps[term.instances.as_ref().map_or(0, |own| own.partition_point(|other| other < instance))]
        };
        Ok((Some(instances.clone()), instances.iter().map(|one| [step(left, one), step(right, one)]).collect()))
    }

    fn unlike_sets(&self, one: &[u32], other: &[u32], span: &Range<usize>) -> Mistake {
        let [one, other] = [one, other].map(|set| BTreeSet::from_iter(set.iter().copied()));
        let name = |instance: &u32| format!("`{}`", self.evaluation.instances[*instance as usize].name);
        let unshared: Vec<String> = one.symmetric_difference(&other).take(8).map(name).collect();
        let message = format!("the two sides cover different instances: only one has {}", unshared.join(", "));
        Mistake::new(span.clone(), message).with_hint("choose the same ones on both sides, as in `time(a, [x, y])`")
    }
}
