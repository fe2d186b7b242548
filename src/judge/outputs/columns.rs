//! Tells steady fields, measurements and chance apart, by how each behaves when the run is repeated and slowed.
//!
//! A column is the same field in all lines that have the same words. Its rows are one kind of thing, so what some of
//! them show holds for the others. Only a row that never moves is steady, whatever its neighbours do.

use std::collections::{HashMap, HashSet, VecDeque};

use super::behaviour::{Amounts, Behaviour, MOST_SLOWED_RUNS};
use super::findings::{Change, Findings, Form, Leniency};
use crate::model::Reading;

/// Slowed ones, for a lone number without a label.
const RUNS_AGAINST_LUCK: usize = 3;
const MAX_COLUMNS: usize = 65_536;
/// A longer column is judged as a whole, so that its rows do not use up the error rate.
const MAX_ROWS: usize = 16;
/// How many earlier measurements a number may have been computed from, and how many rows are tested for that.
const OPERANDS: usize = 48;
const ROWS_TESTED: u64 = 4;
/// After this many fields that differ for no known reason, the rest of an output cannot make it agree.
const ENOUGH_DIFFERENCES: u64 = 50_000;
/// An output with this many columns of measurements is a benchmark's report.
const REPORT: usize = 8;

/// What a field's text and label suggest. That never decides against what running has shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Looks {
    Stamp(Form),
    /// A duration or a rate.
    Timing,
    Memory,
    /// Such as an accuracy or a loss.
    Result,
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Number,
    Words,
    /// How many lines of one shape there are.
    Count,
    /// The order of the lines.
    Order,
}

/// A place at which the runs do not all agree.
pub struct Field {
    pub column: u64,
    /// What it shares with the other fields of its line, and of all lines like that.
    pub line: u64,
    /// Tells it from the other rows of its column.
    pub row: u64,
    pub part: Part,
    pub looks: Looks,
    pub behaviour: Behaviour,
    /// From the recording.
    pub differs: bool,
    pub amounts: Option<Amounts>,
}

#[derive(Clone)]
struct Column {
    order: usize,
    line: u64,
    part: Part,
    looks: Looks,
    /// The first difference in a row that stays as it is in every replay.
    steady: Option<Change>,
    /// The first in any other row.
    change: Option<Change>,
    /// The first between two replays.
    variation: Option<Change>,
    differing: u64,
    untested: u64,
    unsteady: u64,
    moved: u64,
    /// The rows that may have fallen, and those that may have risen.
    may_move: [u64; 2],
    likely_moved: u64,
    computed: u64,
    /// The widest that a row varies, as a logarithm.
    spread: f64,
    rows: Vec<Reading>,
    /// How many rows have a positive amount on both sides, and the sums of their logarithms.
    logarithms: (f64, [f64; 2]),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Steady,
    Measurement,
    /// The runs so far cannot tell, so its looks or a likely move stand in.
    Guessed,
    Chance,
    /// It varies, and is not a result.
    Bookkeeping,
}

#[derive(Clone, Default)]
pub struct Columns {
    all: HashMap<u64, Column>,
    /// The latest measurements.
    operands: VecDeque<Amounts>,
    /// The numbers of the current line that vary and have not moved, by column.
    unexplained: Vec<(u64, Amounts)>,
    differences: u64,
}

impl Columns {
    /// `change` is from the recording to the replay, and `variation` between two replays.
    pub fn see(&mut self, field: Field, change: impl Fn() -> Change, variation: impl FnOnce() -> Option<Change>) {
        let Field { line, part, looks, behaviour, differs, .. } = field;
        let order = self.all.len();
        // Those beyond the limit share one column, which is no measurement unless most of them are.
        let id = if order < MAX_COLUMNS || self.all.contains_key(&field.column) { field.column } else { 0 };
        let column = self.all.entry(id).or_insert_with(|| Column::new(order, line, part, looks));
        self.differences += u64::from(!behaviour.has_moved() && matches!(looks, Looks::Nothing | Looks::Result));
        match behaviour {
            Behaviour::Steady => {
                column.steady.get_or_insert_with(change);
                return;
            }
            Behaviour::Untested => column.untested += 1,
            Behaviour::Varies => column.unsteady += 1,
            Behaviour::MayMove { rises, is_likely } => {
                column.unsteady += 1;
                column.may_move[usize::from(rises)] += 1;
                column.likely_moved += u64::from(is_likely);
            }
            Behaviour::Moves => (column.unsteady, column.moved) = (column.unsteady + 1, column.moved + 1),
        }
        if differs {
            column.differing += 1;
            column.change.get_or_insert_with(&change);
        }
        if column.variation.is_none() {
            column.variation = variation();
        }
        let Some(amounts) = field.amounts else { return };
        column.add_row(field.column ^ field.row, &amounts, change);
        if behaviour.has_moved() {
            self.operands.truncate(OPERANDS - 1);
            self.operands.push_front(amounts);
        } else if behaviour == Behaviour::Varies && column.unsteady <= ROWS_TESTED {
            self.unexplained.push((id, amounts));
        }
    }

