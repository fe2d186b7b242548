//! One command's use of a store.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::sync::Arc;

use super::Watcher;
#[cfg(target_os = "linux")]
use super::runner::Machine;
#[cfg(target_os = "linux")]
use super::sandboxes::LocalMachine;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::formula;
#[cfg(target_os = "linux")]
use crate::linux::sandbox::{Base, Mode};
use crate::model::component::Components;
use crate::model::{Bundle, Condition, Kind, Rules, Sample, World, rows};
use crate::privacy::Secrets;
use crate::remote::{Downloaded, Link};
use crate::store::{Found, Staging, Store};

pub struct Workspace {
    pub store: Store,
    pub staging: Staging,
    pub watcher: Arc<dyn Watcher>,
    #[cfg(target_os = "linux")]
    pub machine: Arc<dyn Machine>,
}

impl Workspace {
    pub fn open(store: &Store, watcher: Arc<dyn Watcher>) -> Result<Self> {
        #[cfg(target_os = "linux")]
        Mode::expect_layers_in(store.cache_dir());
        let (staging, watching) = (store.stage()?, watcher.clone());
        staging.set_progress(Arc::new(move |done, total| watching.bytes(done, total)));
        Ok(Self {
            store: store.clone(),
            staging,
            watcher,
            #[cfg(target_os = "linux")]
            machine: Arc::new(LocalMachine),
        })
    }

    #[cfg(target_os = "linux")]
    pub fn is_isolated_by(&self, mode: Mode) -> bool {
        self.machine.isolation().is_ok_and(|isolation| isolation.mode == mode)
    }

    pub fn resolve(&self, what: &OsStr) -> Result<Found> {
        if let Some(link) = Link::parse(what)? {
            return Ok(self.download(&link)?.found);
        }
        self.watcher.step("reading the bundle");
        let found = self.staging.resolve(what)?;
        check(&found).map(|()| found)
    }

    pub fn download(&self, link: &Link) -> Result<Downloaded> {
        self.watcher.step(&format!("fetching {link}"));
        let downloaded = self.staging.download(link)?;
        check(&downloaded.found)?;
        if !link.is_pinned() {
            let id = downloaded.found.id;
            self.watcher.remark(&format!("no digest was given for {link}; it holds the intact bundle {id}"));
        }
        Ok(downloaded)
    }

    /// A bundle that was read from a file is imported once another is made from it.
    pub fn keep_parent(&self, parent: &Found) -> Result<()> {
        if self.store.has(parent.id)? { Ok(()) } else { self.staging.keep(parent, None) }
    }

    /// Seals the bundle, and keeps it.
    pub fn commit(&self, mut bundle: Bundle, secrets: &Secrets) -> Result<Found> {
        if let Cow::Owned(samples) = rows::unfold(&bundle.samples) {
            bundle.samples = samples;
        }
        Sample::keep_what_varies(&mut bundle.samples);
        let bundle = secrets.seal(bundle, &self.staging)?;
        check_evaluation(&bundle)?;
        let id = match self.staging.commit(&bundle) {
            // Unpacked files can be made again, and the run perhaps cannot.
            #[cfg(target_os = "linux")]
            Err(error) if error.kind() == ErrorKind::LackOfSpace => {
                Base::clear_cache(&self.store);
                self.staging.commit(&bundle)
            }
            kept => kept,
        };
        Ok(Found { id: id?, bundle: bundle.into_inner() })
    }
}

/// For a bundle that someone else may have made.
pub fn check(found: &Found) -> Result<()> {
    check_evaluation(&found.bundle).with_context(|| format!("bundle {} is not valid", found.id.short()))
}

fn check_evaluation(bundle: &Bundle) -> Result<()> {
    match &bundle.evaluation {
        Some(evaluation) => formula::validate(evaluation, &bundle.samples),
        None if bundle.samples.is_empty() => Ok(()),
        None => Err(Error::new("it has samples, but no evaluation that says what they are")),
    }
}

/// A bundle of this world that has no results yet.
pub fn new_bundle(name: String, kind: Kind, world: World, rules: Rules) -> Bundle {
    Bundle {
        name,
        kind,
        created: now(),
        tool: concat!("evarc ", env!("CARGO_PKG_VERSION")).into(),
        parents: Vec::new(),
        world: Some(world),
        condition: Condition::of(&Components::new()),
        rules,
        runs: Vec::new(),
        evaluation: None,
        samples: Vec::new(),
        withheld: Vec::new(),
        gaps: Vec::new(),
        judgement: None,
    }
}

pub fn world_of(bundle: &Bundle) -> Result<&World> {
    bundle.world.as_ref().ok_or_else(|| {
        Error::new(format!("{} holds measurements only, and cannot be replayed", bundle.name))
            .with_hint("`evarc show` prints what it holds")
    })
}

/// Nanoseconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}

/// `time` goes by a clock that lags by a tick.
pub fn wait_for_second_after(instant: i64) {
    const SECOND: i64 = 1_000_000_000;
    let due = (instant / SECOND + 1).saturating_mul(SECOND).saturating_add(SECOND / 50);
    if let Some(left) = due.checked_sub(now()).filter(|left| (0..2 * SECOND).contains(left)) {
        std::thread::sleep(std::time::Duration::from_nanos(left as u64));
    }
}
