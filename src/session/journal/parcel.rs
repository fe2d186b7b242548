//! Content on its way from one process's staging to another's: a zstd stream of sizes, each followed by its bytes.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};

use super::{Journal, damaged};
use crate::error::Result;
use crate::model::Blob;
use crate::store::Staging;

const LEVEL: i32 = 1;

impl Journal {
    pub fn write_parcel(&self, file: &str, blobs: &[Blob], staging: &Staging) -> Result<()> {
        self.write(file, |file| {
            let mut stream = zstd::Encoder::new(file, LEVEL)?;
            stream.include_checksum(true)?;
            for blob in blobs {
                stream.write_all(&blob.size.to_le_bytes())?;
                io::copy(&mut staging.open(*blob)?, &mut stream)?;
            }
            Ok(stream.finish().map(drop)?)
        })
    }

    /// Each object is named by what it holds, so a damaged one is never taken for the right one.
    pub fn load_parcels(&self, files: &[String], staging: &Staging) -> Result<()> {
        for file in files.iter().filter(|file| self.loaded_parcels.borrow_mut().insert(file.to_string())) {
            let path = self.folder.join(file);
            let mut stream = File::open(&path).and_then(zstd::Decoder::new).map_err(|_| damaged(&path))?;
            loop {
                let mut size = [0; 8];
                match stream.read_exact(&mut size) {
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                    read => read.map_err(|_| damaged(&path))?,
                }
                let (size, mut object) = (u64::from_le_bytes(size), staging.writer()?);
                if io::copy(&mut stream.by_ref().take(size), &mut object)? != size {
                    return Err(damaged(&path));
                }
                object.finish()?;
            }
        }
        Ok(())
    }
}
