//! A fault of method, with all that a reader needs to weigh it and mend it.

use serde::Serialize;

use crate::text::count;

const EVIDENCE_KEPT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    MeanOfRatios,
    TrainTestOverlap,
    SingleInstance,
    TooFewTrials,
    LuckyDraw,
    UnresolvedRanking,
    Confounded,
    Unstable,
    MissingCells,
    IncompleteCapture,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    /// What is wrong, in one sentence.
    pub detail: String,
    /// The facts of this bundle that show it.
    pub evidence: Vec<String>,
    /// What it does to the conclusion.
    pub effect: String,
    pub fix: String,
    /// Where the literature treats it.
    pub source: String,
}

impl Rule {
    /// A finding whose detail is the first piece of evidence; `None` without any.
    pub fn finding(self, mut evidence: Vec<String>, effect: impl Into<String>) -> Option<Finding> {
        let more = evidence.len().checked_sub(1)?;
        let detail = match more {
            0 => evidence[0].clone(),
            _ => format!("{} (and {})", evidence[0], count(more, "other case")),
        };
        if evidence.len() > EVIDENCE_KEPT {
            let rest = evidence.drain(EVIDENCE_KEPT..).count();
            evidence.push(format!("and {rest} more"));
        }
        let (fix, source) = (self.fix().into(), self.source().into());
        Some(Finding { rule: self, detail, evidence, effect: effect.into(), fix, source })
    }

    fn fix(self) -> &'static str {
        match self {
            Self::MeanOfRatios => "use `geomean(a / b)`, or `sum(a) / sum(b)` where the total has a meaning",
            Self::TrainTestOverlap => "split the data so that nothing that is tested on was trained on, and run again",
            Self::SingleInstance => "add inputs of other kinds and sizes as instances, several for each program",
            Self::TooFewTrials => {
                "run at least 5 trials, each in a process of its own: `trials = 10` or \"auto\", or `record -n 10`"
            }
            Self::LuckyDraw => "run at least 5 trials, each with its own seed, and report their mean with its interval",
            Self::UnresolvedRanking => "run more trials (`trials = \"auto\"`), or report a tie",
            Self::Confounded => {
                "run every subject on the same instances, levels and machine, in the shuffled rounds of one evarc.toml"
            }
            Self::Unstable => {
                "raise `warmup` for a warm-up; otherwise find what changes between trials and hold it still, or make \
                 it a factor"
            }
            Self::MissingCells => {
                "run what is missing, or report the failures and compare on the instances that every subject has"
            }
            Self::IncompleteCapture => {
                "fetch data in `prepare`, start servers with `serve`, and record again; tell reviewers what to supply"
            }
        }
    }

    fn source(self) -> &'static str {
        match self {
            Self::MeanOfRatios => "Amaral, \"The Problem with Averages\"; Church and Hestness, section 3.3",
            Self::TrainTestOverlap => "Amaral, \"Disregard to methodology when using automated learning\"",
            Self::SingleInstance => {
                "Zhan et al., section 3.3 (fifth axiom); Church and Hestness, section 3.2; Amaral, \"Evaluation of \
                 Feedback Directed Optimization\""
            }
            Self::TooFewTrials => "Zhan et al., section 4.4.7; Amaral, \"Issues\" of reproducibility",
            Self::LuckyDraw => "Zhan et al., sections 3.3 (second axiom) and 4.4.7",
            Self::UnresolvedRanking => "Zhan et al., section 4.3 (fourth principle)",
            Self::Confounded => "Zhan et al., sections 3.3 (fourth axiom), 3.4 and 3.5.5",
            Self::Unstable => "Zhan et al., sections 3.3 (second axiom) and 4.4.7",
            Self::MissingCells => "Zhan et al., sections 3.3 (fourth axiom) and 3.5.3",
            Self::IncompleteCapture => "Zhan et al., sections 3.3 (third axiom) and 4.3 (second principle)",
        }
    }
}
