//! The copy of an output stream, in which the command may move about as in a file.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use crate::error::Result;
use crate::model::Blob;
use crate::store::{ObjectWriter, Staging};

/// A full disk must not stop the experiment, so a failure waits for the end.
pub struct OutputCopy {
    staging: Staging,
    target: Result<Target>,
    pub position: u64,
    pub length: u64,
}

/// It leaves the position alone, which the command may share.
pub fn beginning_of(file: &File, most: u64) -> std::io::Result<Vec<u8>> {
    let mut text = vec![0; file.metadata()?.len().min(most) as usize];
    file.read_exact_at(&mut text, 0).map(|()| text)
}

enum Target {
    Stream(Box<ObjectWriter>),
    /// Once anything but its end has changed.
    File(File),
}

impl Target {
    fn empty(staging: &Staging) -> Self {
        Self::Stream(ObjectWriter::new(staging).into())
    }
}

impl OutputCopy {
    pub fn new(staging: &Staging) -> Self {
        Self { staging: staging.clone(), target: Ok(Target::empty(staging)), position: 0, length: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.write_at(bytes, self.position);
        self.position += bytes.len() as u64;
    }

    pub fn write_at(&mut self, bytes: &[u8], offset: u64) {
        match &mut self.target {
            _ if bytes.is_empty() => return,
            Ok(Target::Stream(stream)) if offset == self.length => {
                if let Err(error) = stream.write_all(bytes) {
                    self.target = Err(error.into());
                }
            }
            _ => self.change(|file| file.write_all_at(bytes, offset)),
        }
        self.length = self.length.max(offset + bytes.len() as u64);
    }

    pub fn truncate(&mut self, length: u64) {
        self.change(|file| file.set_len(length));
        self.length = length;
    }

    pub fn beginning(&mut self, most: u64) -> Vec<u8> {
        let mut text = Vec::new();
        self.change(|file| beginning_of(file, most).map(|read| text = read));
        text
    }

    fn change(&mut self, change: impl FnOnce(&File) -> std::io::Result<()>) {
        let target = std::mem::replace(&mut self.target, Ok(Target::empty(&self.staging)));
        self.target = target.and_then(|target| {
            let file = match target {
                Target::File(file) => file,
                Target::Stream(stream) => {
                    let file = self.staging.scratch_file()?;
                    self.staging.unpack(stream.finish()?, &file)?;
                    file
                }
            };
            change(&file)?;
            Ok(Target::File(file))
        });
    }

    pub fn finish(self) -> Result<Blob> {
        match self.target? {
            Target::Stream(stream) => stream.finish(),
            Target::File(file) => self.staging.put_file(&file),
        }
    }
}
