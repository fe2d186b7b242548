use serde_json::json;

use super::{Context, Status};
use crate::error::Result;
use crate::privacy::forget_searches;
use crate::session::Watcher;
use crate::text::{count, size};

pub fn run(context: &Context) -> Result<Status> {
    let store = context.store()?;
    context.progress.step("collecting");
    forget_searches(&store);
    #[cfg(target_os = "linux")]
    let journals = sweep_after_runs(&store);
    #[cfg(not(target_os = "linux"))]
    let journals = Vec::<String>::new();
    let freed = store.gc()?;
    let report =
        json!({ "objects": freed.objects, "bytes": freed.bytes, "postponed": freed.postponed, "journals": journals });
    context.out.show(&report, |page| {
        page.line(if freed.postponed {
            "another command is using the store, so no object was removed; run `evarc gc` again when it has ended"
                .into()
        } else {
            format!("freed {}, {}", count(freed.objects as usize, "object"), size(freed.bytes))
        });
        journals.iter().for_each(|folder| page.line(format!("kept for --resume: {folder}")));
    })?;
    Ok(Status::Yes)
}

/// Returns the journals that stay.
#[cfg(target_os = "linux")]
fn sweep_after_runs(store: &crate::Store) -> Vec<String> {
    use crate::linux::sandbox::{Base, scratch};

    Base::clear_cache(store);
    scratch::sweep();
    crate::session::journal::sweep(store).iter().map(|folder| folder.display().to_string()).collect()
}
