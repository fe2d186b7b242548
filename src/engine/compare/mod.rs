//! Which of two bundles did better, and what besides the subject could account for it.

#[cfg(target_os = "linux")]
mod control;
mod harness;
mod subject;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::time::Duration;

use serde::Serialize;

use subject::Subject;

use crate::error::{Error, Result};
use crate::formula;
use crate::judge::figures::{self, Pairing, Standing};
use crate::model::component::{self, Equivalence, Key};
use crate::model::judgement::{Difference, Note};
use crate::model::notice::{Notice, Whose};
use crate::model::{Bundle, Evaluation, Layer, NODE, Sample, SampleKind, Verdict, same_machine_kind};
use crate::session::workspace::Workspace;
use crate::session::{Changes, Meter, Slot};
use crate::store::Found;
use crate::text::some_of;

pub struct CompareOptions {
    /// Globs over component names.
    pub subject: Vec<String>,
    /// Present to run both subjects in A's world, with these settings.
    pub control: Option<Control>,
}

pub struct Control {
    /// For both sides.
    pub changes: Changes,
    /// How many rounds to run at least.
    pub trials: Option<u32>,
    pub budget: Option<Duration>,
    /// All that is asked is whether B is worse, which it is not if the two worlds are the same.
    pub accepts_same_worlds: bool,
}

#[derive(Serialize)]
pub struct CompareReport {
    /// With the subject's components left out.
    pub equivalence: Equivalence,
    /// The components in which the subjects differ.
    pub subject: Vec<Difference>,
    pub confounders: Vec<String>,
    /// The confounders with their values; after a control run, those that it removed.
    pub differences: Vec<Difference>,
    /// The id of the bundle that holds a control run.
    pub control: Option<String>,
    #[serde(flatten)]
    pub figures: figures::Comparison,
    /// For the results of a harness.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overall: Vec<harness::Overall>,
    pub notes: Vec<Note>,
}

