//! The signatures of a bundle at a remote. They only accumulate, so writers cannot undo one another's.

use super::{Remote, damaged};
use crate::error::Result;
use crate::model::Digest;
use crate::store::layout::SIGNATURES;
use crate::store::signatures::{Signatures, check_limits, digest_in, file_name};

impl Remote {
    pub(super) fn signatures(&self, id: Digest) -> Result<Vec<Vec<u8>>> {
        let files = self.backend.list(&format!("{SIGNATURES}/{id}"))?;
        let listed: Vec<_> = files.into_iter().filter_map(|(name, size)| Some((digest_in(&name)?, size))).collect();
        let read = |&(digest, size): &(Digest, u64)| {
            check_limits(listed.len(), size)?;
            let name = place(id, digest);
            let signature = self.backend.read(&name, 0..size + 1)?.filter(|bytes| Digest::of(bytes) == digest);
            signature.ok_or_else(|| damaged(format!("{name} does not match its digest")))
        };
        listed.iter().map(read).collect()
    }

    pub(super) fn add_signatures(&self, id: Digest, signatures: Signatures) -> Result<()> {
        for (digest, signature) in signatures {
            self.write_unless_there(&place(id, digest), &signature)?;
        }
        Ok(())
    }
}

fn place(id: Digest, signature: Digest) -> String {
    format!("{SIGNATURES}/{id}/{}", file_name(signature))
}
