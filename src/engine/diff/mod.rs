//! What differs between two bundles, without running anything.

mod replies;

use std::io::Read;
use std::time::Duration;

use serde::Serialize;

use crate::error::Result;
use crate::model::component::{self, Equivalence, Key};
use crate::model::http::Traffic;
use crate::model::judgement::Difference;
use crate::model::{Bundle, path};
use crate::session::workspace::Workspace;

const LARGEST_TEXT: u64 = 1 << 20;
const MOST_PATCHES: usize = 200;
const PATCH_LINES: usize = 24;
const PATIENCE: Duration = Duration::from_millis(200);

/// How two bundles differ. It serialises to what `evarc diff --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DiffReport {
    /// How far their evaluation conditions are the same.
    pub equivalence: Equivalence,
    /// By layer.
    pub differences: Vec<Change>,
    /// The files and packages that only the first used. The second says nothing about them.
    pub only_a: Vec<String>,
    /// Those that only the second used.
    pub only_b: Vec<String>,
    /// What either one withheld, and so may differ unseen.
    pub withheld: Vec<String>,
    /// One holds measurements only, so that its code, inputs and settings are unknown.
    pub is_partial: bool,
}

/// A difference with its details.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The component and its two values.
    #[serde(flatten)]
    pub difference: Difference,
    /// For a package: the paths in which it differs.
    pub files: Vec<String>,
    /// For a text file of the project: the beginning of a unified diff. For requests: the replies that differ.
    pub patch: Option<String>,
}

impl DiffReport {
    /// Whether nothing at all differs.
    pub fn is_empty(&self) -> bool {
        self.differences.is_empty() && self.only_a.is_empty() && self.only_b.is_empty()
    }
}

pub fn diff(workspace: &Workspace, a: &Bundle, b: &Bundle) -> Result<DiffReport> {
    let comparison = component::compare(a, b)?;
    let exchanges = [a, b].map(|bundle| bundle.traffic().map(Traffic::by_key).unwrap_or_default());
    let mut patches = 0;
    let change = |it: &component::Difference| {
        let patch = match &it.key {
            Key::File(name) if !name.starts_with(b"/") && patches < MOST_PATCHES => patch(workspace, [a, b], name),
            Key::Http(_) if patches < MOST_PATCHES => {
                let [a, b] = exchanges.each_ref().map(|side| side.get(&it.key));
                a.zip(b).map(|(a, b)| replies::patch([a, b], &workspace.staging))
            }
            _ => None,
        };
        patches += usize::from(patch.is_some());
        Change { difference: it.into(), files: it.files.iter().map(|file| path::text(file)).collect(), patch }
    };
    let is_of_a = |key: &&Key| {
        a.world.as_ref().is_some_and(|world| match key {
            Key::Package(name) => world.packages.contains_key(name),
            Key::File(name) => world.files.contains_key(&path::absolute(&world.project, name)),
            _ => false,
        })
    };
    let (only_a, only_b): (Vec<_>, Vec<_>) = comparison
        .one_sided
        .iter()
        .map(|(key, _)| key)
        .filter(|key| !matches!(key, Key::Hardware(_)))
        .partition(is_of_a);
    let [only_a, only_b] = [only_a, only_b].map(|keys| keys.into_iter().map(Key::to_string).collect());
    let differences = comparison.differences.iter().filter(|it| !it.is_leftover).map(change).collect();
    Ok(DiffReport {
        equivalence: comparison.equivalence().as_far_as_known(a, b),
        is_partial: a.world.is_none() || b.world.is_none(),
        differences,
        only_a,
        only_b,
        withheld: component::withheld_by_either(a, b),
    })
}

/// `None` unless both sides have it as text.
fn patch(workspace: &Workspace, bundles: [&Bundle; 2], name: &[u8]) -> Option<String> {
    let read = |bundle: &Bundle| {
        let world = bundle.world.as_ref()?;
        let content = world.files.get(&path::absolute(&world.project, name))?.content();
        let mut text = Vec::new();
        workspace.staging.open(content.filter(|it| it.size <= LARGEST_TEXT)?).ok()?.read_to_end(&mut text).ok()?;
        (!text.contains(&0)).then(|| path::text(&text))
    };
    let (a, b) = (read(bundles[0])?, read(bundles[1])?);
    let whole = similar::TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(&a, &b)
        .unified_diff()
        .context_radius(1)
        .to_string();
    let mut lines: Vec<_> = whole.split_terminator('\n').map(String::from).collect();
    if lines.len() > PATCH_LINES {
        let more = format!("... {} more lines", lines.len() - PATCH_LINES);
        lines.splice(PATCH_LINES.., [more]);
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}
