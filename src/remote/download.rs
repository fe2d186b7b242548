//! Fetches a bundle file from the web.

use std::fs::File;
use std::io::Seek;

use super::partial::Partial;
use super::web::{Client, Failure, header};
use super::{Link, Moved, variable};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::Digest;
use crate::store::pack::Range;
use crate::store::reader::hash;
use crate::store::{Found, Staging};

const MOST_REDIRECTS: usize = 10;
/// The checksum at a bundle file's end. Fetching it again shows whether the file has changed since the last attempt.
const CHECKSUM: u64 = 32;

pub struct Downloaded {
    pub found: Found,
    /// Of the file.
    pub sha256: Digest,
    pub moved: Moved,
}

impl Staging {
    /// As `resolve` does with a file: it is verified in full and staged, and nothing is kept before `keep`.
    pub fn download(&self, link: &Link) -> Result<Downloaded> {
        let download = || -> Result<Downloaded> {
            link.check_scheme(&link.url)?;
            let partial = Partial::open(self.store(), Digest::of(link.url.as_str()))?;
            let mut start = partial.file.metadata()?.len().saturating_sub(CHECKSUM);
            let mut bytes = 0;
            loop {
                partial.file.set_len(start)?;
                bytes += self.receive(link, &partial, start)?;
                match self.stage_download(link, &partial.file) {
                    // The earlier part may be that of another file.
                    Err(error) if start > 0 && error.kind() != ErrorKind::LackOfSpace => start = 0,
                    staged => {
                        partial.remove();
                        let (found, sha256) = staged?;
                        let moved = Moved { objects: self.objects(&found)?.len() as u64, bytes };
                        return Ok(Downloaded { found, sha256, moved });
                    }
                }
            }
        };
        download().with_context(|| format!("cannot fetch {link}"))
    }

    /// Appends the file from `start` on, and returns how much that was.
    fn receive(&self, link: &Link, partial: &Partial, start: u64) -> Result<u64> {
        let (mut url, mut wanted, mut end) = (link.url.clone(), start..u64::MAX, start);
        let mut meter = None;
        let mut append = |bytes: &[u8], length: Option<u64>| {
            partial.append(bytes, end)?;
            end += bytes.len() as u64;
            meter.get_or_insert_with(|| self.meter(length.unwrap_or(0).saturating_sub(start))).advance(bytes.len());
            Ok(())
        };
        let (mut redirects, mut began) = (0, start);
        while redirects <= MOST_REDIRECTS {
            let client = Client::new(&url, &variable)?;
            let redirect = client.retry(|| {
                let answer = client.get(&url, Some(&wanted))?;
                match (answer.status().as_u16(), header(&answer, "location")) {
                    (200 | 206, _) => client.receive(answer, &mut wanted, &mut append).map(|()| None),
                    (301..=303 | 307 | 308, Some(location)) => Ok(Some(link.follow(&url, location)?)),
                    (416, _) => Ok(None),
                    // A signed address that has served a part has expired, and the link leads to a new one.
                    (400 | 401 | 403 | 410, _) if url != link.url && wanted.start > began => Ok(Some(link.url.clone())),
                    _ => {
                        let error = Error::new(format!("the server answered {}", answer.status()));
                        Err(Failure::of_status(&answer, error.with_hint("the address must be that of the file itself")))
                    }
                }
            })?;
            match redirect {
                Some(next) if wanted.start > began => (url, redirects, began) = (next, 0, wanted.start),
                Some(next) => (url, redirects) = (next, redirects + 1),
                None => return Ok(wanted.start - start),
            }
        }
        Err(Error::new(format!("the server redirects more than {MOST_REDIRECTS} times")))
    }

    fn stage_download(&self, link: &Link, mut file: &File) -> Result<(Found, Digest)> {
        let size = file.metadata()?.len();
        let sha256 = hash(&mut Range::new(file, 0, size), size)?.digest;
        file.rewind()?;
        let staged = match self.stage_file(file) {
            // That says nothing against the file, or the digest that it is to have.
            Err(error) if error.kind() == ErrorKind::LackOfSpace => return Err(error),
            staged => staged,
        };
        let id = staged.as_ref().ok().map(|found| found.id);
        let Some(expected) = link.unmet(sha256, id) else { return staged.map(|found| (found, sha256)) };
        let holds = staged
            .map_or_else(|cause| format!("cannot be read ({cause})"), |found| format!("holds bundle {}", found.id));
        Err(Error::new(format!("the expected digest is {expected}, but the file has the SHA-256 {sha256} and {holds}"))
            .with_hint("nothing was kept; check the digest and the address with the author"))
    }
}
