//! The one pack that stands in for a repository's objects. It has no deltas, and an object in it need not have the
//! content that its id says.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use bstr::ByteSlice;
use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use sha2::Digest as _;

use crate::error::Result;
use crate::model::path;

pub const NAME: &str = "pack-evarc";
const FAN_OUT_END: usize = 8 + 256 * 4;

/// Of 20 bytes, or 32 in a repository that uses SHA-256.
pub type Id = Vec<u8>;
pub type Objects = BTreeMap<Id, Object>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Commit = 1,
    Tree,
    Blob,
    Tag,
}

const KINDS: [(Kind, &str); 4] =
    [(Kind::Commit, "commit"), (Kind::Tree, "tree"), (Kind::Blob, "blob"), (Kind::Tag, "tag")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub kind: Kind,
    pub body: Vec<u8>,
}

impl Kind {
    pub fn named(name: &[u8]) -> Option<Self> {
        KINDS.iter().find(|(_, known)| known.as_bytes() == name).map(|(kind, _)| *kind)
    }
}

impl Object {
    /// Its true id, of this many bytes.
    pub fn id(&self, length: usize) -> Id {
        hash(
            &[format!("{} {}\0", KINDS[self.kind as usize - 1].1, self.body.len()).as_bytes(), &self.body].concat(),
            length,
        )
    }
}

pub fn hash(bytes: &[u8], length: usize) -> Id {
    if length == 32 { sha2::Sha256::digest(bytes).to_vec() } else { sha1::Sha1::digest(bytes).to_vec() }
}

pub fn is_stand_in(file: &[u8]) -> bool {
    path::name(file).split_once_str(".").is_some_and(|(stem, _)| stem == NAME.as_bytes())
}

/// The pack and its index. The store compresses them, so they are not compressed here.
pub fn write(objects: &Objects, id_length: usize) -> Result<[Vec<u8>; 2]> {
    let number = |number: usize| (number as u32).to_be_bytes();
    let mut pack = [&b"PACK"[..], &number(2), &number(objects.len())].concat();
    let (mut sums, mut offsets) = (Vec::new(), Vec::new());
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    for Object { kind, body } in objects.values() {
        let start = pack.len();
        let (mut byte, mut rest) = ((*kind as u8) << 4 | body.len() as u8 & 15, body.len() >> 4);
        while rest > 0 {
            pack.push(byte | 0x80);
            (byte, rest) = (rest as u8 & 0x7f, rest >> 7);
        }
        pack.push(byte);
        encoder.write_all(body)?;
        pack.extend(encoder.reset(Vec::new())?);
        let mut sum = Crc::new();
        sum.update(&pack[start..]);
        sums.extend(sum.sum().to_be_bytes());
        offsets.extend(number(start));
    }
    let pack_sum = hash(&pack, id_length);
    let ids: Vec<&Id> = objects.keys().collect();
    let mut index = [&b"\xfftOc"[..], &number(2)].concat();
    index.extend((0..=u8::MAX).flat_map(|first| number(ids.partition_point(|id| id[0] <= first))));
    index.extend(ids.into_iter().flatten().chain(&sums).chain(&offsets).chain(&pack_sum));
    index.extend(hash(&index, id_length));
    pack.extend(pack_sum);
    Ok([pack, index])
}

/// `None` for what `write` did not make.
pub fn read(pack: &[u8], index: &[u8]) -> Option<Objects> {
    let number = |bytes: &[u8]| Some(u32::from_be_bytes(*bytes.first_chunk()?) as usize);
    let count = number(pack.get(8..)?)?;
    let id_length = index.len().checked_sub(FAN_OUT_END + 8 * count)? / (count + 2);
    let ids = index.get(FAN_OUT_END..).filter(|_| [20, 32].contains(&id_length))?;
    let offsets = ids.get(count * (id_length + 4)..)?;
    let mut allowance = pack.len() as u64;
    let mut object = |offset: &[u8]| {
        let packed = pack.get(number(offset)?..)?;
        let kind = KINDS.get(usize::from(packed.first()? >> 4 & 7).checked_sub(1)?)?.0;
        let header = packed.iter().position(|byte| byte & 0x80 == 0)? + 1;
        let mut body = Vec::new();
        let length = ZlibDecoder::new(&packed[header..]).take(allowance + 1).read_to_end(&mut body).ok()?;
        allowance = allowance.checked_sub(length as u64)?;
        Some(Object { kind, body })
    };
    ids.chunks(id_length)
        .zip(offsets.chunks(4))
        .take(count)
        .map(|(id, offset)| Some((id.to_vec(), object(offset)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_reads_back_and_a_cut_one_is_refused() {
        for id_length in [20, 32] {
            let objects = [(Kind::Blob, 0), (Kind::Commit, 15), (Kind::Tag, 16), (Kind::Tree, 70_000)];
            let objects = objects.map(|(kind, size)| Object { kind, body: vec![b'x'; size] });
            let objects: Objects = objects.into_iter().map(|object| (object.id(id_length), object)).collect();
            let [pack, index] = write(&objects, id_length).unwrap();
            assert_eq!(read(&pack, &index), Some(objects));
            assert_eq!((read(&pack[..50_000], &index), read(&pack, &index[..1040])), (None, None));
        }
    }

    #[test]
    fn the_empty_blob_has_the_id_that_git_gives_it() {
        let empty = Object { kind: Kind::Blob, body: Vec::new() };
        assert_eq!(hex::encode(empty.id(20)), "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
    }
}
