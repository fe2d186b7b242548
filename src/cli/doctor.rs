use super::output::{BAD, BOLD, GOOD};
use super::{Context, Status};
use crate::engine::doctor;
use crate::error::Result;

pub fn run(context: &Context) -> Result<Status> {
    let diagnosis = doctor::diagnose(context.store());
    context.out.show(&diagnosis, |page| {
        for check in &diagnosis.checks {
            let (style, state) = if check.ok { (GOOD, "works") } else { (BAD, "fails") };
            page.row(style, state, format!("{}: {}", check.name, check.detail));
            check.fix.iter().for_each(|fix| page.row(BOLD, "hint", fix));
        }
    })?;
    Ok(if diagnosis.ok { Status::Yes } else { Status::No })
}
