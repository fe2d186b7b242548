//! Writes what the author knows to the journal, and takes it up from there.

use std::collections::HashSet;

use super::{Recorder, Traced};
use crate::error::Result;
use crate::model::component::is_given_by_job;
use crate::model::http::Exchange;
use crate::model::{Blob, Entry, Run, Variable, path};
use crate::session::journal::{Checkpoint, Note, Role};
use crate::session::slurm::client;

/// What the journal has.
#[derive(Default)]
pub struct Saved {
    checkpoint: Checkpoint,
    blobs: HashSet<Blob>,
    pub is_surveyed: bool,
}

impl Recorder<'_, '_> {
    /// The builder has the checkpoint's world already.
    pub(super) fn take_up(&mut self, checkpoint: Checkpoint, is_surveyed: bool) {
        for (role, run) in checkpoint.runs() {
            match role {
                Role::Prepare => self.prepared = Some(run.clone()),
                Role::Traced(_) => self.traced.push(Traced { run: run.clone(), idle_probes: 0 }),
                Role::Reference(cell) => drop(self.references.insert(cell, run.clone())),
            }
        }
        self.builder.note_changes(&checkpoint.written.iter().map(|file| (file.clone(), Entry::absent())).collect());
        self.builder.gaps.extend(checkpoint.gaps.iter().cloned());
        self.builder.withheld.extend(checkpoint.withheld.iter().cloned());
        (self.remarks, self.written) = (checkpoint.remarks.clone(), checkpoint.written.clone());
        self.saved = Saved { blobs: self.blobs_to_keep(&checkpoint).collect(), checkpoint, is_surveyed };
    }

    /// Gives the trials the variables of the job that they run in. Returns the recorded ones.
    pub(super) fn enter_job(&mut self) -> Vec<Variable> {
        let env = &mut self.builder.world.process.env;
        let (recorded, of_job) = (env.clone(), client::job_variables());
        if env.iter().filter(|variable| is_given_by_job(&variable.0)).ne(&of_job) {
            env.retain(|variable| !is_given_by_job(&variable.0));
            env.extend(of_job);
            self.is_in_other_job = true;
        }
        // Many sites remove a job's own folder when it ends.
        if let Some(folder) = std::env::var_os("TMPDIR").filter(|_| self.in_place) {
            self.builder.world.process.set_variable("TMPDIR", path::of(&folder));
        }
        recorded
    }

    /// Only where the journal lacks a file or a run that a trial has brought.
    pub(super) fn save_news(&mut self, cell: u32) -> Result<()> {
        let is_new = self.references.contains_key(&cell) && !self.has_saved(Role::Reference(cell));
        if std::mem::take(&mut self.has_grown) || is_new { self.save() } else { Ok(()) }
    }

    fn has_saved(&self, role: Role) -> bool {
        self.saved.checkpoint.runs.contains_key(&role)
    }

    /// An interrupted run has not seen all that it needs.
    pub(super) fn save(&mut self) -> Result<()> {
        let Some(attempt) = self.attempt.filter(|_| !self.workspace.watcher.is_interrupted()) else { return Ok(()) };
        let mut news = self.sealed()?;
        let blobs: Vec<_> = self.blobs_to_keep(&news).collect();
        let blobs: Vec<_> = blobs.into_iter().filter(|blob| self.saved.blobs.insert(*blob)).collect();
        if !blobs.is_empty() {
            let file = format!("{}-{}.parcel", attempt.log.name, self.saved.checkpoint.parcels.len());
            attempt.journal.write_parcel(&file, &blobs, &self.workspace.staging)?;
            news.parcels.push(file);
        }
        news.subtract(&self.saved.checkpoint);
        self.saved.checkpoint.add(news.clone(), self.saved.is_surveyed);
        attempt.log.add([Note::Checkpoint(Box::new(news))])
    }

    /// After the traced runs, or after one that stands as a trial. `samples` are not yet in the journal.
    pub(super) fn save_traced(&mut self, is_last: bool) -> Result<()> {
        let Some(attempt) = self.attempt.filter(|_| !self.workspace.watcher.is_interrupted()) else { return Ok(()) };
        self.save()?;
        attempt.log.add_samples(&self.samples[self.samples_saved..])?;
        (self.samples_saved, self.saved.is_surveyed) = (self.samples.len(), is_last);
        attempt.log.add(is_last.then_some(Note::Surveyed))
    }

    fn sealed(&self) -> Result<Checkpoint> {
        let traced = (0..).zip(&self.traced).map(|(cell, traced)| (Role::Traced(cell), &traced.run));
        let references = self.references.iter().map(|(cell, run)| (Role::Reference(*cell), run));
        let all = self.prepared.iter().map(|run| (Role::Prepare, run)).chain(traced).chain(references);
        // Until every cell is traced, a later one may show what is secret in an earlier one's output.
        let open = all.filter(|(role, _)| !(self.saved.is_surveyed && self.has_saved(*role)));
        let (roles, runs): (Vec<Role>, Vec<Run>) = open.map(|(role, run)| (role, run.clone())).unzip();
        let (secrets, found) = (&self.builder.secrets, &self.builder.world.files);
        let mut checkpoint =
            Checkpoint::of(secrets.seal(self.builder.bundle(runs), &self.workspace.staging)?, roles, found);
        checkpoint.written = self.written.clone();
        checkpoint.remarks = self.remarks.iter().map(|remark| secrets.mask_text(remark)).collect();
        Ok(checkpoint)
    }

    pub(super) fn is_on_cluster(&self) -> bool {
        self.attempt.is_some_and(|attempt| attempt.placement.on_slurm)
    }

    /// On one machine, an input that the runs left alone is read again from its place, and needs no copy.
    fn blobs_to_keep<'c>(&self, checkpoint: &'c Checkpoint) -> impl Iterator<Item = Blob> + use<'c> {
        let keeps_all = self.is_on_cluster();
        let files = checkpoint.files.iter();
        let inputs = files.filter(move |(file, entry)| keeps_all || entry.masked || !checkpoint.is_as_found(file));
        let streams = checkpoint.world.process.streams.iter().filter_map(|stream| stream.input);
        let results = checkpoint
            .runs()
            .flat_map(|(_, run)| run.outputs.values().filter_map(Entry::content).chain([run.stdout, run.stderr]));
        let exchanged = checkpoint.exchanges.iter().flat_map(Exchange::blobs);
        inputs.filter_map(|(_, entry)| entry.held_content()).chain(exchanged).chain(streams).chain(results)
    }
}
