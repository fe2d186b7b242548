//! Stages one object as it streams by.

use std::io::{self, Write};

use sha2::{Digest as _, Sha256};
use zstd::stream::raw::CParameter;
use zstd::stream::write::Encoder;

use super::pack::{Extent, LEVEL, Packed, SMALL};
use super::spool::Spool;
use super::staging::Place;
use super::{Staging, workers};
use crate::error::Result;
use crate::model::{Blob, Digest};

/// Below this, starting threads costs more than it saves.
const WORTH_THREADS: u64 = 4 << 20;

/// Memory does not grow with what is written. Dropped without `finish`, it stages nothing.
pub struct ObjectWriter {
    staging: Staging,
    expected_size: Option<u64>,
    /// The content, for as long as it is small.
    head: Vec<u8>,
    frame: Option<Frame>,
}

struct Frame {
    encoder: Encoder<'static, Spool>,
    hasher: Sha256,
    offset: u64,
    size: u64,
}

impl ObjectWriter {
    pub(super) fn new(staging: &Staging, expected_size: Option<u64>) -> Self {
        Self { staging: staging.clone(), expected_size, head: Vec::new(), frame: None }
    }

    pub fn finish(self) -> Result<Blob> {
        let Some(Frame { encoder, hasher, offset, size }) = self.frame else {
            return self.staging.put_bytes(&self.head);
        };
        let blob = Blob { digest: Digest(hasher.finalize().into()), size };
        let mut spool = encoder.finish()?;
        if self.staging.has(blob)? {
            spool.cut_back(offset)?;
        } else {
            let packed = Packed { blob, extent: Extent { offset, length: spool.end - offset, plain: size, skip: 0 } };
            spool.table.push(packed);
            self.staging.state().places.insert(blob.digest, Place::Spool { file: spool.file.clone(), packed });
        }
        self.staging.state().idle_spools.push(spool);
        Ok(blob)
    }

    fn begin_frame(&self) -> Result<Frame> {
        let idle = self.staging.state().idle_spools.pop();
        let spool = idle.map_or_else(|| Spool::new(&self.staging.store().layout), Ok)?;
        let mut frame =
            Frame { offset: spool.end, encoder: Encoder::new(spool, LEVEL)?, hasher: Sha256::new(), size: 0 };
        if self.expected_size.is_none_or(|size| size >= WORTH_THREADS) {
            frame.encoder.multithread(workers() as u32)?;
            frame.encoder.set_parameter(CParameter::JobSize(2 << 20))?;
        }
        frame.append(&self.head)?;
        Ok(frame)
    }
}

impl Frame {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        self.encoder.write_all(bytes)
    }
}

impl Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.frame.is_none() && (self.head.len() + bytes.len()) as u64 > SMALL {
            self.frame = Some(self.begin_frame().map_err(io::Error::other)?);
        }
        match &mut self.frame {
            Some(frame) => frame.append(bytes)?,
            None => self.head.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
