//! How a bundle stands on the five axioms of evaluation (Zhan et al., section 3.3).

use serde::Serialize;

use crate::audit::{Finding, Rule};
use crate::model::{Bundle, Evaluation};
use crate::text::count;

#[derive(Clone, Debug, Serialize)]
pub struct Axiom {
    /// From 1.
    pub number: usize,
    pub name: &'static str,
    pub standing: Standing,
    pub detail: String,
    /// The rules whose findings stand against it.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Met,
    Unmet,
    /// The bundle holds nothing to tell by.
    Untested,
}

const AXIOMS: [(&str, &[Rule]); 5] = [
    ("essence of composite evaluation metrics", &[Rule::MeanOfRatios]),
    ("true evaluation outcomes", &[Rule::TooFewTrials, Rule::LuckyDraw, Rule::UnresolvedRanking, Rule::Unstable]),
    ("evaluation traceability", &[Rule::IncompleteCapture]),
    ("comparable evaluation outcomes", &[Rule::Confounded, Rule::MissingCells]),
    ("consistent evaluation outcomes", &[Rule::TrainTestOverlap, Rule::SingleInstance]),
];

pub fn of(bundle: &Bundle, evaluation: &Evaluation, findings: &[Finding]) -> Vec<Axiom> {
    let axiom = |(index, (is_tested, detail)): (usize, (bool, String))| {
        let (name, own) = AXIOMS[index];
        let against: Vec<&Finding> = findings.iter().filter(|finding| own.contains(&finding.rule)).collect();
        let mut rules: Vec<Rule> = against.iter().map(|finding| finding.rule).collect();
        rules.dedup();
        let (standing, detail) = match against.first() {
            Some(finding) => (Standing::Unmet, finding.detail.clone()),
            None => (if is_tested { Standing::Met } else { Standing::Untested }, detail),
        };
        Axiom { number: index + 1, name, standing, detail, rules }
    };
    grounds(bundle, evaluation).into_iter().enumerate().map(axiom).collect()
}

/// For each axiom, whether the bundle can speak for it, and with what.
fn grounds(bundle: &Bundle, evaluation: &Evaluation) -> [(bool, String); 5] {
    let rounds = crate::judge::figures::first_look(&bundle.samples) as usize;
    let (subjects, values) = (evaluation.subjects.len(), evaluation.values.len());
    let instances =
        evaluation.cells.iter().filter_map(|cell| cell.instance).collect::<std::collections::BTreeSet<_>>().len();
    let met = |detail: String| (true, detail);
    let untested = |detail: &str| (false, detail.to_owned());
    [
        match values {
            0 => met("there is no composite metric: every figure is a measured quantity".into()),
            _ => met(format!("a stated value function defines each composite metric ({values} in all)")),
        },
        match rounds {
            1 => untested("one run cannot show that an outcome has one true value"),
            _ => met(format!("the outcomes hold steady over {rounds} rounds")),
        },
        match &bundle.world {
            Some(_) => met("the evaluation condition is recorded, so a difference can be traced to a component".into()),
            None => {
                untested("only measurements are held, so a difference cannot be traced to the evaluation condition")
            }
        },
        match (subjects, &bundle.world) {
            (0 | 1, _) => untested("there is one subject, and nothing to compare it with"),
            (_, Some(_)) => met(format!("{subjects} subjects ran under equivalent evaluation conditions")),
            (_, None) => {
                untested("the subjects share their instances, but the rest of their conditions is not recorded")
            }
        },
        match instances {
            0 | 1 => untested("one input is no sample of a population of conditions"),
            _ => met(format!(
                "the outcomes rest on {}; `evarc sample` shows how fast they converge",
                count(instances, "instance")
            )),
        },
    ]
}