    /// A share or a speed-up may stand before the measurements that it is computed from.
    pub fn end_line(&mut self) {
        for (id, amounts) in self.unexplained.drain(..) {
            let is_ratio = |above| self.operands.iter().any(|below| amounts.is_ratio_of(above, below));
            if let Some(column) = self.all.get_mut(&id).filter(|_| self.operands.iter().any(is_ratio)) {
                column.computed += 1;
            }
        }
    }

    pub fn has_seen_enough(&self) -> bool {
        self.differences > ENOUGH_DIFFERENCES
    }

    /// Enters what each column amounts to. `was_slowed` says whether a slowed run is among the replays.
    pub fn settle(self, was_slowed: bool, findings: &mut Findings) {
        let mut columns: Vec<Column> = self.all.into_values().collect();
        columns.sort_by_key(|column| column.order);
        let context = Context::of(&columns, was_slowed, findings.leniency);
        for column in columns {
            let kind = context.kind_of(&column);
            let is_open = kind != Kind::Measurement && matches!(column.part, Part::Number | Part::Count);
            let follows_clock = column.looks == Looks::Stamp(Form::Date) && column.untested > 0;
            let slowed_runs = if column.may_move() > 0 { MOST_SLOWED_RUNS } else { 1 };
            let counts = column.part != Part::Count || findings.leniency != Leniency::OnlyNumbers;
            if counts && (is_open || follows_clock) && (column.is_unequal() || column.steady.is_some()) {
                findings.slowed_runs_wanted = findings.slowed_runs_wanted.max(slowed_runs);
            }
            if counts && kind == Kind::Measurement && column.may_be_luck() && !context.has_witness {
                findings.slowed_runs_wanted = findings.slowed_runs_wanted.max(RUNS_AGAINST_LUCK);
            }
            if counts {
                column.enter(kind, &context, findings);
            } else if let Some(change) = column.steady.or(column.change) {
                findings.aside.get_or_insert(change);
            }
        }
    }
}

/// What the other columns of an output say about one that varies and has not moved.
struct Context {
    was_slowed: bool,
    /// By line: how many of its columns are measurements, and how many others vary.
    lines: HashMap<u64, [usize; 2]>,
    whole: [usize; 2],
    /// Some field is a measurement beyond doubt: several have moved, or its label says so too.
    has_witness: bool,
    /// Lines that are printed as time passes, and so at another point of the work in each run.
    progress: HashSet<u64>,
    /// Lines of a tracker's log that hold a random name.
    named_at_random: HashSet<u64>,
}

impl Context {
    fn of(columns: &[Column], was_slowed: bool, leniency: Leniency) -> Self {
        let (lines, whole, progress, named_at_random) = Default::default();
        let measured = || columns.iter().filter(|column| column.is_measured());
        let has_witness = measured().nth(2).is_some() || measured().any(|it| it.looks == Looks::Timing || it.moved > 1);
        let mut context = Self { was_slowed, lines, whole, has_witness, progress, named_at_random };
        for column in columns.iter().filter(|column| column.unsteady > 0 && column.part != Part::Order) {
            if column.is_likely_measured() || column.is_unequal() {
                let side = usize::from(!column.is_likely_measured());
                context.lines.entry(column.line).or_default()[side] += 1;
                context.whole[side] += 1;
            }
            if column.part == Part::Count && column.moved + column.may_move() > 0 {
                context.progress.insert(column.line);
            } else if column.part != Part::Number && leniency == Leniency::RandomNames {
                context.named_at_random.insert(column.line);
            }
        }
        context
    }

    fn kind_of(&self, column: &Column) -> Kind {
        let ([measured, others], [in_line, others_in_line]) =
            (self.whole, self.lines.get(&column.line).copied().unwrap_or_default());
        let is_mostly_measured = measured >= 2 * others;
        let goes_with_measurements = match (column.looks, column.part) {
            (Looks::Result, _) => false,
            (Looks::Memory, _) => true,
            (Looks::Timing, _) if measured > 0 && (column.spread < 0.03 || is_mostly_measured) => true,
            (Looks::Timing, _) | (_, Part::Count) if in_line > 0 => true,
            _ => in_line >= others_in_line.max(2) || measured >= REPORT && is_mostly_measured,
        };
        let may_stand_in = matches!(column.looks, Looks::Timing | Looks::Memory | Looks::Stamp(_));
        if column.is_measured() || self.progress.contains(&column.line) {
            Kind::Measurement
        } else if self.named_at_random.contains(&column.line) && column.unsteady > 0 {
            Kind::Bookkeeping
        } else if column.unsteady == 0 {
            if column.untested > 0 && may_stand_in { Kind::Guessed } else { Kind::Steady }
        } else if goes_with_measurements {
            Kind::Measurement
        } else if column.is_likely_measured() || may_stand_in && !self.was_slowed {
            Kind::Guessed
        } else {
            Kind::Chance
        }
    }
}

