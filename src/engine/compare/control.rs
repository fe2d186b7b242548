//! Puts B's subject into A's world, and runs both in the same shuffled rounds.

use super::Control;
use super::subject::Subject;
use crate::error::{Error, Result};
use crate::judge::figures::{self, Pairing, Standing};
use crate::model::component::{Comparison, Key};
use crate::model::hybrid::{Hybrid, Swap};
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Bundle, Evaluation, Sample, SampleKind, Verdict, path};
use crate::session::explorer::{given_components, still_withheld, unlike_quantities};
use crate::session::prepare::prepare_again;
use crate::session::runner::{Observation, Probe};
use crate::session::stage::Stage;
use crate::session::workspace::{Workspace, world_of};
use crate::session::{Assessment, Changes, Meter, RunLog, Session, Slot, Variant, thin};
use crate::stats::LOOKS;
use crate::store::Found;

/// Returns the id of the bundle that holds the trials, and how B's subject stands to A's. `mixed` is from `mix`.
pub fn run(
    workspace: &Workspace,
    [a, b]: [&Found; 2],
    mixed: Bundle,
    (subject, own): (&Subject, &Comparison),
    Control { changes, trials, budget, .. }: &Control,
    notes: &mut Vec<Note>,
) -> Result<(String, figures::Comparison)> {
    let evaluations = [&a.bundle, &mixed].map(Bundle::evaluation_or_command);
    let of_b = b.bundle.evaluation_or_command();
    let meters = [
        Meter::new(&evaluations[0], workspace)?.or_reading_as(&of_b),
        Meter::new(&evaluations[1], workspace)?.or_reading_as(&of_b),
    ];
    thin::find_both_versions(workspace, [world_of(&a.bundle)?, world_of(&mixed)?], &changes.with)?;
    let mut stages = [Stage::set(workspace, &a.bundle, changes)?, Stage::set(workspace, &mixed, changes)?];
    if let Some(obstacle) = stages[1].obstacles(&mixed).first() {
        return Err(Error::new(format!("the trials cannot run, since a recorded command {obstacle}"))
            .with_hint("--with supplies a file, and --network opens this machine's network"));
    }
    if stages[0].is_changed {
        prepare_again(workspace, &a.bundle, &meters[0], &mut stages[0], changes, changes.host, notes)?;
    }
    let project = stages[1].world.project.clone();
    let files = own.differences.iter().filter_map(|it| if let Key::File(name) = &it.key { Some(name) } else { None });
    stages[1].supplied.extend(files.map(|name| path::absolute(&project, name)));
    let prepared = prepare_again(workspace, &a.bundle, &meters[1], &mut stages[1], changes, changes.host, notes)?;
    if let Some(product) = subject.unnamed_product()?.filter(|_| prepared.is_none()) {
        return Err(Error::new(format!("`prepare` cannot be repeated here, and the {product} that it made differs"))
            .with_hint(format!("add --subject {product} to take it from B as it is")));
    }
    let mut fresh = Vec::new();
    for (cell, ran) in meters[0].cells().zip(warm_up(workspace, &a.bundle, &stages[0], &meters[0], "A", false)?) {
        fresh.push(meters[0].measure(&stages[0].world, Slot::warm_up(cell), &ran)?.sample);
    }
    let firsts = warm_up(workspace, &a.bundle, &stages[1], &meters[1], "in A's world, B's subject", changes.host)?;

    let evaluation = evaluations[1].is_matrix().then(|| evaluations[1].clone().into_owned());
    let with_subject = Variant { evaluation, ..stages[1].variant() };
    let mut session = Session::of_pair(workspace, &meters[0], &a.bundle, Some(&stages[0]), with_subject);
    session.schedule.budget = budget.or(session.schedule.budget);
    let first_look = trials.unwrap_or(meters[0].recorded_rounds(&a.bundle.samples).max(LOOKS[0]));
    let mut figures = session.settle(|log| assess([&evaluations[0], &evaluations[1]], first_look, log))?;
    let samples = std::mem::take(&mut session.log.samples);

    fresh.extend(samples.iter().filter(|sample| sample.kind == SampleKind::Control).cloned());
    let unlike = unlike_quantities(&meters[0], &stages[0].world, &a.bundle.samples, &fresh);
    if !unlike.is_empty() {
        doubt(&mut figures, &unlike, &a.bundle, changes, notes);
    }

    workspace.watcher.step("saving the trials");
    let parent =
        Found { id: a.id, bundle: Bundle { evaluation: Some(evaluations[1].clone().into_owned()), ..mixed.clone() } };
    let mut bundle = stages[1].bundle(workspace, &parent, &prepared.iter().chain(&firsts).collect::<Vec<_>>())?;
    bundle.parents.extend((b.id != a.id).then_some(b.id));
    bundle.samples = samples;
    [a, b].into_iter().try_for_each(|found| workspace.keep_parent(found))?;
    Ok((workspace.commit(bundle, &stages[1].runner.secrets)?.id.to_string(), figures))
}

