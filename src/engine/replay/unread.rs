//! A file that the reader supplies says nothing of the result unless the run reads it.

use bstr::BString;

use crate::model::notice::Notice;
use crate::model::{Entry, Node, Outcome, OutcomeId, Verdict, World, path};
use crate::session::runner::Observation;
use crate::session::supply::{self, Given};

use super::{ReplayOptions, ReplayReport};

/// Those of which the recording does not show that they are read. Only a trace can.
pub fn in_doubt<'a>(given: &'a [Given], recorded: &World, options: &ReplayOptions) -> Vec<&'a Given> {
    let is_used = |entry: &Entry| entry.content().is_some() || entry.node == Node::Withheld;
    let was_read = |file: &BString| options.command.is_empty() && recorded.files.get(file).is_some_and(is_used);
    given.iter().filter(|given| !given.files.iter().any(was_read)).collect()
}

/// Without a trace of each run, nothing is known to be unread.
pub fn qualify(doubted: &[&Given], runs: &[&Observation], recorded: &World) -> impl FnOnce(&mut ReplayReport) + use<> {
    let is_read = |file: &BString| {
        let has_read = |ran: &&Observation| {
            let entry = ran.trace.as_ref().map(|trace| trace.inputs.get(file));
            entry.is_none_or(|entry| entry.is_some_and(|it| it.content().is_some() || it.node == Node::Withheld))
        };
        runs.iter().any(has_read)
    };
    let unread = doubted.iter().filter(|given| !given.files.iter().any(is_read));
    let unread = unread.map(|given| path::shown(&given.place, &recorded.project));
    let unread: Vec<(String, Notice)> =
        unread.map(|it| (it.clone(), supply::notice_of_unread(&it, recorded))).collect();
    move |report| {
        for (name, notice) in unread {
            if report.verdict < Verdict::Inconclusive {
                let outcome = Outcome::new(OutcomeId::Figure(format!("file:{name}")), Verdict::Inconclusive);
                report.outcomes.push(Outcome {
                    detail: Some("was supplied, and never read".into()),
                    is_of_setting: true,
                    ..outcome
                });
                report.verdict = Verdict::Inconclusive;
            }
            report.notes.push(notice.into());
        }
    }
}
