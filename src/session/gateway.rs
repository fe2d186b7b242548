//! The gateway of a run in a sandbox, for a world that was recorded with its HTTP exchanges.

use std::sync::{Arc, Once};

use bstr::BString;

use super::Watcher;
use crate::error::Result;
use crate::linux::gateway::{Gateway, Shelf};
use crate::linux::observe::FirstPeer;
use crate::linux::sandbox::SandboxOptions;
use crate::model::World;
use crate::model::http::Asker;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::privacy::Secrets;
use crate::store::Staging;

/// How a run's requests are answered.
#[derive(Clone, Default)]
pub struct Answering {
    pub asker: Asker,
    /// By the real servers, and not from the recording.
    pub is_live: bool,
    /// The fields of a request that do not count.
    pub ignored: Vec<String>,
    /// The made-up values that stand in for its keys.
    pub dummies: Vec<BString>,
    pub is_slowed: bool,
}

impl Answering {
    /// Adds the gateway's files to the sandbox.
    pub fn open(
        &self,
        world: &World,
        sandbox: &mut SandboxOptions,
        secrets: &Secrets,
        staging: &Staging,
    ) -> Result<Option<Gateway>> {
        let Some(traffic) = &world.http else { return Ok(None) };
        let gateway = if self.is_live {
            Gateway::live(&world.process, self.asker, &traffic.spared, Some(&traffic.trust), staging)?
        } else {
            let masker = secrets.request_masker(&self.dummies)?;
            let shelf = Shelf::new(traffic.clone(), self.asker, masker, self.ignored.clone(), staging);
            let shelf = if self.is_slowed { shelf.slowed() } else { shelf };
            Gateway::recorded(shelf, &world.process, sandbox.network, staging)?
        };
        gateway.add_binds(&mut sandbox.binds, world)?;
        Ok(Some(gateway))
    }
}

/// For a run that is recorded without a gateway, while its author can still stop it cheaply. It tells once in all.
pub fn tell_of_first_peer(watcher: Arc<dyn Watcher>) -> FirstPeer {
    static TOLD: Once = Once::new();
    Box::new(move |peer| {
        TOLD.call_once(|| watcher.remark(&Note::from(Notice::FirstPeer(peer.to_string())).to_string()))
    })
}
