//! The causes of a difference, as `replay`, `explain` and `show` print them.

use super::diff::describe;
use super::figures;
use super::output::{BOLD, DIM, DOUBTFUL, Page, ROWS_SHOWN};
use crate::model::component::Key;
use crate::model::judgement::{Cause, Evidence, Unexplained};
use crate::text::{count, some_of, word};

/// Each cause once, with all the outcomes that it moves.
pub fn write_causes(causes: &[Cause], unexplained: &[Unexplained], no_effect: &[String], runs: usize, page: &mut Page) {
    let is_alike = |a: &Cause, b: &Cause| (&a.components, a.evidence) == (&b.components, b.evidence);
    let firsts =
        causes.iter().enumerate().filter(|(place, it)| !causes[..*place].iter().any(|other| is_alike(it, other)));
    let firsts: Vec<_> = firsts.map(|(_, cause)| cause).collect();
    for cause in firsts.iter().take(ROWS_SHOWN) {
        let is_proven = cause.evidence == Evidence::Proven;
        for (place, difference) in cause.differences.iter().enumerate() {
            let (style, label) = match (is_proven, place) {
                _ if cause.needs.contains(&difference.component) => (DIM, "  needs"),
                _ if cause.route.contains(&difference.component) => (DIM, "  via"),
                (true, 0) => (BOLD, "cause"),
                (true, _) => (BOLD, "  with"),
                (false, 0) => (DOUBTFUL, "suspected"),
                (false, _) => (DOUBTFUL, "  or"),
            };
            page.row(style, label, describe(difference));
        }
        if !cause.files.is_empty() {
            page.row(DIM, "  in", some_of(&cause.files, 4));
        }
        let moved: Vec<_> = causes
            .iter()
            .filter(|other| is_alike(cause, other))
            .map(|it| part(&it.outcome, it.share, it.factor))
            .collect();
        let evidence = match (is_proven, cause.components.first().map(|name| Key::named(name))) {
            (false, _) => "not proven".into(),
            (true, Some(Key::Value(_) | Key::Constant(_))) => "proven by scoring again".into(),
            (true, _) if runs == 0 => "proven by the paired rounds".into(),
            (true, _) => format!("proven in {}", count(runs, "run")),
        };
        page.row(DIM, "", format!("{} layer, {evidence}: {}", word(cause.layer), some_of(&moved, 4)));
    }
    page.rows_left_out(BOLD, "cause", firsts.len().saturating_sub(ROWS_SHOWN));
    if !no_effect.is_empty() {
        page.row(DIM, "no effect", count(no_effect.len(), "other difference"));
    }
    let mut reasons: Vec<_> = unexplained.iter().map(|it| &it.reason).collect();
    reasons.sort();
    reasons.dedup();
    for reason in reasons {
        let left: Vec<_> = unexplained
            .iter()
            .filter(|it| it.reason == *reason)
            .map(|it| part(&it.outcome, it.share, it.factor))
            .collect();
        page.row(DOUBTFUL, "unexplained", format!("{}: {reason}", some_of(&left, 4)));
    }
}

fn part(outcome: &str, share: Option<f64>, factor: Option<f64>) -> String {
    let factor = factor.map(|factor| format!(" (x{})", figures::amount(factor, None)));
    match share {
        Some(share) if (share - 1.0).abs() < 1e-9 => format!("all of {outcome}"),
        Some(share) => format!("{:.0}% of {outcome}{}", 100.0 * share, factor.unwrap_or_default()),
        None => outcome.into(),
    }
}
