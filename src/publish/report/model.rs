//! Gathers all that a report shows.

use std::io::Read;

use super::pictures::Pictures;
use crate::engine::audit::{self, AuditReport};
use crate::engine::lineage::{self, Lineage};
use crate::engine::show::{self, Summary};
use crate::error::Result;
use crate::formula;
use crate::model::judgement::{Difference, Judgement};
use crate::model::{Blob, Bundle, Hardware, Kind, Sample, SampleKind, component};
use crate::session::Workspace;
use crate::store::{Found, Link};
use crate::text::timestamp;

const MOST_REPLAYS: u32 = 12;
const EXCERPT_BYTES: u64 = 4000;

pub struct ReportModel<'a> {
    pub bundle: &'a Bundle,
    pub summary: Summary,
    /// The bundle's own figures; of a replay, its parent's if the store has it.
    pub recorded: Option<formula::Summary>,
    /// The bundle itself if it is a replay, else its replays in the store, the newest first.
    pub replays: Vec<Replay>,
    pub has_more_replays: bool,
    /// The start of a single command's standard output and error, or why it cannot be shown.
    pub streams: Vec<(&'static str, Blob, Result<Vec<u8>>)>,
    pub audit: AuditReport,
    pub lineage: Lineage,
}

pub struct Replay {
    pub id: String,
    pub created: String,
    pub hardware: Hardware,
    /// `None` for one of an earlier release, and for the trials of `compare --control`.
    pub judgement: Option<Judgement>,
    /// Of a quick replay: how many instances it ran, and how many there are.
    pub subset: Option<(usize, usize)>,
    pub differences: Vec<Difference>,
    pub results: formula::Summary,
    /// What the recorded world gave in the replay's own rounds.
    pub control: Option<formula::Summary>,
    /// Without a judgement: each output, and whether it has the original's bytes.
    pub same_bytes: Vec<(String, bool)>,
    /// Empty for all but the newest replay, to keep the page small.
    pub pictures: Pictures,
}

impl<'a> ReportModel<'a> {
    pub fn gather(workspace: &Workspace, found: &'a Found) -> Result<Self> {
        let (staging, bundle) = (&workspace.staging, &found.bundle);
        let summary = Summary { lacking: bundle.lacks(&staging.left_out(found.id)), ..show::summarise(found)? };
        let mut lineage = lineage::ancestry(workspace, found)?;
        workspace.watcher.step("writing the report");
        // What cannot be loaded is named, and does not keep the rest from being shown.
        let mut kept = |id| staging.kept(id).map_err(|error| lineage.notes.push(error.to_string())).ok().flatten();
        let (mut replays, mut has_more_replays) = (Vec::new(), false);
        let pictures =
            |original: &Bundle, replay: &Bundle| Pictures::gather(original, replay, |blob| staging.open(blob));
        let recorded = if bundle.kind == Kind::Replay {
            let original = bundle.parents.first().copied().and_then(kept).map(|found| found.bundle);
            let pictures = original.as_ref().map(|original| pictures(original, bundle)).unwrap_or_default();
            replays.push(Replay { pictures, ..Replay::of(found, original.as_ref())? });
            original.map(|original| figures(&original, SampleKind::Trial)).transpose()?
        } else {
            let ids = staging.linked(Link::Parent(found.id), i64::MIN..=i64::MAX, MOST_REPLAYS + 1)?;
            has_more_replays = ids.len() > MOST_REPLAYS as usize;
            let mut newest: Option<Found> = None;
            for child in ids.into_iter().take(MOST_REPLAYS as usize).filter_map(&mut kept) {
                // The trials of a comparison have two parents, and repeat neither.
                if child.bundle.kind == Kind::Replay && child.bundle.parents == [found.id] {
                    replays.push(Replay::of(&child, Some(bundle))?);
                    if newest.as_ref().is_none_or(|newest| child.bundle.created > newest.bundle.created) {
                        newest = Some(child);
                    }
                }
            }
            replays.sort_by(|a, b| b.created.cmp(&a.created));
            if let (Some(replay), Some(newest)) = (replays.first_mut(), newest) {
                replay.pictures = pictures(bundle, &newest.bundle);
            }
            Some(summary.results.clone())
        };
        let start = |blob| {
            let mut bytes = Vec::new();
            staging.open(blob)?.take(EXCERPT_BYTES).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let single = bundle.runs.first().filter(|_| !bundle.evaluation_or_command().is_matrix());
        let streams =
            single.into_iter().flat_map(|run| [("Standard output", run.stdout), ("Standard error", run.stderr)]);
        let streams = streams.filter(|(_, blob)| blob.size > 0).map(|(name, blob)| (name, blob, start(blob))).collect();
        let audit = audit::audit(workspace, found)?;
        Ok(Self { bundle, summary, recorded, replays, has_more_replays, streams, audit, lineage })
    }

    /// The replay that is set beside the original's figures.
    pub fn beside(&self) -> Option<&Replay> {
        self.replays.first()
    }
}

impl Replay {
    fn of(Found { id, bundle }: &Found, original: Option<&Bundle>) -> Result<Self> {
        let (mut differences, mut same_bytes) = (Vec::new(), Vec::new());
        match (&bundle.judgement, original) {
            (Some(judgement), _) => differences = judgement.differences.clone(),
            (None, Some(original)) => {
                differences = Difference::all_of(&component::compare(original, bundle)?);
                same_bytes = compare_bytes(original, bundle);
            }
            (None, None) => {}
        }
        let quick = bundle.evaluation.as_ref().filter(|it| !it.subset.is_empty());
        let has_control = bundle.samples.iter().any(|sample| sample.kind == SampleKind::Control);
        Ok(Self {
            id: id.to_string(),
            created: timestamp(bundle.created),
            hardware: bundle.world.as_ref().map(|world| world.hardware.clone()).unwrap_or_default(),
            judgement: bundle.judgement.clone(),
            subset: quick.map(|it| (it.subset.len(), it.instances.len())),
            differences,
            results: figures(bundle, SampleKind::Trial)?,
            control: has_control.then(|| figures(bundle, SampleKind::Control)).transpose()?,
            same_bytes,
            pictures: Pictures::default(),
        })
    }
}

fn figures(bundle: &Bundle, kind: SampleKind) -> Result<formula::Summary> {
    let samples = bundle.samples.iter().filter(|sample| sample.kind == kind);
    let trials: Vec<_> = samples.map(|sample| Sample { kind: SampleKind::Trial, ..sample.clone() }).collect();
    Ok(bundle.evaluation.as_ref().map(|it| formula::summarize(it, &trials)).transpose()?.unwrap_or_default())
}

fn compare_bytes(original: &Bundle, replay: &Bundle) -> Vec<(String, bool)> {
    let mut outputs = std::collections::BTreeMap::<String, [Vec<Blob>; 2]>::new();
    for (side, bundle) in [original, replay].into_iter().enumerate() {
        bundle.flow().made.into_iter().for_each(|item| outputs.entry(item.name).or_default()[side].push(item.blob));
    }
    outputs.into_iter().map(|(name, [before, after])| (name, before == after)).collect()
}
