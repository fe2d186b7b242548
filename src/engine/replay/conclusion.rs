//! The verdict of a whole replay, and what it does and does not cover.

use bstr::ByteSlice;

use super::beside::Cell;
use super::{Replay, ReplayReport, live};
use crate::error::Result;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::notice::Typed;
use crate::model::{Exit, GapKind, Outcome, OutcomeId, Run, Verdict, path};
use crate::text::shortened;

const LAST_LINES: usize = 3;

impl Replay<'_> {
    /// Whether the author or the reader has named it as a result. Time and memory are measured unasked.
    pub(super) fn is_declared(&self, outcome: &Outcome) -> bool {
        let is_usage =
            |name: &String| self.meter.evaluation.quantities.iter().any(|it| it.name == *name && it.source.is_usage());
        match &outcome.id {
            OutcomeId::Figure(name) => !is_usage(name),
            id => matches!(id, OutcomeId::Claim(_)),
        }
    }

    pub(super) fn conclude(&self, report: &mut ReplayReport, cells: &[Cell], has_declared: bool) -> Result<()> {
        let recorded = self.setting.recorded;
        let is_open = |outcome: &&Outcome| match outcome.verdict {
            _ if outcome.counts || outcome.id.is_output() => false,
            Verdict::Unjudged => {
                self.is_declared(outcome) && (outcome.recorded.is_number() || outcome.replayed.is_number())
            }
            _ => self.is_declared(outcome) || !has_declared,
        };
        let counting = || report.outcomes.iter().filter(|outcome| outcome.counts);
        let printed = counting().map(|outcome| outcome.measurements).sum::<u64>();
        report.scope.unconfirmed = printed + report.outcomes.iter().filter(is_open).count() as u64;

        let mut notices =
            Vec::from_iter((!report.scope.chosen.is_empty()).then(|| Notice::ReaderChose(report.scope.chosen.clone())));
        let guessed: Vec<_> = counting()
            .filter(|it| it.is_guessed && it.verdict == Verdict::Consistent)
            .map(|it| it.name.clone())
            .collect();
        notices.extend((!guessed.is_empty()).then_some(Notice::Guessed(guessed)));
        if let Some(traffic) = self.setting.world.http.as_ref().filter(|it| !it.exchanges.is_empty()) {
            report.scope.recorded_replies = !self.options.network;
            let notice = if self.options.network { Notice::LiveReplies } else { Notice::RecordedReplies };
            let has_missed = cells.iter().any(|cell| live::has_missed(cell.reruns.first()));
            notices.extend((!has_missed).then(|| notice(traffic.exchanges.len())));
        }
        let daemon = recorded.gaps.iter().find(|gap| gap.kind == GapKind::Daemon && !gap.is_of_prepare);
        let failure = Some(recorded.exit()).filter(|exit| *exit != Exit::Code(0));
        (report.scope.recording_failed, report.scope.left_a_daemon) = (failure.is_some(), daemon.is_some());
        let worst = Verdict::overall(counting().map(|outcome| outcome.verdict));
        if worst < Verdict::Inconclusive {
            notices.extend(
                failure
                    .map(Notice::RecordingFailed)
                    .into_iter()
                    .chain(daemon.cloned().map(|gap| Notice::LeftToDaemon(gap, self.command()))),
            );
        } else {
            notices.extend(self.last_words(cells)?);
        }
        if worst == Verdict::Inconclusive {
            let unrepeated = cells.iter().find(|cell| cell.reruns.is_unrepeated());
            notices.extend(unrepeated.map(|cell| Notice::NotRepeated { seconds: cell.reruns.first().run.usage.time }));
            notices.extend(self.by_chance(counting()));
        }
        let is_idle = |run: &Run| {
            run.stdout.size + run.stderr.size == 0
                && run.outputs.values().all(|it| it.content().is_none_or(|it| it.size == 0))
        };
        if let Some(exit) = report
            .outcomes
            .first_mut()
            .filter(|_| daemon.is_some() && worst < Verdict::Inconclusive && recorded.runs.iter().all(is_idle))
        {
            exit.overrule(
                Verdict::Inconclusive,
                Some("is all that was recorded: the work was left to a daemon".into()),
            );
        }
        // A change that did nothing says nothing about what it would have done.
        for key in self.stage.cannot_apply.iter().filter(|_| worst < Verdict::Inconclusive) {
            let outcome = Outcome::new(OutcomeId::Figure(key.to_string()), Verdict::Inconclusive);
            report.outcomes.push(Outcome {
                detail: Some("could not be changed".into()),
                is_of_setting: true,
                ..outcome
            });
            notices.push(Notice::CannotApply(key.clone()));
        }
        let counting = report.outcomes.iter().filter(|outcome| outcome.counts).map(|outcome| outcome.verdict);
        let at_best = if report.scope.unconfirmed > 0 { Verdict::Consistent } else { Verdict::Identical };
        report.verdict = Verdict::overall(counting).max(at_best);
        report.notes.extend(notices.into_iter().map(Note::from));
        Ok(())
    }

    /// Of the first cell that has failed in another way than it did when recorded.
    fn last_words(&self, cells: &[Cell]) -> Result<Option<Notice>> {
        let runs = cells
            .iter()
            .filter(|cell| !live::has_missed(cell.reruns.first()))
            .map(|cell| (&cell.reruns.first().run, self.setting.recorded.run_of(cell.reruns.slot.cell)));
        let mut failed =
            runs.filter(|(run, recorded)| run.exit != Exit::Code(0) && recorded.is_some_and(|it| it.exit != run.exit));
        let Some((run, _)) = failed.find(|(run, _)| run.stderr.size > 0) else { return Ok(None) };
        let text = self.meter.read(run.stderr)?;
        let lines = text.lines().rev().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).take(LAST_LINES);
        let mut lines: Vec<_> = lines.map(|line| shortened(&path::text(line), 200)).collect();
        lines.reverse();
        Ok(Some(Notice::LastWords(lines.join(" | "))))
    }

    fn by_chance<'o>(&self, counting: impl Iterator<Item = &'o Outcome>) -> Option<Notice> {
        let varying: Vec<_> = counting.filter(|outcome| outcome.is_by_chance).collect();
        let file = |outcome: &&Outcome| if let OutcomeId::File(name) = &outcome.id { Some(name.clone()) } else { None };
        if let Some(files) = varying.iter().map(file).collect::<Option<Vec<_>>>() {
            return (!files.is_empty()).then_some(Notice::FilesByChance(files));
        }
        let numbers = varying.iter().filter(|outcome| file(outcome).is_none()).flat_map(|outcome| &outcome.readings);
        let label =
            numbers.filter(|it| it.is_chance).map(|it| it.change.label.clone()).rfind(|label| !label.is_empty());
        Some(Notice::PrintedByChance { label, command: self.command() })
    }

    fn command(&self) -> Typed {
        let world = &self.setting.recorded_world;
        let own = world.process.args.iter().skip(world.image.as_ref().map_or(0, |image| image.entry_point.len()));
        Typed {
            image: world.image.as_ref().map(|image| image.name.clone()),
            words: own.map(|word| path::text(word)).collect(),
        }
    }
}
