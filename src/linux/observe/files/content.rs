//! Copies an input file, as long as it is the one that the run found.

use std::sync::{Arc, OnceLock};

use bstr::BString;
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::error::Error;
use crate::linux::observe::view::{Identity, View};
use crate::model::Node;
use crate::model::path::as_path;
use crate::privacy::Secrets;
use crate::store::Staging;

#[derive(Clone)]
pub enum Content {
    Kept(Node),
    Withheld,
    /// It was no longer the file that the run had found.
    Changed,
    /// The run was refused it too.
    Denied,
    Failed(Error),
}

pub struct Copier {
    pub view: Arc<View>,
    pub staging: Staging,
    pub secrets: Arc<Secrets>,
}

/// A copy that may not have been made yet.
pub struct Pending {
    path: BString,
    identity: Identity,
    /// It is hashed where it lies, and not copied.
    pub is_large: bool,
    content: OnceLock<Content>,
}

impl Copier {
    /// Makes the copy now if it is still queued.
    pub fn wait<'a>(&self, pending: &'a Pending) -> &'a Content {
        pending.content.get_or_init(|| self.copy(&pending.path, pending.identity, pending.is_large))
    }

    pub fn copy(&self, path: &[u8], identity: Identity, is_large: bool) -> Content {
        let file = match self.view.open(path, OFlags::RDONLY) {
            Ok(file) => file,
            Err(Errno::ACCESS | Errno::PERM) => return Content::Denied,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Content::Changed,
            Err(errno) => return Content::Failed(errno.into()),
        };
        let is_unchanged =
            || rustix::fs::fstat(&file).is_ok_and(|stat| Identity::of(&stat).same_but_for_ctime(&identity));
        if !is_unchanged() {
            return Content::Changed;
        }
        if self.secrets.screen_file(path, || Some(&file)) {
            return Content::Withheld;
        }
        let kept = match is_large {
            true => self.staging.borrow_file(&file, as_path(path)).map(Node::File),
            false => self.staging.put_node(&file),
        };
        match kept {
            _ if !is_unchanged() => Content::Changed,
            Ok(node) => Content::Kept(node),
            Err(error) => Content::Failed(error),
        }
    }
}

impl Pending {
    pub fn new(path: BString, identity: Identity, is_large: bool) -> Arc<Self> {
        Arc::new(Self { path, identity, is_large, content: OnceLock::new() })
    }

    pub fn size(&self) -> u64 {
        self.identity.size
    }

    pub fn settled(content: Content, is_large: bool) -> Arc<Self> {
        Arc::new(Self { path: BString::default(), identity: Identity::default(), is_large, content: content.into() })
    }
}
