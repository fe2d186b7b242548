//! Compares a stretch of lines from each run: pairs them, and then looks at each pair, at their number and their order.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::super::behaviour::{Amount, Amounts, Behaviour};
use super::super::columns::{Field, Looks, Part};
use super::super::content::Location;
use super::super::findings::{Change, Findings, Form, Leniency, within};
use super::super::sides::{Role, Sides};
use super::align::{Alignment, Print};
use super::fields::{Comparison, Layout};
use super::keys::Keys;
use super::screen::Line;
use super::table::Table;
use super::token::{self, Syntax};
use crate::model::path;

/// What is carried from one stretch of a text to the next.
pub struct Lines<'a> {
    at: Location<'a>,
    is_json: bool,
    is_markup: bool,
    table: Table,
    keys: Keys,
    pub layout: Layout,
}

struct Side<'a> {
    lines: &'a [Line],
    prints: Vec<Print>,
    alignment: Alignment,
}

impl<'a> Lines<'a> {
    pub fn new(at: Location<'a>, is_table: bool) -> Self {
        let extension = path::extension(at.name).to_ascii_lowercase();
        let is_json = matches!(&extension[..], b"json" | b"jsonl" | b"ndjson");
        let is_markup = matches!(&extension[..], b"svg" | b"html" | b"htm")
            || at.name.ends_with(b"svg+xml")
            || at.name.ends_with(b"/html");
        Self { at, is_json, is_markup, table: Table::new(is_table), keys: Keys::default(), layout: Layout::default() }
    }

    /// Returns how many lines of each run it has used. Before the end, those that may yet find a partner are left.
    pub fn compare(&mut self, stretch: &Sides<&[Line]>, is_end: bool, findings: &mut Findings) -> Vec<usize> {
        let own = *stretch.first();
        let is_same = |lines: &&[Line]| {
            lines.len() == own.len() && lines.iter().zip(own).all(|(a, b)| a.text == b.text && a.ending == b.ending)
        };
        if stretch.iter().all(is_same) {
            for line in 0..own.len() {
                self.compare_line(&stretch.map(|lines| &lines[line]), 0, [true; 2], findings);
            }
            return stretch.iter().map(|lines| lines.len()).collect();
        }
        let sides = self.align(stretch, findings.leniency != Leniency::OnlyNumbers);
        let is_paired = |line: &usize| sides.iter().all(|side| side.alignment.partners[*line].is_some());
        let last_paired = (0..own.len()).rfind(is_paired).filter(|_| !is_end);
        let done = last_paired.map_or(own.len(), |line| line + 1);
        let count = |role| sides.with(role).count();
        for line in 0..done {
            let partners = sides.map(|side| side.alignment.partners[line].map(|partner| &side.lines[partner]));
            let Some(lines) = partners.filter_map(|line| line) else { continue };
            let is_in = [Role::Rerun, Role::Slowed].map(|role| count(role) == 0 || lines.with(role).next().is_some());
            self.compare_line(&lines, sides.first().prints[line].shape, is_in, findings);
        }
        let used = |side: &Side| match side.alignment.partners[..done].iter().flatten().max() {
            Some(last) if last_paired.is_some() => last + 1,
            _ => side.lines.len(),
        };
        self.compare_counts(&sides, done, used, findings);
        if findings.leniency != Leniency::OnlyNumbers {
            self.compare_order(&sides, findings);
        }
        sides.iter().map(used).collect()
    }

