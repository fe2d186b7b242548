//! Resolves the names in formulas, checks their units and shapes, and spells vectors out into steps on numbers.

mod call;
mod operator;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use super::select::{Selection, select};
use super::steps::{Aggregate, Arithmetic, Formula, Key, Op, Step};
use super::syntax::{self, Expr, Form, Selector, Word};
use super::{Mistake, Unit};
use crate::model::{Definition, Evaluation};

/// For all formulas of an evaluation together, with vectors spelt out.
const MAX_WORK: usize = 5_000_000;
/// Of expressions within expressions, through the values that they name.
const MAX_DEPTH: usize = 150;

/// Which formula a mistake is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Value(usize),
    Claim(usize),
}

/// A number or truth that reports show. A vector is one figure for each instance.
#[derive(Clone, Debug)]
pub struct Figure {
    pub name: String,
    pub unit: Option<Unit>,
    pub formula: Formula,
    pub is_truth: bool,
}

#[derive(Clone, Debug)]
struct Term {
    /// One for a number, else one for each entry of `instances`.
    steps: Vec<usize>,
    instances: Option<Rc<[u32]>>,
    /// `None` for a bare number, which takes the unit of what it is added to or compared with.
    unit: Option<Unit>,
    is_truth: bool,
    /// The instances that went into it because a subject happens to have them, not because the formula chose them.
    covers: Option<Rc<[u32]>>,
}

pub struct Compiler<'a> {
    evaluation: &'a Evaluation,
    steps: Vec<Step>,
    work: usize,
    depth: usize,
    done: BTreeMap<Owner, Term>,
    /// The definitions being compiled, outermost first. After a mistake, the last is the one that has it.
    open: Vec<Owner>,
}

type Checked<T> = Result<T, Mistake>;

/// The first mistake in the values and claims of an evaluation whose cells are sound.
pub fn check_formulas(evaluation: &Evaluation) -> Result<(), (Owner, Mistake)> {
    Compiler::new(evaluation).definitions().map(drop)
}

impl Owner {
    pub fn definition(self, evaluation: &Evaluation) -> &Definition {
        match self {
            Self::Value(index) => &evaluation.values[index],
            Self::Claim(index) => &evaluation.claims[index],
        }
    }
}

impl Term {
    fn number(step: usize, unit: Option<Unit>) -> Self {
        Self { steps: vec![step], instances: None, unit, is_truth: false, covers: None }
    }
}

impl<'a> Compiler<'a> {
    pub fn new(evaluation: &'a Evaluation) -> Self {
        Self { evaluation, steps: Vec::new(), work: 0, depth: 0, done: BTreeMap::new(), open: Vec::new() }
    }

    /// The values, then the claims.
    pub fn definitions(&mut self) -> Result<Vec<Figure>, (Owner, Mistake)> {
        let values = (0..self.evaluation.values.len()).map(Owner::Value);
        let claims = (0..self.evaluation.claims.len()).map(Owner::Claim);
        let mut terms = Vec::new();
        for owner in values.chain(claims) {
            let term = self.define(owner).map_err(|mistake| (self.open.last().copied().unwrap_or(owner), mistake))?;
            terms.push((owner, term));
        }
        let mut figures = Vec::new();
        for (owner, term) in terms {
            let name = &owner.definition(self.evaluation).name;
            figures.extend(self.figures(name, &term).map_err(|mistake| (owner, mistake))?);
        }
        Ok(figures)
    }

    /// A formula that is no part of the evaluation. Its definitions must have been compiled.
    pub fn query(&mut self, text: &str) -> Checked<Figure> {
        let term = self.text(text)?;
        let mut figures = self.figures(text, &term)?;
        figures.pop().filter(|_| figures.is_empty()).ok_or_else(|| {
            Mistake::new(0..text.len(), "this is one number for each instance, where a single number is needed")
                .with_hint("sum it up with `geomean(...)` for ratios or `sum(...)` for totals, or name an instance")
        })
    }

    fn figures(&mut self, name: &str, term: &Term) -> Checked<Vec<Figure>> {
        let mut figures = Vec::new();
        for (place, step) in term.steps.iter().enumerate() {
            let name = match term.instances.as_deref() {
                Some(all @ [_, _, ..]) => format!("{name}({})", self.evaluation.instances[all[place] as usize].name),
                _ => name.into(),
            };
            let formula = Formula::cut_from(&self.steps, *step);
            self.spend(formula.size(), &(0..1))?;
            figures.push(Figure { name, unit: term.unit.clone(), formula, is_truth: term.is_truth });
        }
        Ok(figures)
    }

