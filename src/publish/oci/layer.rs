//! One layer of an image: a gzipped tar, known by its digests before and after compression.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{EntryType, Header};

use crate::error::{Context, Result};
use crate::model::{Blob, Digest, Entry, Hashed, Node, path};
use crate::store::Staging;

/// A larger file that the run did not read is empty in the image, and gets its size from the entry point.
const LARGEST_OUTLINE: u64 = 16 << 20;
const DEVICES: [(&str, u32, u32); 6] =
    [("full", 1, 7), ("null", 1, 3), ("random", 1, 8), ("tty", 5, 0), ("urandom", 1, 9), ("zero", 1, 5)];

pub struct LayerWriter {
    tar: tar::Builder<Hashed<GzEncoder<Hashed<BufWriter<File>>>>>,
    owner: (u32, u32),
}

pub struct Layer {
    pub file: File,
    pub stored: Blob,
    pub unpacked: Digest,
}

impl LayerWriter {
    pub fn new(file: File, owner: (u32, u32)) -> Self {
        let encoder = GzEncoder::new(Hashed::new(BufWriter::new(file)), Compression::new(4));
        Self { tar: tar::Builder::new(Hashed::new(encoder)), owner }
    }

    pub fn add(&mut self, place: &[u8], entry: &Entry, staging: &Staging) -> Result<()> {
        match entry.node {
            Node::File(content) => self.add_file(place, entry, content.size, staging.open(content)?),
            Node::Sparse(_) => {
                Err(io::Error::other("it is a sparse file, whose holes an image would have to hold in full"))
            }
            Node::Outline(size) => {
                let size = if size > LARGEST_OUTLINE { 0 } else { size };
                self.add_file(place, entry, size, io::repeat(0).take(size))
            }
            _ => self.add_bare(place, entry),
        }
        .with_context(|| format!("cannot add {}", path::text(place)))
    }

    pub fn add_file(&mut self, place: &[u8], entry: &Entry, size: u64, content: impl Read) -> io::Result<()> {
        let mut header = self.begin(EntryType::Regular, entry)?;
        header.set_size(size);
        self.tar.append_data(&mut header, member(place), content)
    }

    /// Pipes and sockets are passed over: the entry point makes them.
    pub fn add_bare(&mut self, place: &[u8], entry: &Entry) -> io::Result<()> {
        match &entry.node {
            Node::Dir => {
                let mut header = self.begin(EntryType::Directory, entry)?;
                self.tar.append_data(&mut header, member(place), io::empty())
            }
            Node::Link(target) => {
                let mut header = self.begin(EntryType::Symlink, entry)?;
                // In a header's own field, the target would lose its doubled slashes.
                header.set_link_name_literal(&target[..target.len().min(100)])?;
                self.tar.append_data(&mut header, member(place), io::empty())
            }
            _ => Ok(()),
        }
    }

    /// A container runtime brings its own. These serve a bare chroot.
    pub fn add_devices(&mut self) -> io::Result<()> {
        DEVICES.into_iter().try_for_each(|(name, major, minor)| {
            let mut header = header(EntryType::Char, 0o666, (0, 0), 0);
            header.set_device_major(major)?;
            header.set_device_minor(minor)?;
            self.tar.append_data(&mut header, format!("dev/{name}"), io::empty())
        })
    }

    /// Writes what a plain header has no room for: make and Python go by dates to the nanosecond.
    fn begin(&mut self, kind: EntryType, entry: &Entry) -> io::Result<Header> {
        let (seconds, nanoseconds) = (entry.mtime.max(0) / 1_000_000_000, entry.mtime.max(0) % 1_000_000_000);
        let mtime = format!("{seconds}.{nanoseconds:09}");
        let target = if let Node::Link(target) = &entry.node { Some(("linkpath", target.as_slice())) } else { None };
        self.tar.append_pax_extensions([("mtime", mtime.as_bytes())].into_iter().chain(target))?;
        // Whoever runs the image has to read every file. The entry point takes the rights away again.
        let mode = if entry.is_dir() { entry.mode & 0o1777 | 0o755 } else { entry.mode & 0o777 | 0o444 };
        Ok(header(kind, mode, self.owner, seconds as u64))
    }

    pub fn finish(self) -> Result<Layer> {
        let (encoder, unpacked) = self.tar.into_inner()?.finish();
        let (buffered, stored) = encoder.finish()?.finish();
        let mut file = buffered.into_inner().map_err(|failed| failed.into_error())?;
        file.rewind()?;
        Ok(Layer { file, stored, unpacked: unpacked.digest })
    }
}

pub fn header(kind: EntryType, mode: u32, (uid, gid): (u32, u32), seconds: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_mode(mode);
    header.set_uid(uid.into());
    header.set_gid(gid.into());
    header.set_mtime(seconds);
    header
}

fn member(place: &[u8]) -> &Path {
    path::as_path(path::relative(place))
}
