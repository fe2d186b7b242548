//! A formula once its names are resolved: a list of steps on plain numbers, each using earlier ones.

use std::collections::BTreeSet;

use crate::stats;

/// One quantity in one cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub cell: usize,
    pub quantity: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Number(f64),
    /// An aggregate over the trials of a cell.
    Trials(Key, Aggregate),
    Arithmetic(Arithmetic),
    Function(Function),
    Aggregate(Aggregate),
    /// The inputs are the numbers, then as many weights.
    Weighted(Aggregate),
    /// The inputs are the left side minus the right, the left and the right. Truth is 1 and falsehood 0.
    Compare(Relation),
    All,
    Any,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Abs,
    Sqrt,
    Ln,
    Log2,
    Log10,
    Exp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aggregate {
    Mean,
    Geomean,
    Harmean,
    /// From 0, the least, to 1, the greatest; linear between neighbours.
    Quantile(f64),
    Deviation,
    Sum,
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Below,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Above,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub op: Op,
    pub inputs: Vec<usize>,
}

/// Its result is that of the last step.
#[derive(Clone, Debug)]
pub struct Formula {
    pub steps: Vec<Step>,
}

impl Formula {
    pub fn mean_of(key: Key) -> Self {
        Self { steps: vec![Step { op: Op::Trials(key, Aggregate::Mean), inputs: Vec::new() }] }
    }

    /// The step `root` and those that it needs.
    pub fn cut_from(steps: &[Step], root: usize) -> Self {
        let mut needed = BTreeSet::from([root]);
        let mut open = vec![root];
        while let Some(step) = open.pop() {
            open.extend(steps[step].inputs.iter().filter(|input| needed.insert(**input)));
        }
        let needed: Vec<usize> = needed.into_iter().collect();
        let place = |input: &usize| needed.partition_point(|step| step < input);
        let copy = |step: &usize| Step { op: steps[*step].op, inputs: steps[*step].inputs.iter().map(place).collect() };
        Self { steps: needed.iter().map(copy).collect() }
    }

    pub fn size(&self) -> usize {
        self.steps.iter().map(|step| 1 + step.inputs.len()).sum()
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.steps.iter().filter_map(|step| if let Op::Trials(key, _) = step.op { Some(key) } else { None })
    }

    /// The result of every step. What is undefined, such as a division by zero, is NaN, and so is all that uses it.
    pub fn evaluate(&self, mut trials: impl FnMut(Key, Aggregate) -> f64) -> Vec<f64> {
        let mut results: Vec<f64> = Vec::with_capacity(self.steps.len());
        let mut inputs = Vec::new();
        for step in &self.steps {
            inputs.clear();
            inputs.extend(step.inputs.iter().map(|input| results[*input]));
            let result = match step.op {
                _ if inputs.iter().any(|input| input.is_nan()) => f64::NAN,
                Op::Number(number) => number,
                Op::Trials(key, aggregate) => trials(key, aggregate),
                Op::Arithmetic(arithmetic) => arithmetic.apply(inputs[0], inputs[1]),
                Op::Function(function) => function.apply(inputs[0]),
                Op::Aggregate(aggregate) => aggregate.apply(&mut inputs),
                Op::Weighted(aggregate) => {
                    let (numbers, weights) = inputs.split_at(inputs.len() / 2);
                    aggregate.weighted(numbers.iter().copied().zip(weights.iter().copied()))
                }
                Op::Compare(relation) => f64::from(relation.holds(inputs[1], inputs[2])),
                Op::All => f64::from(inputs.iter().all(|truth| *truth == 1.0)),
                Op::Any => f64::from(inputs.contains(&1.0)),
                Op::Not => 1.0 - inputs[0],
            };
            results.push(if result.is_finite() { result } else { f64::NAN });
        }
        results
    }
}

impl Arithmetic {
    fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Power => left.powf(right),
        }
    }
}

impl Function {
    fn apply(self, input: f64) -> f64 {
        match self {
            Self::Abs => input.abs(),
            Self::Sqrt => input.sqrt(),
            Self::Ln => input.ln(),
            Self::Log2 => input.log2(),
            Self::Log10 => input.log10(),
            Self::Exp => input.exp(),
        }
    }
}

impl Aggregate {
    /// NaN for no numbers. It may reorder them.
    pub fn apply(self, numbers: &mut [f64]) -> f64 {
        match self {
            _ if numbers.is_empty() => f64::NAN,
            Self::Mean => stats::mean(numbers),
            Self::Geomean | Self::Harmean => self.weighted(numbers.iter().map(|number| (*number, 1.0))),
            Self::Deviation => stats::deviation(numbers),
            Self::Sum => numbers.iter().sum(),
            Self::Count => numbers.len() as f64,
            Self::Quantile(share) => {
                numbers.sort_by(f64::total_cmp);
                let place = share * (numbers.len() - 1) as f64;
                let (low, high) = (numbers[place.floor() as usize], numbers[place.ceil() as usize]);
                low + (high - low) * place.fract()
            }
        }
    }

    fn weighted(self, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
        let (mut sum, mut total) = (0.0, 0.0);
        for (number, weight) in pairs {
            sum += match self {
                _ if weight < 0.0 => f64::NAN,
                Self::Geomean | Self::Harmean if number <= 0.0 => f64::NAN,
                Self::Geomean => weight * number.ln(),
                Self::Harmean => weight / number,
                _ => weight * number,
            };
            total += weight;
        }
        match self {
            Self::Geomean => (sum / total).exp(),
            Self::Harmean => total / sum,
            Self::Sum => sum,
            _ => sum / total,
        }
    }
}

impl Relation {
    /// The last bits of a sum or quotient do not decide an order: `1 - 0.9 >= 0.1` holds.
    pub fn holds(self, left: f64, right: f64) -> bool {
        let tied = (left - right).abs() <= 8.0 * f64::EPSILON * left.abs().max(right.abs());
        match self {
            Self::Below => left < right && !tied,
            Self::AtMost => left < right || tied,
            Self::Equal => stats::agree(right, left, None),
            Self::Unequal => !stats::agree(right, left, None),
            Self::AtLeast => left > right || tied,
            Self::Above => left > right && !tied,
        }
    }
}
