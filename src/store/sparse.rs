//! Takes the holes out of a file, and puts them back.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use super::Staging;
use super::pack::Range;
use super::reader::pour_sparsely;
use crate::error::Result;
use crate::model::{Node, Sparse};

const PIECE: usize = 64 << 10;

impl Staging {
    /// As `put_file`, for a file of a world or a run. It may move the file's offset.
    pub fn put_node(&self, file: &File) -> Result<Node> {
        let Some(holes) = holes_of(file)? else { return self.put_file(file).map(Node::File) };
        let (mut writer, mut start, size) = (self.writer()?, 0, file.metadata()?.len());
        for &(data, length) in holes.iter().chain([&(size, 0)]) {
            io::copy(&mut Range::new(file, start, data), &mut writer)?;
            start += data + length;
        }
        writer.flush()?;
        Ok(Node::Sparse(Box::new(Sparse { data: writer.finish()?, holes })))
    }

    /// Into an empty file.
    pub fn unpack_sparse(&self, sparse: &Sparse, file: &File) -> Result<()> {
        file.set_len(sparse.size())?;
        let (mut content, mut start) = (self.open(sparse.data)?, 0u64);
        for &(data, length) in sparse.holes.iter().chain([&(sparse.data.size, 0)]) {
            pour_sparsely(&mut (&mut content).take(data), data, file, start)?;
            start = start.saturating_add(data).saturating_add(length);
        }
        Ok(())
    }
}

/// How much of the file is not in a hole.
pub fn data_size(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.len().saturating_sub(holes_of(file)?.iter().flatten().map(|(_, length)| length).sum()))
}

/// `None` if it has too few.
fn holes_of(file: &File) -> io::Result<Option<Vec<(u64, u64)>>> {
    let blocks = Some(file.metadata()?.len()).filter(|size| *size >= Sparse::LEAST).unwrap_or(0) / Sparse::BLOCK;
    let (mut holes, mut data) = (Vec::<(u64, u64)>::new(), 0);
    for start in (0..blocks).map(|block| block * Sparse::BLOCK) {
        match (is_zero(file, start)?, holes.last_mut()) {
            (false, _) => data += Sparse::BLOCK,
            (true, Some((_, length))) if data == 0 => *length += Sparse::BLOCK,
            (true, _) => holes.push((std::mem::take(&mut data), Sparse::BLOCK)),
        }
    }
    Ok(Some(holes).filter(|holes| holes.iter().map(|(_, length)| length).sum::<u64>() >= Sparse::LEAST))
}

/// Of the block that starts there. It reads nothing that the file system knows to be a hole.
fn is_zero(file: &File, start: u64) -> io::Result<bool> {
    let (mut next, end) = (start, start + Sparse::BLOCK);
    while next < end {
        next = match rustix::fs::seek(file, SeekFrom::Data(next)) {
            Err(Errno::NXIO) => end,
            data => data?.min(end),
        };
        let mut piece = vec![0; PIECE.min((end - next) as usize)];
        file.read_exact_at(&mut piece, next)?;
        if piece[..] != [0; PIECE][..piece.len()] {
            return Ok(false);
        }
        next += piece.len() as u64;
    }
    Ok(true)
}
