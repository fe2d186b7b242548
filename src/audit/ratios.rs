//! Finds sums of ratios that have different denominators. An arithmetic or harmonic mean of ratios is one, however
//! it is spelt.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Case, Finding, Rule};
use crate::formula::nature::mentions;
use crate::formula::shown::amount;
use crate::formula::steps::{Aggregate, Arithmetic, Formula, Function, Key, Op, Step};
use crate::model::Evaluation;
use crate::stats;

/// A quantity with such a name is a ratio that somebody else worked out.
const RATIOS: &[&str] = &["speedup", "slowdown", "ratio", "normalized", "normalised", "relative"];
/// A quantity or a key of the instances with such a name holds the result of a baseline, as SPEC's reference times do.
const REFERENCES: &[&str] = &["ref", "reference", "base", "baseline", "orig", "original", "before", "old"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Factor {
    Measured(usize, usize),
    /// Anything that is no product, by a hash of how it is made, so that two spellings of it are one factor.
    Other(u64),
}

/// A step's result as a product of powers, without the constants that scale or shift it.
#[derive(Clone, Default)]
struct Product {
    factors: BTreeMap<Factor, i32>,
    /// The power of each unit, or of each quantity that has none.
    dimension: BTreeMap<String, i32>,
    /// Where it is a sum of ratios: the step of each, by its denominator.
    ratios: BTreeMap<Vec<Factor>, usize>,
}

impl Product {
    fn is_constant(&self) -> bool {
        self.factors.is_empty()
    }

    fn part(&self, sign: i32) -> Vec<Factor> {
        self.factors.iter().filter(|(_, power)| power.signum() == sign).map(|(factor, _)| *factor).collect()
    }

    fn times(&self, other: &Self, power: i32) -> Self {
        fn add<K: Ord + Clone>(one: &BTreeMap<K, i32>, other: &BTreeMap<K, i32>, times: i32) -> BTreeMap<K, i32> {
            let mut sum = one.clone();
            other
                .iter()
                .for_each(|(key, power)| *sum.entry(key.clone()).or_default() += times * power.clamp(&-99, &99));
            sum.retain(|_, power| *power != 0);
            sum
        }
        match (self.is_constant(), other.is_constant()) {
            (_, true) => self.clone(),
            (true, _) if power == 1 => other.clone(),
            _ => Self {
                factors: add(&self.factors, &other.factors, power),
                dimension: add(&self.dimension, &other.dimension, power),
                ratios: BTreeMap::new(),
            },
        }
    }

    /// The ratios that it adds to a sum.
    fn terms(&self, step: usize) -> BTreeMap<Vec<Factor>, usize> {
        let is_ratio = self.ratios.is_empty() && self.dimension.is_empty() && !self.part(-1).is_empty();
        if is_ratio { [(self.part(-1), step)].into() } else { self.ratios.clone() }
    }
}

fn other(made_of: impl Hash) -> Factor {
    let mut hasher = DefaultHasher::new();
    made_of.hash(&mut hasher);
    Factor::Other(hasher.finish())
}

fn measured(case: &Case, key: Key) -> Product {
    let (factor, name) = (Factor::Measured(key.cell, key.quantity), &case.evaluation.quantities[key.quantity].name);
    match case.table().natures[key.quantity].label().filter(|unit| unit != "x") {
        None if mentions(name, RATIOS) => {
            Product { factors: [(factor, 1), (other(factor), -1)].into(), ..Product::default() }
        }
        unit => Product {
            factors: [(factor, 1)].into(),
            dimension: [(unit.unwrap_or_else(|| name.clone()), 1)].into(),
            ratios: BTreeMap::new(),
        },
    }
}

/// The bits of the baselines' results that the formulas take from the instances.
fn references(evaluation: &Evaluation) -> BTreeSet<u64> {
    let formulas = evaluation.values.iter().chain(&evaluation.claims);
    let words: BTreeSet<&str> =
        formulas.flat_map(|it| it.formula.split(|letter: char| !letter.is_alphanumeric() && letter != '_')).collect();
    let keys = evaluation.instances.iter().flat_map(|instance| &instance.placeholders);
    let used = keys.filter(|(key, _)| words.contains(key.as_str()) && mentions(key, REFERENCES));
    used.filter_map(|(_, number)| number.parse().ok().map(f64::to_bits)).collect()
}

/// What `op` makes of `parts`, each with its step.
fn combined(op: Op, mut parts: Vec<(Product, usize)>) -> Product {
    use Aggregate::{Geomean, Mean, Sum};
    parts.retain(|(part, _)| !part.is_constant());
    let Some((first, _)) = parts.first() else { return Product::default() };
    let of_all = |sign| parts.iter().map(|(part, _)| part.part(sign)).collect::<BTreeSet<_>>();
    let is_sum = matches!(op, Op::Arithmetic(Arithmetic::Add) | Op::Aggregate(Mean | Sum) | Op::Weighted(Mean | Sum));
    let is_linear = is_sum || matches!(op, Op::Arithmetic(Arithmetic::Subtract) | Op::Function(Function::Abs));
    let is_geometric = matches!(op, Op::Aggregate(Geomean) | Op::Weighted(Geomean));
    if is_linear && parts.len() == 1 {
        return first.clone();
    }
    let mut product = Product { dimension: first.dimension.clone(), ..Product::default() };
    let (above, below) = (of_all(1), of_all(-1));
    if (is_geometric || is_linear && below.len() == 1) && !first.part(-1).is_empty() {
        // It is a ratio still: over the one denominator, or over the geometric mean of them all.
        product.factors.insert(other(&above), 1);
        product.factors.extend(
            if is_geometric { vec![other(&below)] } else { first.part(-1) }.into_iter().zip([-1].into_iter().cycle()),
        );
    } else {
        product.factors.insert(other((format!("{op:?}"), above, below)), 1);
    }
    if is_sum {
        product.ratios = parts.iter().flat_map(|(part, step)| part.terms(*step)).collect();
    }
    if product.ratios.len() < 2 {
        product.ratios.clear();
    }
    product
}

/// It adds up the inverses, each times its weight. Over one denominator, it is a harmonic mean of plain numbers.
fn harmonic(step: &Step, products: &[Product]) -> Product {
    let count = if matches!(step.op, Op::Weighted(_)) { step.inputs.len() / 2 } else { step.inputs.len() };
    let (numbers, weights) = step.inputs.split_at(count);
    let whole = combined(step.op, numbers.iter().map(|number| (products[*number].clone(), *number)).collect());
    if numbers.iter().all(|number| products[*number].part(-1) == products[numbers[0]].part(-1)) {
        return whole;
    }
    let inverses = numbers.iter().enumerate().map(|(place, number)| {
        let weight = weights.get(place).map(|weight| products[*weight].clone()).unwrap_or_default();
        (weight.times(&products[*number], -1), *number)
    });
    Product { ratios: combined(Op::Aggregate(Aggregate::Sum), inverses.collect()).ratios, ..whole }
}

/// The steps of `a` and `b`, if this one is `ln(a) - ln(b)`.
fn logarithms_apart(formula: &Formula, step: usize) -> Option<[usize; 2]> {
    let inputs = |step: usize, op| Some(&formula.steps[step]).filter(|it| it.op == op).map(|it| &it.inputs);
    let sides = inputs(step, Op::Arithmetic(Arithmetic::Subtract))?;
    let argument = |side: usize| Some(inputs(sides[side], Op::Function(Function::Ln))?[0]);
    Some([argument(0)?, argument(1)?])
}

/// The steps of the ratios in each sum of them. A sum that is part of a longer one is left out.
fn sums_of_ratios(case: &Case, formula: &Formula, references: &BTreeSet<u64>) -> Vec<Vec<usize>> {
    let is_reference = |key: &Key| mentions(&case.evaluation.quantities[key.quantity].name, REFERENCES);
    // A baseline's result is of the same kind as what it is set against, though nobody gave it that unit.
    let dimension =
        formula.keys().min_by_key(is_reference).map(|key| measured(case, key).dimension).unwrap_or_default();
    let constants = formula.evaluate(|_, _| f64::NAN);
    let mut products: Vec<Product> = Vec::with_capacity(formula.steps.len());
    let mut sums: Vec<BTreeSet<usize>> = Vec::new();
    for step in &formula.steps {
        let input = |place: usize| &products[step.inputs[place]];
        let product = match step.op {
            Op::Trials(key, _) if is_reference(&key) && case.table().natures[key.quantity].unit.is_none() => {
                Product { dimension: dimension.clone(), ..measured(case, key) }
            }
            Op::Trials(key, _) => measured(case, key),
            Op::Number(number) if references.contains(&number.to_bits()) => Product {
                factors: [(other(number.to_bits()), 1)].into(),
                dimension: dimension.clone(),
                ..Product::default()
            },
            Op::Arithmetic(Arithmetic::Multiply) => input(0).times(input(1), 1),
            Op::Arithmetic(Arithmetic::Divide) => input(0).times(input(1), -1),
            Op::Arithmetic(Arithmetic::Power) if constants[step.inputs[1]].abs() == 1.0 => {
                Product::default().times(input(0), constants[step.inputs[1]] as i32)
            }
            Op::Function(Function::Exp) => match logarithms_apart(formula, step.inputs[0]) {
                Some([top, bottom]) => products[top].times(&products[bottom], -1),
                None => combined(step.op, vec![(input(0).clone(), step.inputs[0])]),
            },
            Op::Aggregate(Aggregate::Harmean) | Op::Weighted(Aggregate::Harmean) => harmonic(step, &products),
            Op::Weighted(_) => {
                let half = step.inputs.len() / 2;
                let weighed = |place| (input(place).times(input(half + place), 1), step.inputs[place]);
                combined(step.op, (0..half).map(weighed).collect())
            }
            op => combined(op, step.inputs.iter().map(|input| (products[*input].clone(), *input)).collect()),
        };
        if !product.ratios.is_empty() {
            let terms = BTreeSet::from_iter(product.ratios.values().copied());
            sums.retain(|shorter| !shorter.is_subset(&terms));
            sums.push(terms);
        }
        // Only an addition lengthens a sum. Any other step that took it along would copy it for each instance.
        let ratios = if product.ratios.len() > 1000 { BTreeMap::new() } else { product.ratios };
        products.push(Product { ratios, ..product });
    }
    sums.into_iter().map(Vec::from_iter).collect()
}

pub fn means_of_ratios(case: &Case) -> Vec<Finding> {
    // A claim holds the steps of the values that it names.
    let mut found: Vec<(Vec<BTreeSet<Key>>, Vec<&str>)> = Vec::new();
    let references = references(case.evaluation);
    for figure in case.study.figures() {
        for terms in sums_of_ratios(case, &figure.formula, &references) {
            let keys = |term: &usize| Formula::cut_from(&figure.formula.steps, *term).keys().collect();
            let terms: Vec<BTreeSet<Key>> = terms.iter().map(keys).collect();
            match found.iter_mut().find(|(known, _)| *known == terms) {
                Some((_, names)) => names.push(&figure.name),
                None => found.push((terms, vec![&figure.name])),
            }
        }
    }
    found.into_iter().filter_map(|(terms, names)| finding(case, &terms, names)).collect()
}

fn finding(case: &Case, terms: &[BTreeSet<Key>], mut names: Vec<&str>) -> Option<Finding> {
    names.dedup();
    let mut definitions = case.evaluation.values.iter().chain(&case.evaluation.claims);
    let formula = definitions.find(|it| it.name == names[0]).map(|it| format!(" ({})", it.formula)).unwrap_or_default();
    let kind = if formula.contains("harmean") {
        "a harmonic mean, and so an arithmetic mean of the inverses,"
    } else {
        "an arithmetic mean"
    };
    let fault = format!("`{}`{formula} is built on {kind} of {} ratios", names[0], terms.len());
    let names = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let Some(both) = BothWays::of(case, terms) else {
        return Rule::MeanOfRatios.finding(vec![fault], format!("{names} would change with the choice of baseline"));
    };
    let BothWays { sides: [one, other], means, geomean, totals } = both;
    let [there, back, geometric, totals] = [means[0], means[1], geomean, totals].map(|ratio| amount(ratio, None));
    let (verdict, effect) = match means.iter().all(|mean| *mean > 1.0 + 1e-9) {
        true => {
            ("the winner flips with the baseline", format!("by this mean each of {one} and {other} beats the other"))
        }
        false => {
            let excess = means[0] / geomean - 1.0;
            let effect =
                format!("the arithmetic mean puts {one} over {other} {:.1}% above the geometric mean", 100.0 * excess);
            ("the winner is the same with either baseline, but the margin is not", effect)
        }
    };
    let evidence = vec![
        format!("the arithmetic mean of {one} over {other} is {there}, and that of {other} over {one} is {back}"),
        format!("the geometric mean of {one} over {other} is {geometric}, and the ratio of their sums is {totals}"),
    ];
    let finding = Rule::MeanOfRatios.finding(evidence, format!("{effect}; this bears on {names}"))?;
    Some(Finding { detail: format!("{fault}; {verdict}"), ..finding })
}

/// The ratios of two sides, with each in turn as the baseline.
struct BothWays {
    sides: [String; 2],
    /// Of the first over the second, and the reverse.
    means: [f64; 2],
    geomean: f64,
    totals: f64,
}

impl BothWays {
    /// `None` unless each ratio is made of two positive measurements.
    fn of(case: &Case, terms: &[BTreeSet<Key>]) -> Option<Self> {
        let pair = |keys: &BTreeSet<Key>| <[Key; 2]>::try_from(Vec::from_iter(keys.iter().copied())).ok();
        let mut pairs = terms.iter().map(pair).collect::<Option<Vec<_>>>()?;
        pairs.iter_mut().for_each(|pair| pair.sort_by_key(|key| (case.subject_of(*key), key.quantity, key.cell)));
        let mean = |key: Key| Some(stats::mean(&case.table().column(key).values)).filter(|mean| *mean > 0.0);
        let numbers =
            pairs.iter().map(|[one, other]| Some([mean(*one)?, mean(*other)?])).collect::<Option<Vec<_>>>()?;
        let over = |top: usize, how: Aggregate| {
            how.apply(&mut numbers.iter().map(|pair| pair[top] / pair[1 - top]).collect::<Vec<_>>())
        };
        let total = |side: usize| numbers.iter().map(|pair| pair[side]).sum::<f64>();
        Some(Self {
            sides: pairs[0].map(|key| case.table().name_over_instances(key)),
            means: [0, 1].map(|top| over(top, Aggregate::Mean)),
            geomean: over(0, Aggregate::Geomean),
            totals: total(0) / total(1),
        })
    }
}
