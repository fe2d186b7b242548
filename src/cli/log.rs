use serde::Serialize;

use super::{Context, Status};
use crate::error::Result;
use crate::model::{Exit, Kind, path};
use crate::store::Logged;
use crate::text::{command_line, local_time, shortened, timestamp, word};

const PAGE: usize = 20;

/// List the bundles in the store, newest first
#[derive(clap::Args)]
pub struct Args {
    /// List only this many [default: 20, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

#[derive(Serialize)]
struct Line {
    id: String,
    name: String,
    kind: Kind,
    created: String,
    command: Vec<String>,
    exit: Option<i32>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let most = args.limit.unwrap_or(if args.all || context.out.json { usize::MAX } else { PAGE });
    let mut bundles = context.store()?.newest(most.saturating_add(1))?;
    let (is_empty, has_more) = (bundles.is_empty(), bundles.len() > most);
    bundles.truncate(most);
    let line = |logged: &Logged| Line {
        id: logged.id.to_string(),
        name: logged.name.clone(),
        kind: logged.kind,
        created: timestamp(logged.created),
        command: logged.args.iter().map(|arg| path::text(arg)).collect(),
        exit: logged.exit.map(Exit::status),
    };
    let lines: Vec<_> = bundles.iter().map(line).collect();
    context.out.show(&lines, |page| {
        if is_empty {
            return page.line("The store is empty. Start with: evarc record -- CMD");
        }
        let rows = bundles.iter().zip(&lines).map(|(logged, line)| {
            let exit = logged.exit.map(|exit| exit.to_string()).unwrap_or_default();
            let command = shortened(&command_line(&line.command), 60);
            vec![logged.id.short(), local_time(logged.created), word(line.kind), line.name.clone(), exit, command]
        });
        page.table(&["id", "created", "kind", "name", "exit", "command"], rows);
    })?;
    if has_more && args.limit.is_none() {
        // On standard error, so that it is seen after `| grep` too.
        context.out.remark(&format!("these are the newest {PAGE}; `evarc log --all` lists the older ones too"));
    }
    Ok(Status::Yes)
}
