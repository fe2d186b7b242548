//! Push and pull: which bundles move, and the report of what did.

use std::collections::HashSet;
use std::ffi::OsStr;

use serde::Serialize;

use crate::error::{Context, Error, Result};
use crate::model::Digest;
use crate::remote::{Downloaded, Link, Moved, Outcome, Pull, Push, Ref, Remote};
use crate::session::Workspace;
use crate::session::workspace::check;
use crate::store::Found;
use crate::text::some_of;

#[derive(Default, Serialize)]
pub struct Transfer {
    pub remote: String,
    /// The bundle that was asked for, if one was.
    pub id: Option<String>,
    pub name: Option<String>,
    /// Parents come before their children.
    pub bundles: Vec<Transferred>,
    #[serde(flatten)]
    pub moved: Moved,
    /// Of a file that was fetched from the web.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Transferred {
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Transfer {
    fn with(remote: impl ToString) -> Self {
        Self { remote: remote.to_string(), ..Self::default() }
    }

    fn add(&mut self, id: Digest, name: String, outcome: Outcome) {
        self.moved += outcome.moved;
        self.bundles.push(Transferred { id: id.to_string(), name, outcome });
    }

    fn asked_for(self, id: Digest) -> Self {
        let id = id.to_string();
        let name = self.bundles.iter().find(|bundle| bundle.id == id).map(|bundle| bundle.name.clone());
        Self { id: Some(id), name, ..self }
    }
}

/// Sends a bundle, after those of its ancestors that the store has.
pub fn push(workspace: &Workspace, bundle: &OsStr, address: &OsStr, force: bool) -> Result<Transfer> {
    let remote = Remote::at(address)?;
    let found = workspace.resolve(bundle)?;
    let push = || {
        workspace.watcher.step("reading the remote");
        let mut push = Push::begin(&remote, &workspace.staging, force)?;
        let mut report = Transfer::with(address.display());
        parents_first(found.id, &mut HashSet::new(), &mut |id, step| {
            if id != found.id && !workspace.store.has(id)? {
                let note = format!("the parent {} is not in this store, and was not pushed", id.short());
                report.notes.extend((step == Step::Finish && remote.read_ref(id)?.is_none()).then_some(note));
                return Ok(Vec::new());
            }
            let next = if id == found.id { found.clone() } else { workspace.resolve(id.to_string().as_ref())? };
            if step == Step::Finish {
                let name = workspace.store.kept_name(id)?.unwrap_or_else(|| next.bundle.name.clone());
                workspace.watcher.step(&format!("pushing {name}"));
                report.add(id, name.clone(), push.send(&next, &name)?);
            }
            Ok(next.bundle.parents)
        })?;
        Ok::<_, Error>(report.asked_for(found.id))
    };
    push().with_context(|| format!("cannot push to {}", address.display()))
}

#[derive(Default)]
pub struct PullOptions<'a> {
    /// `None` for all.
    pub bundle: Option<&'a OsStr>,
    pub name: Option<&'a str>,
    pub sha256: Option<&'a str>,
}

/// Keeps bundles of a remote, each after those of its ancestors that are there too.
pub fn pull(workspace: &Workspace, address: &OsStr, options: &PullOptions) -> Result<Transfer> {
    if let Some(link) = Link::parse(address)? {
        return pull_file(workspace, link, options);
    }
    if options.sha256.is_some() || options.name.is_some() && options.bundle.is_none() {
        return Err(Error::new("--sha256 needs a web address, and --name needs one bundle")
            .with_hint("to be sure of a bundle at a remote, name it by its whole id"));
    }
    let remote = Remote::at(address)?;
    pull_from(workspace, &remote, options, Transfer::with(address.display()))
        .with_context(|| format!("cannot pull from {}", address.display()))
}

