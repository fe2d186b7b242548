//! Small pieces that several sections use.

use std::collections::HashMap;
use std::hash::Hash;

use maud::{Markup, html};

use crate::formula::shown;
use crate::model::Verdict;
use crate::text::{count, short_id, word};

/// Of a list or table. The bundle has them all.
pub const MOST_ROWS: usize = 500;
/// A longer one is folded, or cut short.
pub const OPEN_ROWS: usize = 12;
pub const LONGEST_VALUE: usize = 300;

/// Each has a sign and a border of its own, so that no meaning rests on colour.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    Open,
    Quiet,
}

impl Tone {
    pub fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Identical | Verdict::Reproduced | Verdict::Consistent => Self::Good,
            Verdict::Diverged => Self::Bad,
            Verdict::Inconclusive => Self::Open,
            Verdict::Incomparable | Verdict::Unjudged => Self::Quiet,
        }
    }

    pub fn of_truth(holds: Option<bool>) -> Self {
        holds.map_or(Self::Open, |holds| if holds { Self::Good } else { Self::Bad })
    }

    pub fn class(self) -> &'static str {
        ["good", "bad", "open", "quiet"][self as usize]
    }

    pub fn badge(self, text: &str) -> Markup {
        let sign = ["✓", "✗", "?", "–"][self as usize];
        html! { span class={ "badge " (self.class()) } { span aria-hidden="true" { (sign) " " } (text) } }
    }
}

pub fn verdict(verdict: Verdict) -> Markup {
    Tone::of(verdict).badge(&word(verdict))
}

pub fn truth(holds: Option<bool>) -> Markup {
    Tone::of_truth(holds).badge(shown::truth(holds))
}

pub fn id(id: &str) -> Markup {
    html! { code title=(id) { (short_id(id)) } }
}

/// From RFC 3339 in UTC.
pub fn time(stamp: &str) -> Markup {
    html! { time { (stamp.get(..16).unwrap_or(stamp).replace('T', " ")) " UTC" } }
}

pub fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e6).round() / 1e4)
}

pub fn left_out(number: usize, noun: &str) -> Markup {
    html! { @if number > 0 { p.note { "Not shown here: " (count(number, &format!("more {noun}"))) "." } } }
}

/// On a narrow screen each row becomes a block, whose cells bear their headings. A column without content is left out.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Markup>>) -> Markup {
    let mut rows = rows.into_iter();
    let shown: Vec<_> = rows.by_ref().take(MOST_ROWS).collect();
    let is_used = |column: &usize| shown.iter().any(|row| !row[*column].0.is_empty());
    let columns: Vec<_> = (0..headings.len()).filter(is_used).collect();
    html! {
        @if !shown.is_empty() {
            table {
                thead { tr { @for column in &columns { th scope="col" { (headings[*column]) } } } }
                tbody { @for row in &shown { tr { @for column in &columns {
                    td data-heading=(headings[*column]) { @if !row[*column].0.is_empty() { div { (row[*column]) } } }
                } } } }
            }
        }
        (left_out(rows.count(), "row"))
    }
}

pub fn list(items: impl IntoIterator<Item = Markup>) -> Markup {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(MOST_ROWS).collect();
    html! {
        @if !shown.is_empty() { ul { @for item in &shown { li { (item) } } } }
        (left_out(items.count(), "item"))
    }
}

/// What is folded on a screen is open in print.
pub fn fold(title: &str, is_open: bool, body: Markup) -> Markup {
    html! { details open[is_open] { summary { (title) } (body) } }
}

pub fn text(text: impl AsRef<str>) -> Markup {
    html! { (text.as_ref()) }
}

/// One of evarc's own remarks, which have commands and keys between backticks.
pub fn prose(text: &str) -> Markup {
    let parts = if text.matches('`').count().is_multiple_of(2) { text.split('`').collect() } else { vec![text] };
    html! { @for (place, part) in parts.iter().enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn code(text: impl AsRef<str>) -> Markup {
    html! { @if !text.as_ref().is_empty() { code { (text.as_ref()) } } }
}

/// Those with the same key together, in the order of each key's first.
pub fn in_groups<T: Copy, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(T) -> K) -> Vec<Vec<T>> {
    let (mut groups, mut places): (Vec<Vec<T>>, _) = (Vec::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}