pub fn compare(workspace: &Workspace, a: &Found, b: &Found, options: &CompareOptions) -> Result<CompareReport> {
    let named = b.bundle.evaluation.as_ref().zip(a.bundle.evaluation.as_ref()).map(|(b, a)| b.named_like(a));
    let renamed = named.filter(|named| Some(named) != b.bundle.evaluation.as_ref() && options.control.is_none());
    let renamed =
        renamed.map(|named| Found { id: b.id, bundle: Bundle { evaluation: Some(named), ..b.bundle.clone() } });
    let b = renamed.as_ref().unwrap_or(b);
    let subject = Subject::new(&options.subject, [&a.bundle, &b.bundle])?;
    let (mut own, mut others) = subject.divide(component::compare(&a.bundle, &b.bundle)?);
    let is_harness = harness::applies(&a.bundle, &b.bundle);
    if is_harness && options.control.is_none() {
        harness::set_apart(&mut own, &mut others);
    }
    let differences: Vec<_> = Difference::all_of(&others).into_iter().chain(subject::one_sided(&others)).collect();
    let mut notes = Vec::new();
    if own.differences.is_empty() && own.one_sided.is_empty() && !options.subject.is_empty() {
        notes.push(Notice::SameSubject.into());
    }
    #[cfg(target_os = "linux")]
    if let Some(settings) = &options.control {
        if options.subject.is_empty() {
            return Err(Error::new("--control needs to know what the subject is")
                .with_hint("name its components with --subject; `evarc diff` lists those that differ"));
        }
        let (control, figures) = match control::mix(&a.bundle, &b.bundle, &subject, &own)? {
            Some(mixed) => control::run(workspace, [a, b], mixed, (&subject, &own), settings, &mut notes)
                .map(|(id, figures)| (Some(id), figures))?,
            None if settings.accepts_same_worlds => {
                notes = vec![Notice::SameWorlds.into()];
                Default::default()
            }
            None => return Err(same_worlds(&differences)),
        };
        let (equivalence, subject, confounders) = (Equivalence::Eec, Difference::all_of(&own), Vec::new());
        let overall = Vec::new();
        return Ok(CompareReport { equivalence, subject, confounders, differences, control, figures, overall, notes });
    }

    let withheld = component::withheld_by_either(&a.bundle, &b.bundle);
    if !withheld.is_empty() {
        notes.push(Notice::WithheldConfounders(withheld).into());
    }
    let ((of_a, samples_a), (of_b, samples_b)) =
        (measurements(workspace, &a.bundle)?, measurements(workspace, &b.bundle)?);
    let machines = a.bundle.world.as_ref().zip(b.bundle.world.as_ref());
    let nodes = of_a.machines.iter().chain(&of_b.machines).filter(|machine| machine.contains_key(NODE));
    let is_alike = |a, b| nodes.chain([b]).all(|other| same_machine_kind(a, other));
    let pairing = match machines.map(|(a, b)| is_alike(&a.hardware, &b.hardware)) {
        Some(true) => Pairing::OtherSession,
        Some(false) => Pairing::OtherHardware,
        None => harness::pairing(&a.bundle, &b.bundle, &subject, &mut notes),
    };
    for (whose, evaluation, samples) in [(Whose::A, &of_a, &samples_a), (Whose::B, &of_b, &samples_b)] {
        let mixture = formula::mixture(evaluation, samples.iter().filter(|sample| sample.kind == SampleKind::Trial));
        notes.extend(mixture.map(|mixture| Notice::MixedMachines { whose, mixture }.into()));
    }
    let mut figures = figures::compare((&of_a, &samples_a), (&of_b, &samples_b), pairing)?;
    if is_harness {
        harness::mark_other_work(&mut figures.outcomes, &others);
    }
    let spoils_all =
        |it: &&Difference| it.layer <= Layer::Instance && !(is_harness && matches!(it.key(), Key::Instance(_)));
    if let Some(other_work) = differences.iter().find(spoils_all) {
        for compared in &mut figures.outcomes {
            compared.outcome.overrule(Verdict::Incomparable, None);
        }
        notes.push(Notice::OtherWork(other_work.key()).into());
    }
    if machines.is_none() {
        notes.extend(harness::advice(&figures));
    } else if !differences.is_empty()
        || figures.outcomes.iter().any(|outcome| outcome.standing() == Standing::Inconclusive)
    {
        let (has_confounders, has_subject) = (!differences.is_empty(), !options.subject.is_empty());
        notes.push(Notice::TwoSittings { has_confounders, has_subject }.into());
    }
    Ok(CompareReport {
        equivalence: match is_harness && figures.outcomes.is_empty() {
            true => Equivalence::None,
            false => others.equivalence().as_far_as_known(&a.bundle, &b.bundle),
        },
        overall: if is_harness { harness::overall(&figures.outcomes) } else { Vec::new() },
        subject: Difference::all_of(&own),
        confounders: differences.iter().map(|difference| difference.component.clone()).collect(),
        differences,
        control: None,
        figures,
        notes,
    })
}

fn same_worlds(others: &[Difference]) -> Error {
    let names = Vec::from_iter(others.iter().map(|difference| &difference.component));
    let hint = match names.is_empty() {
        true => "if the subject has changed, build it before you record".into(),
        false => {
            format!("build the subject before you record, or name what differs with --subject: {}", some_of(&names, 6))
        }
    };
    Error::new("with B's subject, A's world stays as it is, so one program would be compared with itself")
        .with_hint(hint)
}

/// A command that was recorded without trials has its one run.
fn measurements<'a>(workspace: &Workspace, bundle: &'a Bundle) -> Result<(Cow<'a, Evaluation>, Cow<'a, [Sample]>)> {
    let evaluation = bundle.evaluation_or_command();
    let (None, Some(world), Some(run)) = (&bundle.evaluation, &bundle.world, bundle.runs.first()) else {
        return Ok((evaluation, Cow::Borrowed(&bundle.samples)));
    };
    let slot = Slot { kind: SampleKind::Trial, cell: 0, round: 0 };
    let sample = Meter::new(&evaluation, workspace)?.measure_run(world, slot, run, Sample::default())?.sample;
    Ok((evaluation, Cow::Owned(vec![sample])))
}
