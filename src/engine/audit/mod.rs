//! Looks for faults of method in a bundle, and evaluates the evaluation.

mod axioms;
mod inputs;
mod luck;
mod overlap;
mod replays;
mod rows;

use serde::Serialize;

pub use self::axioms::{Axiom, Standing};
pub use crate::audit::{Agreement, Finding};
use crate::audit::{Case, Rule, as_matrix};
use crate::error::Result;
use crate::model::{Bundle, GapKind, Node, path};
use crate::session::Workspace;
use crate::store::Found;

/// It serialises to what `evarc audit --json` prints.
#[derive(Clone, Debug, Serialize)]
pub struct AuditReport {
    pub bundle: String,
    /// None for a sound study.
    pub findings: Vec<Finding>,
    /// The five axioms of evaluation, in their order.
    pub axioms: Vec<Axiom>,
    /// Agreement between rounds and between replays. A figure that the bundle cannot give is left out.
    pub reliability: Vec<Agreement>,
    /// Agreement of rankings between quantities, instances and factor levels.
    pub validity: Vec<Agreement>,
    /// What could not be checked, and why.
    pub notes: Vec<String>,
}

pub fn audit(workspace: &Workspace, found: &Found) -> Result<AuditReport> {
    let bundle = &found.bundle;
    let (mut findings, mut reliability, mut validity, mut notes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let replays = replays::others_of(workspace, found, &mut notes)?;
    let evaluation = &as_matrix(bundle.evaluation_or_command());
    notes.extend(evaluation.origin.iter().flat_map(|origin| origin.notes.clone()));
    if bundle.evaluation.is_some() {
        let case = Case::new(evaluation, &bundle.samples)?;
        findings =
            case.findings(&bundle.world.as_ref().map(|world| inputs::fixed(evaluation, world)).unwrap_or_default());
        findings.extend(overlap::train_test_overlap(workspace, evaluation, bundle.world.as_ref(), &mut notes));
        reliability = case.reliability(&replays.iter().map(|replay| &replay.samples[..]).collect::<Vec<_>>());
        validity = case.validity();
    } else {
        notes.push("it is one run without trials, so only its capture and its replays were checked".into());
    }
    reliability.extend(replays::outputs_agree(workspace, bundle, &replays, &mut notes));
    findings.extend(luck::one_draw(bundle, evaluation, &replays));
    findings.extend(incomplete_capture(bundle));
    findings.sort_by_key(|finding| finding.rule);
    let axioms = axioms::of(bundle, evaluation, &findings);
    Ok(AuditReport { bundle: found.id.to_string(), findings, axioms, reliability, validity, notes })
}

/// A withheld variable is no finding, since most go unread; nor is an unknown version, since the files are held.
fn incomplete_capture(bundle: &Bundle) -> Option<Finding> {
    let gaps = bundle.gaps.iter().filter(|gap| gap.kind != GapKind::Metadata);
    let withheld = bundle.world.iter().flat_map(|world| {
        let files = world.files.iter().filter(|(_, entry)| entry.node == Node::Withheld);
        files.map(|(file, _)| format!("the run read {}, which is withheld", path::shown(file, &world.project)))
    });
    let evidence = gaps.map(|gap| format!("capture has a gap: {gap}")).chain(withheld).collect();
    Rule::IncompleteCapture.finding(evidence, "a replay may differ for a reason that cannot be traced to any component")
}