    fn align<'s>(&self, stretch: &Sides<&'s [Line]>, pairs_unlike: bool) -> Sides<Side<'s>> {
        let mut known: HashMap<&[u8], Print> = HashMap::new();
        let mut print = |line: &'s Line| {
            let tokens = || token::fields(&line.text, Syntax::default(), &self.at.setting.masks);
            *known.entry(&line.text).or_insert_with(|| Print::of(&line.text, &tokens()))
        };
        let prints = stretch.map(|lines| (*lines, lines.iter().map(&mut print).collect::<Vec<_>>()));
        let own = prints.first().1.clone();
        prints.into_map(|(lines, prints)| Side { lines, alignment: Alignment::of(&own, &prints, pairs_unlike), prints })
    }

    fn place(&self, line: &Line) -> String {
        within(self.at.place, format_args!("line {}", line.number))
    }

    /// `is_in` says whether the reruns, and the slowed runs, have this line, where there are any.
    fn compare_line(&mut self, lines: &Sides<&Line>, shape: u64, is_in: [bool; 2], findings: &mut Findings) {
        let (first, texts) = (*lines.first(), lines.map(|line| &line.text[..]));
        if !first.continues {
            self.keys.start_line(&first.text);
        }
        let named = *lines.recorded().unwrap_or(&first);
        if texts.agree() && !texts.vary() || !is_in[0] {
            self.keys.feed(&first.text);
        } else {
            let row = self.table.row(&first.text).filter(|_| !first.continues);
            let has_cells =
                row.as_ref().and_then(|row| row.delimiter).map_or(self.table.is_comma_file(), |mark| mark == b',');
            let has_items = self.is_json || self.keys.is_open() || matches!(first.text[..], [b'{', b'"', ..]);
            let comparison = Comparison {
                setting: self.at.setting,
                place: &self.place(named),
                syntax: Syntax { commas_separate: has_cells || has_items },
                row: row.as_ref(),
                line: [super::hashed((self.at.name, shape)), super::hashed((self.at.name, first.number))],
                is_name: false,
                is_markup: self.is_markup,
                is_redrawn: first.redraws.count > 0 || first.text.contains(&b'\r'),
                is_abandoned: first.ending == "\r" && lines.map(|line| line.redraws.count).vary(),
                was_slowed: is_in[1],
            };
            comparison.run(&texts, &mut self.keys, &mut self.layout, findings);
        }
        self.compare_ends(lines, named, findings);
        self.table.see(&first.text);
    }

    fn compare_ends(&mut self, lines: &Sides<&Line>, named: &Line, findings: &mut Findings) {
        if let Some((a, b)) = lines.map(|line| line.redraws).changed() {
            let [a, b] = [format!("{} states", a.count), format!("{} other states", b.count)];
            findings.list_volatile(Form::Progress, || Change::new(self.place(named), "overwritten text", a, b));
        }
        let is_redrawn = lines.iter().any(|line| line.redraws.count > 0);
        let endings = lines.map(|line| if is_redrawn { line.ending.trim_start_matches('\r') } else { line.ending });
        if let Some((a, b)) =
            endings.changed().filter(|_| !endings.vary() && findings.leniency != Leniency::OnlyNumbers)
        {
            findings.differs(Change::new(self.place(named), "line ending", format!("{a:?}"), format!("{b:?}")));
        }
    }

    /// How many lines of a shape a run prints is a field like any other.
    fn compare_counts(&self, sides: &Sides<Side>, done: usize, used: impl Fn(&Side) -> usize, findings: &mut Findings) {
        let own = sides.first();
        // By shape: how many more such lines a run has than the replay, and the first of them.
        let surplus = sides.map(|side| {
            let partners = &side.alignment.partners[..done];
            let taken: HashSet<usize> = partners.iter().flatten().copied().collect();
            let extra = (0..used(side)).filter(|line| !taken.contains(line)).map(|line| (side, line, 1));
            let lacking = (0..done).filter(|line| partners[*line].is_none()).map(|line| (own, line, -1));
            let mut surplus: BTreeMap<u64, (i64, &Line)> = BTreeMap::new();
            for (of, line, more) in extra.chain(lacking) {
                surplus.entry(of.prints[line].shape).or_insert((0, &of.lines[line])).0 += more;
            }
            surplus
        });
        let mut usual: HashMap<u64, i64> = HashMap::new();
        own.prints[..done].iter().for_each(|print| *usual.entry(print.shape).or_default() += 1);
        let mut shapes: Vec<(u64, u64)> =
            surplus.iter().flatten().map(|(shape, (_, line))| (line.number, *shape)).collect();
        shapes.sort();
        let mut seen = HashSet::new();
        for (_, shape) in shapes.into_iter().filter(|(_, shape)| seen.insert(*shape)) {
            let more = surplus.map(|surplus| surplus.get(&shape).filter(|(more, _)| *more != 0).copied());
            let count =
                |more: &Option<(i64, _)>| (usual.get(&shape).unwrap_or(&0) + more.map_or(0, |more| more.0)) as f64;
            let amounts =
                Amounts::of(&more.map(|more| Some(Amount { value: count(more), resolution: 1.0, is_seconds: false })));
            let varies = more.replays().any(Option::is_some);
            let Some((_, example)) = more.iter().flatten().next() else { continue };
            if varies && !example.text.iter().any(u8::is_ascii_alphanumeric) {
                continue;
            }
            let behaviour = match &amounts {
                Some(amounts) if varies => amounts.behaviour(Looks::Nothing, self.at.setting.evidence.world_changed),
                _ => Behaviour::Steady,
            };
            let (recorded, line) = (more.recorded().copied().flatten(), super::hashed((self.at.name, shape)));
            let field = Field {
                column: line,
                line,
                row: 0,
                part: Part::Count,
                looks: Looks::Nothing,
                behaviour,
                differs: recorded.is_some(),
                amounts,
            };
            let change = || self.one_sided(recorded.unwrap_or((0, example)));
            let variation =
                || more.with(Role::Rerun).flatten().next().map(|(more, line)| self.one_sided((-more, line)));
            findings.columns.see(field, change, variation);
        }
    }

    /// `more` is positive where the earlier run has the line.
    fn one_sided(&self, (more, line): (i64, &Line)) -> Change {
        let shown = if line.text.is_empty() { "an empty line".into() } else { path::text(&token::plain(&line.text)) };
        let [from, to] = if more > 0 { [shown, "no such line".into()] } else { ["no such line".into(), shown] };
        Change::new(self.place(line), "", from, to)
    }

    fn compare_order(&self, sides: &Sides<Side>, findings: &mut Findings) {
        let moved = |side: &Side| {
            let line = side.alignment.first_moved?;
            let (own, there) = (&sides.first().lines[line], side.lines.get(line).or(side.lines.last())?);
            let [from, to] = [there, own].map(|line| path::text(&token::plain(&line.text)));
            Some(Change::new(self.place(own), "in another order:", from, to))
        };
        let Some(change) = sides.recorded().and_then(moved) else { return };
        let varies = sides.replays().any(|side| side.alignment.first_moved.is_some());
        let (column, behaviour) =
            (super::hashed(self.at.name), if varies { Behaviour::Varies } else { Behaviour::Steady });
        let field = Field {
            column,
            line: column,
            row: 0,
            part: Part::Order,
            looks: Looks::Nothing,
            behaviour,
            differs: true,
            amounts: None,
        };
        findings.columns.see(field, || change.clone(), || None);
    }
}
