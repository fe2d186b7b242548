//! Makes a trial of each row, or of the rows that share a trial's number.

use std::collections::{BTreeMap, HashMap};

use super::columns::{Columns, FACTOR_PREFIX, Measured};
use super::grid::{Field, Row, Table};
use super::header::{Header, Meaning, without_mean};
use super::number::{Habits, Written};
use crate::error::{Error, Result};
use crate::formats::results::curve;
use crate::formats::results::limits::Tally;
use crate::formats::results::trial::{Figure, Report, Trial};
use crate::formula::Unit;
use crate::model::number::read;
use crate::model::{DecimalMark, Direction, ReportedSpread};

const GOOD: [&str; 16] = [
    "0",
    "ok",
    "pass",
    "passed",
    "success",
    "succeeded",
    "done",
    "completed",
    "finished",
    "solved",
    "true",
    "yes",
    "s",
    "sat",
    "unsat",
    "optimal",
];

pub fn add_trials(table: &Table, columns: &Columns, mark: Option<DecimalMark>, report: &mut Report) -> Result<()> {
    let mut reader = Reader { table, columns, mark, habits: Habits::default() };
    let numeric = columns.quantities.iter().flat_map(|own| [Some(own.column), own.deviation, own.error]).flatten();
    for column in numeric {
        for row in &table.rows {
            if let Field::Text(text) = &row.fields[column]
                && let Some(written) = Written::parse(text)
            {
                written.error.into_iter().chain([written.number]).for_each(|number| reader.habits.observe(number));
            }
        }
    }
    if table.has_semicolons && mark.is_none() && reader.habits.presumes_point() {
        report.notes.push("a point is read as the decimal mark; if it groups thousands, use --decimal comma".into());
    }
    let mut numbered = HashMap::new();
    let mut above = BTreeMap::new();
    let mut logs: Vec<Vec<(f64, Trial)>> = Vec::new();
    let order = columns.trials.iter().copied().find(|column| table.headers[*column].means(Meaning::Trial));
    let (mut turns, mut tally) = (Vec::new(), Tally::default());
    for row in &table.rows {
        let mut trial = reader.labels(row, &mut above);
        columns.quantities.iter().try_for_each(|measured| reader.add_figure(row, measured, &mut trial))?;
        tally.count(&trial)?;
        let label = |column: Option<usize>| column.map(|own| row.fields[own].label()).filter(|own| !own.is_empty());
        let number: Vec<_> = columns.trials.iter().map(|column| label(Some(*column))).collect();
        let key = (trial.subject.clone(), trial.instance.clone(), trial.levels.clone(), number);
        if let Some(step) = columns.step {
            let place = *numbered.entry(key).or_insert(logs.len());
            logs.resize_with(logs.len().max(place + 1), Vec::new);
            // A row without a step, such as that of a final test, belongs to the step before it.
            let step = reader.value(row, step)?.or(logs[place].last().map(|(step, _)| *step));
            logs[place].push((step.unwrap_or(0.0), trial));
            continue;
        }
        // Without the number of an iteration, a quantity that comes again begins another trial.
        let joins = |earlier: &Trial| {
            let is_new = |new: &Figure| earlier.figures.iter().all(|own| own.quantity != new.quantity);
            label(columns.iteration).is_some() || trial.figures.iter().all(is_new)
        };
        match numbered.get(&key).copied().filter(|place: &usize| joins(&report.trials[*place])) {
            Some(place) => {
                let earlier = &mut report.trials[place];
                trial.figures.into_iter().for_each(|figure| earlier.add(figure));
                earlier.notes.extend(trial.notes);
                earlier.failure = earlier.failure.take().or(trial.failure);
            }
            None => {
                numbered.insert(key, report.trials.len());
                report.trials.push(trial);
                turns.push(order.and_then(|column| Some(row.fields[column].numbered()?.1)));
            }
        }
    }
    put_in_run_order(&mut report.trials, &turns);
    if let Some(step) = columns.step {
        report.trials = logs.into_iter().flat_map(|rows| curve::runs(&table.headers[step].name, rows)).collect();
    }
    Ok(())
}