    fn define(&mut self, owner: Owner) -> Checked<Term> {
        if let Some(term) = self.done.get(&owner) {
            return Ok(term.clone());
        }
        self.open.push(owner);
        let text = &owner.definition(self.evaluation).formula;
        let term = self.text(text)?;
        let wrong = |message, hint| Err(Mistake::new(0..text.len(), message).with_hint(hint));
        match (owner, term.is_truth) {
            (Owner::Value(_), true) => return wrong("a value is a number, not true or false", "move it to [claims]"),
            (Owner::Claim(_), false) => {
                return wrong("a claim is true or false, not a number", "compare it with something, as in `x > 2`");
            }
            _ => {}
        }
        self.open.pop();
        self.done.insert(owner, term.clone());
        Ok(term)
    }

    /// A comparison of vectors holds if it holds on every instance.
    fn text(&mut self, text: &str) -> Checked<Term> {
        let evaluation = self.evaluation;
        // A quantity may be called `count` or `max`; the subject after it tells it from the function.
        let selects = |name: &str, first: &str| {
            evaluation.quantities.iter().any(|quantity| quantity.name == name)
                && (!call::is_function(name) || evaluation.subjects.iter().any(|subject| subject.name == first))
        };
        let term = self.term(&syntax::parse(text, &selects)?)?;
        Ok(if term.is_truth { self.truth(Op::All, term.steps) } else { term })
    }

    fn spend(&mut self, work: usize, span: &Range<usize>) -> Checked<()> {
        self.work += work;
        if self.work > MAX_WORK {
            return Err(Mistake::new(span.clone(), format!("the formulas take more than {MAX_WORK} steps")));
        }
        Ok(())
    }

    fn push(&mut self, op: Op, inputs: Vec<usize>) -> usize {
        self.work += 1 + inputs.len();
        self.steps.push(Step { op, inputs });
        self.steps.len() - 1
    }

    fn number(&mut self, value: f64, unit: Option<&str>) -> Term {
        let unit = unit.map(Unit::parse);
        let value = unit.as_ref().map_or(value, |unit| unit.convert(value));
        Term::number(self.push(Op::Number(value), Vec::new()), unit)
    }

    fn truth(&mut self, op: Op, inputs: Vec<usize>) -> Term {
        Term { is_truth: true, ..Term::number(self.push(op, inputs), None) }
    }

    fn term(&mut self, expr: &Expr) -> Checked<Term> {
        self.spend(1, &expr.span)?;
        if self.depth == MAX_DEPTH {
            return Err(Mistake::new(expr.span.clone(), format!("the values nest more than {MAX_DEPTH} deep"))
                .with_hint("define each value before the ones that use it"));
        }
        self.depth += 1;
        let term = match &expr.form {
            Form::Number(value, unit) => self.literal(*value, unit.as_ref()),
            Form::Name(name) => self.name(name, &expr.span),
            Form::Select(word, selectors) => self.quantity(&word.text, selectors, &expr.span),
            Form::Call(word, arguments) => self.call(word, arguments, &expr.span),
            Form::List(items) => self.list(items, &expr.span),
            Form::Negate(inner) => self.numeric(inner).map(|term| self.scaled(term, -1.0)),
            Form::Not(inner) => self.not(inner),
            Form::Chain(first, rest) => self.chain(first, rest),
        };
        self.depth -= 1;
        term
    }

    fn numeric(&mut self, expr: &Expr) -> Checked<Term> {
        let term = self.term(expr)?;
        operator::expect_truth(&term, false, &expr.span)?;
        Ok(term)
    }

    fn scaled(&mut self, term: Term, factor: f64) -> Term {
        let factor = self.push(Op::Number(factor), Vec::new());
        let multiply = Op::Arithmetic(Arithmetic::Multiply);
        Term { steps: term.steps.iter().map(|step| self.push(multiply, vec![*step, factor])).collect(), ..term }
    }

