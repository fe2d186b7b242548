//! The gateway of a run in a sandbox, for a world that was recorded with its HTTP exchanges.

use std::sync::{Arc, Once};

use bstr::BString;

use super::Watcher;
use crate::error::Result;
use crate::linux::gateway::{Gateway, Shelf, Trust};
use crate::linux::observe::{Contact, FirstPeer};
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
            Gateway::live(&world.process, self.asker, &traffic.spared, Trust::SeenAt(&traffic.trust), staging)?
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

/// For a run that is being recorded, while its author can still stop it cheaply. It tells of each kind once in all.
pub fn tell_of_first_peer(watcher: Arc<dyn Watcher>, has_gateway: bool, secrets: Arc<Secrets>) -> FirstPeer {
    static TOLD: [Once; 2] = [Once::new(), Once::new()];
    Box::new(move |contact| {
        let (told, notice) = match contact {
            Contact::Server(_) if has_gateway => return,
            Contact::Server(peer) => (&TOLD[0], Notice::FirstPeer(peer.to_string())),
            Contact::Daemon(client) => (&TOLD[1], Notice::ContainerDaemon(client)),
        };
        told.call_once(|| watcher.remark(&secrets.mask_text(&Note::from(notice).to_string())));
    })
}
