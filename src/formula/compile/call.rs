//! Functions and lists.

use std::ops::Range;

use super::{Checked, Compiler, Term};
use crate::formula::steps::{Aggregate, Function, Op};
use crate::formula::syntax::{Expr, Form, Word};
use crate::formula::{Mistake, Unit};

const FUNCTIONS: [(&str, Op); 19] = [
    ("mean", Op::Aggregate(Aggregate::Mean)),
    ("geomean", Op::Aggregate(Aggregate::Geomean)),
    ("harmean", Op::Aggregate(Aggregate::Harmean)),
    ("median", Op::Aggregate(Aggregate::Quantile(0.5))),
    ("quantile", Op::Aggregate(Aggregate::Quantile(f64::NAN))),
    ("min", Op::Aggregate(Aggregate::Quantile(0.0))),
    ("max", Op::Aggregate(Aggregate::Quantile(1.0))),
    ("std", Op::Aggregate(Aggregate::Deviation)),
    ("sum", Op::Aggregate(Aggregate::Sum)),
    ("count", Op::Aggregate(Aggregate::Count)),
    ("all", Op::All),
    ("any", Op::Any),
    ("abs", Op::Function(Function::Abs)),
    ("sqrt", Op::Function(Function::Sqrt)),
    ("ln", Op::Function(Function::Ln)),
    ("log", Op::Function(Function::Ln)),
    ("log2", Op::Function(Function::Log2)),
    ("log10", Op::Function(Function::Log10)),
    ("exp", Op::Function(Function::Exp)),
];

pub(super) fn is_function(name: &str) -> bool {
    FUNCTIONS.iter().any(|(own, _)| *own == name)
}

impl Compiler<'_> {
    pub(super) fn call(&mut self, word: &Word, arguments: &[Expr], span: &Range<usize>) -> Checked<Term> {
        let Some((name, op)) = FUNCTIONS.into_iter().find(|(name, _)| *name == word.text) else {
            let quantities = self.evaluation.quantities.iter().map(|quantity| quantity.name.as_str());
            let known = quantities.chain(FUNCTIONS.map(|(name, _)| name));
            return Err(Mistake::unknown(word.span.clone(), "quantity or function", &word.text, known));
        };
        match (op, arguments) {
            (Op::Aggregate(Aggregate::Quantile(share)), _) if share.is_nan() => self.quantile(arguments, span),
            (Op::Aggregate(aggregate), _) => self.aggregate(aggregate, arguments, span),
            (Op::Function(function), [argument]) => self.function(function, argument),
            (Op::All | Op::Any, [argument]) => {
                let term = self.term(argument)?;
                super::operator::expect_truth(&term, true, &argument.span)?;
                Ok(self.truth(op, term.steps))
            }
            _ => Err(Mistake::new(span.clone(), format!("`{name}` takes one argument"))),
        }
    }

    /// One number for each instance, in their order.
    pub(super) fn list(&mut self, items: &[Expr], span: &Range<usize>) -> Checked<Term> {
        let instances = self.evaluation.instances.len();
        if items.len() != instances {
            let message = format!("the list has {} numbers for {instances} instances", items.len());
            return Err(Mistake::new(span.clone(), message).with_hint("give one for each instance, in their order"));
        }
        let terms = items.iter().map(|item| self.numeric(item)).collect::<Checked<_>>()?;
        let pooled = self.pool(terms, span)?;
        Ok(self.over_all_instances(pooled.steps, pooled.unit))
    }

    fn function(&mut self, function: Function, argument: &Expr) -> Checked<Term> {
        let term = self.numeric(argument)?;
        if let Some(unit) = term.unit.as_ref().and_then(Unit::label).filter(|_| function != Function::Abs) {
            return Err(Mistake::new(argument.span.clone(), format!("a plain number is needed here, not `{unit}`"))
                .with_hint("divide by the unit first, as in `ln(time(a) / 1 s)`"));
        }
        let steps = term.steps.iter().map(|step| self.push(Op::Function(function), vec![*step])).collect();
        Ok(Term { steps, ..term })
    }

    fn quantile(&mut self, arguments: &[Expr], span: &Range<usize>) -> Checked<Term> {
        if let [_, share] = arguments {
            let share = self.numeric(share)?;
            if let Some(share) = self.fixed(&share).filter(|share| (0.0..=1.0).contains(share)) {
                return self.aggregate(Aggregate::Quantile(share), &arguments[..1], span);
            }
        }
        Err(Mistake::new(span.clone(), "`quantile` takes a vector and a fixed share from 0 to 1")
            .with_hint("for the 95th percentile, write `quantile(x, 0.95)`"))
    }

    fn aggregate(&mut self, aggregate: Aggregate, arguments: &[Expr], span: &Range<usize>) -> Checked<Term> {
        let is_count = aggregate == Aggregate::Count;
        let mut terms = Vec::new();
        for argument in arguments {
            terms.push(if is_count && arguments.len() == 1 { self.term(argument) } else { self.numeric(argument) }?);
        }
        let takes_weights = !matches!(aggregate, Aggregate::Quantile(_) | Aggregate::Deviation | Aggregate::Count);
        let term = match terms.as_slice() {
            [numbers, weights] if takes_weights && numbers.instances.is_some() && weights.instances.is_some() => {
                return self.weighted(aggregate, [numbers.clone(), weights.clone()], span);
            }
            [term] => term.clone(),
            _ => self.pool(terms, span)?,
        };
        let is_one_cell = term.instances.is_none()
            && matches!(arguments, [Expr { form: Form::Name(_) | Form::Select(..), .. }])
            && aggregate != Aggregate::Sum;
        let step = match self.steps[term.steps[0]].op {
            _ if term.is_truth => self.push(Op::Aggregate(Aggregate::Sum), term.steps),
            Op::Trials(key, Aggregate::Mean) if is_one_cell => self.push(Op::Trials(key, aggregate), Vec::new()),
            _ => self.push(Op::Aggregate(aggregate), term.steps),
        };
        Ok(Term { covers: term.covers, ..Term::number(step, term.unit.filter(|_| !is_count)) })
    }

    fn weighted(&mut self, aggregate: Aggregate, terms: [Term; 2], span: &Range<usize>) -> Checked<Term> {
        let (_, pairs) = self.align(&terms, span)?;
        let inputs = [0, 1].into_iter().flat_map(|side| pairs.iter().map(move |pair| pair[side])).collect();
        let [numbers, weights] = terms;
        let unit = match weights.unit.filter(|_| aggregate == Aggregate::Sum) {
            Some(unit) => Some(numbers.unit.unwrap_or_else(Unit::one).times(&unit, 1)),
            None => numbers.unit,
        };
        Ok(Term { covers: numbers.covers, ..Term::number(self.push(Op::Weighted(aggregate), inputs), unit) })
    }

    /// Several numbers of one unit as the steps of one term.
    fn pool(&mut self, mut terms: Vec<Term>, span: &Range<usize>) -> Checked<Term> {
        if terms.iter().any(|term| term.steps.len() > 1) {
            return Err(Mistake::new(span.clone(), "a vector over instances stands among single numbers")
                .with_hint("give one vector, a vector and its weights, or several numbers"));
        }
        let unit = self.common_unit(&mut terms, span)?;
        let covers = self.common_cover(&terms, span)?;
        Ok(Term { steps: terms.iter().map(|term| term.steps[0]).collect(), covers, ..Term::number(0, unit) })
    }
}