/// Rows are often sorted by their result, which would look like a drift. Numbers that come twice tell no order.
fn put_in_run_order(trials: &mut [Trial], turns: &[Option<u64>]) {
    let mut cells: HashMap<_, Vec<usize>> = HashMap::new();
    for (place, trial) in trials.iter().enumerate() {
        cells.entry((&trial.subject, &trial.instance, &trial.levels)).or_default().push(place);
    }
    for places in Vec::from_iter(cells.into_values()) {
        let by_turn: BTreeMap<u64, usize> = places.iter().filter_map(|place| Some((turns[*place]?, *place))).collect();
        if by_turn.len() == places.len() {
            let ordered: Vec<Trial> = by_turn.into_values().map(|place| std::mem::take(&mut trials[place])).collect();
            places.into_iter().zip(ordered).for_each(|(place, trial)| trials[place] = trial);
        }
    }
}

struct Reader<'a> {
    table: &'a Table,
    columns: &'a Columns,
    mark: Option<DecimalMark>,
    habits: Habits,
}

impl Reader<'_> {
    /// In a workbook, a label that spans several rows is in the first of them only; `above` keeps it.
    fn labels(&self, row: &Row, above: &mut BTreeMap<usize, String>) -> Trial {
        let mut name = |columns: &[usize]| {
            let parts = columns.iter().filter_map(|column| match &row.fields[*column] {
                field if field.is_empty() => above.get(column).cloned().filter(|_| self.table.may_have_merged_cells),
                field => {
                    above.insert(*column, field.label().into());
                    Some(field.label().into())
                }
            });
            Some(parts.collect::<Vec<_>>().join("/")).filter(|name| !name.is_empty())
        };
        let unnamed = if self.columns.subject.is_empty() { "table" } else { "unnamed" };
        let mut trial = Trial {
            subject: name(&self.columns.subject).unwrap_or_else(|| unnamed.into()),
            instance: name(&self.columns.instance),
            ..Trial::default()
        };
        for column in &self.columns.factors {
            let header = &self.table.headers[*column];
            let (factor, level) = match header.text.strip_prefix(FACTOR_PREFIX) {
                Some(factor) => (factor, name(&[*column])),
                None => (header.name.as_str(), Some(name(&[*column]).unwrap_or_default())),
            };
            trial.levels.extend(level.map(|level| (factor.into(), level)));
        }
        let status = self.columns.status.map(|column| &row.fields[column]);
        // A solver or a verifier that gives an answer has not failed, as with `false(reach)`.
        let is_answer = |status: &Field| ["true(", "false("].iter().any(|answer| status.label().starts_with(answer));
        let has_failed = |status: &&Field| {
            !status.is_empty() && !status.is_one_of(&GOOD) && status.label() != "0" && !is_answer(status)
        };
        trial.failure = status.filter(has_failed).map(|status| match status.is_number() {
            true => format!("status {}", status.label()),
            false => status.label().into(),
        });
        trial
    }

    fn add_figure(&self, row: &Row, measured: &Measured, trial: &mut Trial) -> Result<()> {
        let (field, own) = (&row.fields[measured.column], &self.table.headers[measured.column]);
        // A log has a row for each moment at which anything was measured.
        if *field == Field::Absent || field.is_empty() && self.columns.step.is_some() {
            return Ok(());
        }
        let label = |column: Option<usize>| column.map(|own| row.fields[own].label()).filter(|own| !own.is_empty());
        let mut header = own.clone();
        if let Some(quantity) = label(self.columns.quantity) {
            // With a column for the unit, the name is a name and nothing else.
            let plain = || Header { name: quantity.to_string(), ..Header::default() };
            header = if self.columns.unit.is_some() { plain() } else { Header::parse(&quantity) };
            header.unit = header.unit.or(own.unit.clone());
            if self.columns.quantities.len() > 1 {
                header.name = format!("{}_{}", header.name, own.name);
            }
        }
        let written = self.written(field);
        let column_unit =
            || self.table.rows.iter().take(200).find_map(|row| self.written(&row.fields[measured.column])?.unit);
        let unit = (written.and_then(|own| own.unit).map(String::from))
            .or(label(self.columns.unit).map(String::from))
            .or(header.unit)
            .or_else(|| (!field.is_number()).then(column_unit).flatten().map(String::from))
            .unwrap_or_default();
        let value = self.value(row, measured.column)?;
        if value.is_none() && !field.is_empty() && trial.failure.is_none() {
            trial.notes.push(format!("line {} has `{}` for {}", row.line, field.label(), header.name));
        }
        let spread = |column: Option<usize>| -> Result<Option<f64>> {
            let Some(column) = column else { return Ok(None) };
            let own = self
                .written(&row.fields[column])
                .and_then(|own| own.unit)
                .or(self.table.headers[column].unit.as_deref());
            let (own, wanted) = (Unit::parse(own.unwrap_or(&unit)), Unit::parse(&unit));
            Ok(self
                .value(row, column)?
                .filter(|_| own.is_like(&wanted))
                .map(|spread| spread * (own.scale / wanted.scale)))
        };
        let plus_minus = written.and_then(|own| own.error).map(|error| self.number(row, error)).transpose()?;
        let reported = ReportedSpread {
            count: label(self.columns.count).and_then(|count| count.parse().ok()),
            standard_deviation: spread(measured.deviation)?.or(plus_minus),
            standard_error: spread(measured.error)?,
        };
        let has_spread = measured.deviation.or(measured.error).is_some();
        let is_summary =
            reported.standard_deviation.or(reported.standard_error).is_some() || reported.count.is_some() && has_spread;
        let better = label(self.columns.better).and_then(|word| match word.to_lowercase().as_str() {
            "higher" => Some(Direction::Higher),
            "lower" => Some(Direction::Lower),
            _ => None,
        });
        let name =
            if has_spread && self.columns.quantity.is_none() { without_mean(&header.name) } else { &header.name };
        let figure = Figure::new(name, &unit, [value.unwrap_or(f64::NAN)]);
        if trial.figures.iter().any(|other| other.quantity == figure.quantity) {
            return Err(Error::new(format!("two columns hold the quantity `{}`", figure.quantity))
                .with_hint(format!("rename one, or leave it out with --skip-column {}", measured.column + 1)));
        }
        trial.add(Figure { better: better.or(header.better), reported: is_summary.then_some(reported), ..figure });
        Ok(())
    }

    fn written<'a>(&self, field: &'a Field) -> Option<Written<'a>> {
        if let Field::Text(text) = field { Written::parse(text) } else { None }
    }

    fn value(&self, row: &Row, column: usize) -> Result<Option<f64>> {
        match &row.fields[column] {
            Field::Number(number) => Ok(Some(*number)),
            field => self.written(field).map(|written| self.number(row, written.number)).transpose(),
        }
    }

    fn number(&self, row: &Row, text: &str) -> Result<f64> {
        let line = row.line;
        match self.mark {
            Some(mark) => read(text, mark).ok_or_else(|| {
                Error::new(format!("line {line}: `{text}` is no number with the decimal mark that was given"))
                    .with_hint("correct the line, or --decimal")
            }),
            None => self.habits.read(text).map_err(|[point, comma]| {
                Error::new(format!(
                    "line {line}: `{text}` is ambiguous, since its mark may divide thousands or decimals"
                ))
                .with_hint(format!("--decimal point reads it as {point}, and --decimal comma as {comma}"))
            }),
        }
    }
}