impl Column {
    fn new(order: usize, line: u64, part: Part, looks: Looks) -> Self {
        let (steady, change, variation, rows, logarithms, spread) = Default::default();
        let [differing, untested, unsteady, moved, likely_moved, computed] = [0; 6];
        Self {
            order,
            line,
            part,
            looks,
            steady,
            change,
            variation,
            differing,
            untested,
            unsteady,
            moved,
            may_move: [0; 2],
            likely_moved,
            computed,
            spread,
            rows,
            logarithms,
        }
    }

    /// Otherwise only a slowed run differs in it.
    fn is_unequal(&self) -> bool {
        self.change.is_some() || self.variation.is_some()
    }

    /// One bare random number in a hundred moves as a measurement does, but hardly one that keeps to the recorded one.
    fn may_be_luck(&self) -> bool {
        const TIGHT: f64 = 0.03;
        let [Reading { recorded, range, .. }] = &self.rows[..] else { return false };
        let is_tight = recorded.is_some_and(|recorded| range.iter().all(|end| (end / recorded - 1.0).abs() <= TIGHT));
        self.looks == Looks::Nothing && self.part == Part::Number && self.is_unequal() && !is_tight
    }

    /// The rows of one column move the same way.
    fn may_move(&self) -> u64 {
        self.may_move[0].max(self.may_move[1])
    }

    fn is_likely_measured(&self) -> bool {
        self.is_measured() || self.likely_moved > 0 && 2 * self.may_move() >= self.unsteady
    }

    fn is_measured(&self) -> bool {
        let all_may_move = self.unsteady >= 5 && 4 * (self.moved + self.may_move()) >= 3 * self.unsteady;
        let is_computed = self.looks != Looks::Result && self.computed >= self.unsteady.clamp(1, ROWS_TESTED);
        self.moved > 0 && 2 * (self.moved + self.may_move()) >= self.unsteady || all_may_move || is_computed
    }

    fn add_row(&mut self, id: u64, amounts: &Amounts, change: impl FnOnce() -> Change) {
        self.spread = self.spread.max(amounts.spread());
        if let Some(recorded) = amounts.recorded.filter(|recorded| *recorded > 0.0 && amounts.first() > 0.0) {
            let (count, [before, now]) = self.logarithms;
            self.logarithms = (count + 1.0, [before + recorded.ln(), now + amounts.first().ln()]);
        }
        if self.rows.len() <= MAX_ROWS {
            self.rows.push(amounts.reading(id, change().into()));
        }
    }

    fn readings(&mut self) -> Vec<Reading> {
        let (mut rows, (count, sums)) = (std::mem::take(&mut self.rows), self.logarithms);
        if rows.len() > MAX_ROWS {
            rows.truncate(1);
            let [recorded, replayed] = sums.map(|sum| (sum / count).exp());
            (rows[0].recorded, rows[0].replayed) = ((count > 0.0).then_some(recorded), replayed);
            (rows[0].range, rows[0].rows) = ([replayed; 2], self.unsteady + self.untested);
        }
        rows
    }

    fn enter(mut self, kind: Kind, context: &Context, findings: &mut Findings) {
        let (readings, is_unequal) = (self.readings(), self.is_unequal());
        // A row of a random column may fall the same way in a few runs.
        let is_random = kind == Kind::Chance && is_unequal || context.progress.contains(&self.line);
        if let Some(change) = self.steady.filter(|_| !is_random && kind != Kind::Bookkeeping) {
            // A table may be sorted by its timings.
            if self.part == Part::Order && context.whole[0] > 0 {
                findings.close.get_or_insert(change);
            } else {
                findings.difference.get_or_insert(change);
            }
        }
        match (kind, self.change) {
            (Kind::Steady, Some(change)) => drop(findings.difference.get_or_insert(change)),
            (_, Some(change)) if self.part == Part::Order => drop(findings.close.get_or_insert(change)),
            (Kind::Steady, _) => {}
            _ if self.part == Part::Order => {}
            (Kind::Bookkeeping, Some(change)) => findings.list_volatile(Form::Id, || change),
            (Kind::Bookkeeping, None) => {}
            (Kind::Measurement | Kind::Guessed, change) => {
                findings.measurements += self.differing.max(is_unequal.into());
                findings.is_guessed |= kind == Kind::Guessed;
                findings.first_measured = findings.first_measured.take().or(change);
                findings.readings.extend(readings);
            }
            (Kind::Chance, change) => {
                findings.varies_otherwise |= is_unequal && self.part != Part::Number;
                findings.variation = findings.variation.take().or(self.variation).or(change);
                findings.readings.extend(readings.into_iter().map(|reading| Reading { is_chance: true, ..reading }));
            }
        }
    }
}
