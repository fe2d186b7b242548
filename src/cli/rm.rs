use serde_json::json;

use super::{Context, Status};
use crate::error::Result;

/// Remove bundles from the store; `gc` then frees their space
#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let store = context.store()?;
    let find = |bundle: &String| match store.find(bundle) {
        Err(_) if std::path::Path::new(bundle).is_file() => {
            store.find(&store.stage()?.resolve(bundle.as_ref())?.id.to_string())
        }
        found => found,
    };
    let mut ids = args.bundles.iter().map(find).collect::<Result<Vec<_>>>()?;
    ids.sort();
    ids.dedup();
    ids.iter().try_for_each(|id| store.remove(*id))?;
    let report = json!({ "removed": ids.iter().map(ToString::to_string).collect::<Vec<_>>() });
    context.out.show(&report, |page| ids.iter().for_each(|id| page.line(format!("removed {}", id.short()))))?;
    Ok(Status::Yes)
}
