//! An exit status, a stream or a file, as the search sees it: equal results fall into one class.

use super::{Drawn, Explorer, slot};
use crate::judge::outputs::{Judgement, Side};
use crate::model::{Evaluation, Outcome, Verdict};
use crate::search::{Age, Seen, Set, Stopped};
use crate::session::Trial;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Output {
    pub cell: u32,
    /// As the judge names it.
    pub name: String,
}

pub struct OutputWatch<'b, 'a> {
    pub explorer: &'b mut Explorer<'a>,
    output: Output,
    /// Whether the last digits of a number count. They do unless they vary between runs.
    is_strict: bool,
    /// Some of its fields vary by chance, so only the steady ones tell two results apart.
    has_chance: bool,
    /// A world for each class. Numbers are those that stand where the first two classes begin to differ.
    classes: Vec<Set>,
    drawn: Drawn,
}

impl Output {
    pub fn label(&self, evaluation: &Evaluation) -> String {
        match evaluation.is_matrix() {
            true => evaluation.outcome_name(&self.name, &evaluation.cells[self.cell as usize]),
            false => self.name.clone(),
        }
    }
}

/// Whether it differs at all, be it within tolerance.
pub fn differs(outcome: &Outcome) -> bool {
    outcome.verdict >= Verdict::Inconclusive || outcome.is_within_tolerance
}

impl<'b, 'a> OutputWatch<'b, 'a> {
    /// `None` if chance hides whatever these worlds differ in.
    pub fn new(explorer: &'b mut Explorer<'a>, output: &Output, worlds: &[Set]) -> Result<Option<Self>, Stopped> {
        explorer.is_timing = false;
        let mut watch = Self {
            explorer,
            output: output.clone(),
            is_strict: true,
            has_chance: false,
            classes: Vec::new(),
            drawn: Drawn::new(),
        };
        for world in worlds {
            let again = watch.explorer.kept(world, output.cell, 1)?;
            let judgement = watch.explorer.judge_trial(&again, world, output.cell)?;
            match watch.difference(&judgement) {
                Some(outcome) if outcome.is_within_tolerance => watch.is_strict = false,
                Some(outcome) if outcome.is_by_chance && worlds.len() == 2 => watch.has_chance = true,
                Some(_) => return Ok(None),
                None => {}
            }
        }
        for world in worlds {
            watch.see(world, Age::Any)?;
        }
        Ok((!watch.has_chance || watch.classes.len() > 1).then_some(watch))
    }

    pub fn see(&mut self, world: &Set, age: Age) -> Result<Option<Seen>, Stopped> {
        let cell = self.output.cell;
        let trial = self.explorer.draw(world, slot(cell, 0), age, &mut self.drawn)?;
        if self.explorer.has_crashed(&trial, slot(cell, 0))? {
            return Ok(None);
        }
        let class = match self.class_of(&trial)? {
            Some(class) => class,
            None if self.explorer.has_complained(&trial, cell)? => return Ok(None),
            None => {
                self.classes.push(world.clone());
                self.classes.len() - 1
            }
        };
        Ok(Some(Seen { class, number: self.number(class)? }))
    }

    /// Whether a recording has the result of this world.
    pub fn is_like(&mut self, recorded: Side, world: &Set) -> Result<bool, Stopped> {
        let judgement = self.explorer.judge(recorded, world, self.output.cell)?;
        Ok(self.difference(&judgement).is_none())
    }

    /// How the result changes from one world to another.
    pub fn change(&mut self, from: &Set, to: &Set) -> Result<Option<Outcome>, Stopped> {
        let trial = self.explorer.kept(from, self.output.cell, 0)?;
        let judgement = self.explorer.judge_trial(&trial, to, self.output.cell)?;
        Ok(self.difference(&judgement).cloned())
    }

    fn class_of(&mut self, trial: &Trial) -> Result<Option<usize>, Stopped> {
        for (class, world) in self.classes.iter().enumerate() {
            let judgement = self.explorer.judge_trial(trial, world, self.output.cell)?;
            if self.difference(&judgement).is_none() {
                return Ok(Some(class));
            }
        }
        Ok(None)
    }

    fn number(&mut self, class: usize) -> Result<Option<f64>, Stopped> {
        let [first, second, ..] = &self.classes.clone()[..] else { return Ok(None) };
        let field = |outcome: Option<Outcome>| {
            let change = outcome?.first_change?;
            Some((change.numbers?, change.place))
        };
        let Some(((_, origin), place)) = field(self.change(second, first)?) else { return Ok(None) };
        if class == 0 {
            return Ok(Some(origin));
        }
        let own = field(self.change(&self.classes[class].clone(), first)?);
        Ok(own.filter(|((_, from), at)| *from == origin && *at == place).map(|((number, _), _)| number))
    }

    fn difference<'j>(&self, judgement: &'j Judgement) -> Option<&'j Outcome> {
        // A file whose name holds a date or a process id has another name in every run.
        let shape = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "");
        let named = judgement.outcomes.iter().find(|outcome| outcome.name == self.output.name);
        let outcome =
            named.or_else(|| judgement.outcomes.iter().find(|it| shape(&it.name) == shape(&self.output.name)));
        let outcome = outcome.filter(|outcome| !self.has_chance || outcome.verdict == Verdict::Diverged);
        outcome.filter(|outcome| differs(outcome) && (self.is_strict || !outcome.is_within_tolerance))
    }
}