fn pull_from(workspace: &Workspace, remote: &Remote, options: &PullOptions, mut report: Transfer) -> Result<Transfer> {
    workspace.watcher.step("reading the remote");
    let asked = options.bundle.map(|what| choose(workspace, remote, what)).transpose()?;
    let wanted = asked.clone().map_or_else(|| remote.refs(), |asked| Ok(vec![asked]))?;
    let mut pull = Pull::begin(remote, &workspace.staging)?;
    let mut visit = |id: Digest, step| {
        let listed = wanted.iter().find(|it| it.id == id).cloned();
        let Some(there) = listed.map_or_else(|| remote.read_ref(id), |listed| Ok(Some(listed)))? else {
            let note = format!("the parent {} is neither at the remote nor in this store", id.short());
            report.notes.extend((step == Step::Finish && !workspace.store.has(id)?).then_some(note));
            return Ok(Vec::new());
        };
        let action = || format!("{} ({})", there.name, id.short());
        workspace.watcher.step(&format!("pulling {}", action()));
        if step == Step::Look {
            return pull.parents(id).with_context(action);
        }
        let (is_asked, kept) = (asked.as_ref() == Some(&there), workspace.store.kept_name(id)?);
        let name = options.name.filter(|_| is_asked).or(kept.as_deref()).unwrap_or(&there.name);
        // Keeping a bundle again makes it the latest, which only the one that was asked for is to become.
        let keep = |found: &Found, moved: Moved| match is_asked || kept.is_none() || moved.objects > 0 {
            true => check(found).and_then(|()| workspace.staging.keep(found, Some(name))),
            false => Ok(()),
        };
        report.add(id, name.into(), pull.fetch(&there, keep).with_context(action)?);
        Ok(Vec::new())
    };
    let mut seen = HashSet::new();
    wanted.iter().try_for_each(|there| parents_first(there.id, &mut seen, &mut visit))?;
    Ok(match asked {
        Some(asked) => report.asked_for(asked.id),
        None => report,
    })
}

/// A thin bundle need not be at the remote itself: other bundles there may hold what it lacks.
fn choose(workspace: &Workspace, remote: &Remote, what: &OsStr) -> Result<Ref> {
    if let Some(there) = remote.find(&what.to_string_lossy())? {
        return Ok(there);
    }
    if let Ok(Found { id, bundle }) = workspace.staging.resolve(what)
        && !workspace.staging.left_out(id).is_empty()
    {
        return Ok(Ref { id, name: bundle.name, kind: bundle.kind, arrival: 0, thin: true });
    }
    let newest: Vec<_> = remote.refs()?.iter().rev().map(|it| format!("{} ({})", it.name, it.id.short())).collect();
    let hint =
        if newest.is_empty() { "it holds no bundle".into() } else { format!("it holds {}", some_of(&newest, 8)) };
    Err(Error::new(format!("no bundle there has the name or id `{}`", what.display())).with_hint(hint))
}

fn pull_file(workspace: &Workspace, mut link: Link, options: &PullOptions) -> Result<Transfer> {
    options.sha256.map(|hex| link.expect_sha256(hex)).transpose()?;
    options.bundle.map(|id| link.expect_id(&id.to_string_lossy())).transpose()?;
    let Downloaded { found, sha256, moved } = workspace.download(&link)?;
    let outcome = Outcome {
        new: !workspace.store.has(found.id)?,
        moved,
        lacking: workspace.staging.lacking(&found.bundle)?.len(),
    };
    workspace.staging.keep(&found, options.name)?;
    let mut report = Transfer { sha256: Some(sha256.to_string()), ..Transfer::with(&link) };
    report.add(found.id, workspace.store.kept_name(found.id)?.unwrap_or_default(), outcome);
    Ok(report.asked_for(found.id))
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// Say what the bundle's parents are.
    Look,
    /// Its parents are done.
    Finish,
}

/// Without recursion, since a stranger decides how long the line of ancestors is.
fn parents_first(
    id: Digest,
    seen: &mut HashSet<Digest>,
    visit: &mut dyn FnMut(Digest, Step) -> Result<Vec<Digest>>,
) -> Result<()> {
    let mut waiting = vec![(id, Step::Look)];
    while let Some((id, step)) = waiting.pop() {
        if step == Step::Finish {
            visit(id, step)?;
        } else if seen.insert(id) {
            waiting.push((id, Step::Finish));
            waiting.extend(visit(id, step)?.into_iter().map(|parent| (parent, Step::Look)));
        }
    }
    Ok(())
}
