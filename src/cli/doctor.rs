use super::output::{BAD, BOLD, DOUBTFUL, GOOD};
use super::{Context, Status};
use crate::engine::doctor;
use crate::error::Result;

pub fn run(context: &Context) -> Result<Status> {
    let diagnosis = doctor::diagnose(context.store());
    context.out.show(&diagnosis, |page| {
        for check in &diagnosis.checks {
            let (style, state) = if check.ok { (GOOD, "works") } else { (BAD, "fails") };
            page.row(style, state, format!("{}: {}", check.name, check.detail));
            if let Some(fix) = &check.fix {
                page.row(BOLD, "hint", fix);
            }
        }
        diagnosis.isolation.iter().filter_map(|it| it.caveat()).for_each(|caveat| page.row(DOUBTFUL, "note", caveat));
    })?;
    Ok(if diagnosis.ok { Status::Yes } else { Status::No })
}