    fn literal(&mut self, value: f64, unit: Option<&Word>) -> Checked<Term> {
        let Some(word) = unit else { return Ok(self.number(value, None)) };
        let quantities = self.evaluation.quantities.iter().map(|quantity| &quantity.unit);
        let declared = quantities.chain(self.evaluation.constants.iter().map(|constant| &constant.unit));
        let declared: BTreeSet<&str> = declared.flatten().flat_map(|unit| unit.split(['*', '/'])).collect();
        let head = word.text.split('/').next().unwrap_or_default();
        if head == "%" && !declared.contains("%") {
            return Ok(self.number(value / 100.0, None));
        }
        if !Unit::is_convertible(head) && !declared.contains(head) {
            let known = declared.into_iter().chain(["ms", "min", "kB", "MB", "GB", "MiB"]);
            return Err(Mistake::unknown(word.span.clone(), "unit", head, known));
        }
        Ok(self.number(value, Some(&word.text)))
    }

    fn name(&mut self, name: &str, span: &Range<usize>) -> Checked<Term> {
        let Evaluation { values, claims, constants, quantities, instances, .. } = self.evaluation;
        let place = |definitions: &[Definition]| definitions.iter().position(|other| other.name == name);
        let is_quantity = quantities.iter().any(|quantity| quantity.name == name);
        // A definition may take the name of the quantity or value that it is made from.
        let is_own = |owner: &Owner| self.open.last() == Some(owner);
        let value = place(values).map(Owner::Value).filter(|owner| !(is_quantity && is_own(owner)));
        if let Some(owner) = value {
            return self.refer(owner, span);
        }
        if let Some(constant) = constants.iter().find(|constant| constant.name == name) {
            return Ok(self.number(constant.value, constant.unit.as_deref()));
        }
        if is_quantity {
            return self.quantity(name, &[], span);
        }
        if let Some(claim) = place(claims) {
            return self.refer(Owner::Claim(claim), span);
        }
        if instances.iter().any(|instance| instance.placeholder(name).is_some()) {
            return self.instance_key(name, span);
        }
        let known = values.iter().map(|value| &value.name).chain(constants.iter().map(|constant| &constant.name));
        let known = known.chain(quantities.iter().map(|quantity| &quantity.name));
        Err(Mistake::unknown(span.clone(), "value, constant or quantity", name, known.map(String::as_str)))
    }

    fn refer(&mut self, owner: Owner, span: &Range<usize>) -> Checked<Term> {
        if let Some(start) = self.open.iter().position(|open| *open == owner) {
            let cycle = self.open[start..].iter().chain([&owner]);
            let names: Vec<&str> = cycle.map(|owner| owner.definition(self.evaluation).name.as_str()).collect();
            let message = format!("`{}` depends on itself: {}", names[0], names.join(" -> "));
            return Err(Mistake::new(span.clone(), message).with_hint("break the cycle: write one from quantities"));
        }
        self.define(owner)
    }

    /// A key of the instances, such as `scale` or `weight`, as a vector.
    fn instance_key(&mut self, name: &str, span: &Range<usize>) -> Checked<Term> {
        let mut steps = Vec::new();
        for instance in &self.evaluation.instances {
            let number = instance.placeholder(name).and_then(|text| text.parse().ok()).ok_or_else(|| {
                Mistake::new(span.clone(), format!("the instance `{}` has no number for `{name}`", instance.name))
                    .with_hint("give every instance one")
            })?;
            steps.push(self.push(Op::Number(number), Vec::new()));
        }
        Ok(self.over_all_instances(steps, None))
    }

    fn over_all_instances(&self, steps: Vec<usize>, unit: Option<Unit>) -> Term {
        Term { instances: Some((0..steps.len() as u32).collect()), steps, unit, is_truth: false, covers: None }
    }

    fn quantity(&mut self, name: &str, selectors: &[Selector], span: &Range<usize>) -> Checked<Term> {
        let evaluation = self.evaluation;
        self.spend(evaluation.cells.len() / 64, span)?;
        let quantity = evaluation.quantities.iter().position(|quantity| quantity.name == name).unwrap_or_default();
        let unit = evaluation.quantities[quantity].unit.as_deref().map(Unit::parse);
        let mut mean = |cell| self.push(Op::Trials(Key { cell, quantity }, Aggregate::Mean), Vec::new());
        Ok(match select(evaluation, span, selectors)? {
            Selection::One(cell) => Term::number(mean(cell), unit),
            Selection::Many { cells, chosen } => {
                let instances: Rc<[u32]> = cells.keys().copied().collect();
                let covers = (!chosen).then(|| instances.clone());
                let steps = cells.into_values().map(mean).collect();
                Term { steps, instances: Some(instances), unit, is_truth: false, covers }
            }
        })
    }
}