fn assess([a, b]: [&Evaluation; 2], first_look: u32, log: &RunLog) -> Result<Assessment<figures::Comparison>> {
    if log.rounds < first_look && !log.rounds_have_ended {
        return Ok(Assessment::WantsRounds(first_look));
    }
    let controls = log.samples.iter().filter(|sample| sample.kind == SampleKind::Control);
    let of_a: Vec<_> = controls.map(|sample| Sample { kind: SampleKind::Trial, ..sample.clone() }).collect();
    let figures = figures::compare((a, &of_a), (b, &log.samples), Pairing::ByRound)?;
    let next_look = figures.next_look.filter(|_| !log.rounds_have_ended);
    Ok(next_look.map_or(Assessment::Settled(figures), Assessment::WantsFurtherRounds))
}

/// A's world gave other numbers than it did when recorded. The verdicts stand only if that was asked for.
fn doubt(
    figures: &mut figures::Comparison,
    unlike: &[(String, String)],
    a: &Bundle,
    changes: &Changes,
    notes: &mut Vec<Note>,
) {
    notes.push(Notice::ControlUnlikeRecording(unlike.into()).into());
    let given = given_components(a, &changes.env, &changes.with);
    let withheld = still_withheld(a, &given);
    let is_asked_for = changes.host || changes.cpus.is_some() || given.iter().any(|name| !a.withheld.contains(name));
    if withheld.is_some() || !is_asked_for {
        for compared in figures.outcomes.iter_mut().filter(|compared| compared.standing() != Standing::Incomparable) {
            compared.outcome.overrule(Verdict::Inconclusive, Some("A does not run here as it was recorded".into()));
        }
    }
    notes.extend(withheld);
}

/// A's bundle with B's subject in it. `None` if that changes nothing that a run could notice.
pub fn mix(a: &Bundle, b: &Bundle, subject: &Subject, own: &Comparison) -> Result<Option<Bundle>> {
    let hybrid = Hybrid::new(a, b)?;
    let is_own = |swap: &Swap| match swap.key() {
        Some(key) => subject.owns(key, hybrid.layer(swap)),
        None => subject.has(&swap.to_string()),
    };
    let swaps: Vec<Swap> = hybrid.swaps().into_iter().filter(is_own).collect();
    let mut mixed = Bundle { world: Some(hybrid.world(&swaps)), ..a.clone() };
    mixed.gaps.extend(b.gaps.iter().filter(|gap| !a.gaps.contains(gap)).cloned());
    mixed.withheld.extend(b.withheld.iter().filter(|name| !a.withheld.contains(name)).cloned());
    for key in own.differences.iter().map(|difference| &difference.key) {
        let is_swapped = swaps.iter().any(|swap| swap.key() == Some(key));
        let evaluations = mixed.evaluation.as_mut().zip(b.evaluation.as_ref());
        if !is_swapped
            && !matches!(key, Key::Git(_))
            && (matches!(key, Key::Factor(_)) || !evaluations.is_some_and(|(own, other)| own.take(key, other)))
        {
            return Err(Error::new(format!("{key} cannot be carried into A's world"))
                .with_hint("narrow --subject to files, packages, arguments, variables or the lines of a subject"));
        }
    }
    let is_felt = |swap: &Swap| hybrid.difference(swap).is_none_or(|difference| !difference.is_leftover);
    Ok((swaps.iter().any(is_felt) || mixed.evaluation != a.evaluation).then_some(mixed))
}

/// A cell that ended well when A was recorded has to do so now.
fn warm_up(
    workspace: &Workspace,
    a: &Bundle,
    stage: &Stage,
    meter: &Meter,
    side: &str,
    is_traced: bool,
) -> Result<Vec<Observation>> {
    let run = |cell| {
        workspace.watcher.step(&a.outcome_name("warming up", Some(cell)));
        let job = stage.job(meter, Slot::warm_up(cell));
        let mut ran =
            stage.runner.run_job(&stage.world, &job, if is_traced { Probe::Traced } else { Probe::Plain }, 0)?;
        if ran.run.exit.status() != 0 && a.run_of(cell).is_some_and(|recorded| recorded.exit.status() == 0) {
            let error = stage.runner.secrets.mask_error(&meter.failure_of(side, &ran)?);
            return Err(
                error.with_hint("--subject has to name all that the subject needs; `evarc diff` lists what differs")
            );
        }
        ran.run.cell = meter.evaluation.is_matrix().then_some(cell);
        Ok(ran)
    };
    meter.cells().map(run).collect()
}
