use std::ffi::OsString;

use super::output::{BAD, BOLD, DIM, GOOD, Page};
use super::{Context, Status};
use crate::engine::audit::{self, AuditReport, Finding, Standing};
use crate::error::Result;
use crate::text::{count, word};

/// Look for faults of method in an evaluation
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let workspace = context.workspace()?;
    let report = audit::audit(&workspace, &workspace.resolve(&args.bundle)?)?;
    context.out.show(&report, |page| write(&report, page))?;
    Ok(if report.findings.is_empty() { Status::Yes } else { Status::No })
}

fn write(report: &AuditReport, page: &mut Page) {
    report.findings.iter().for_each(|finding| write_finding(finding, page));
    for axiom in &report.axioms {
        let (style, detail) = match axiom.standing {
            Standing::Met => (GOOD, axiom.detail.clone()),
            Standing::Unmet => (BAD, format!("see {}", axiom.rules.iter().map(word).collect::<Vec<_>>().join(", "))),
            Standing::Untested => (DIM, axiom.detail.clone()),
        };
        page.row(style, &word(axiom.standing), format!("axiom {}, {}: {detail}", axiom.number, axiom.name));
    }
    for (label, figures) in [("reliability", &report.reliability), ("validity", &report.validity)] {
        for it in figures {
            page.row(BOLD, label, format!("{:5.2}  {} between {}: {}", it.value, it.of, word(it.between), it.detail));
        }
    }
    report.notes.iter().for_each(|note| page.row(DIM, "note", note));
    match report.findings.len() {
        0 => page.row(GOOD, "audit", "no finding"),
        findings => page.row(BAD, "audit", count(findings, "finding")),
    }
}

fn write_finding(finding: &Finding, page: &mut Page) {
    page.row(BAD, &word(finding.rule), &finding.detail);
    for fact in finding.evidence.iter().filter(|fact| !finding.detail.starts_with(*fact)) {
        page.row(DIM, "  evidence", fact);
    }
    for (label, text) in [("  effect", &finding.effect), ("  fix", &finding.fix), ("  source", &finding.source)] {
        page.row(DIM, label, text);
    }
    page.line("");
}
