//! PyTorch's checkpoints. Their pickle names each tensor's storage by a key, and the elements are kept apart: in
//! the members of a zip archive, or after the pickle in the older format.

use std::collections::HashMap;
use std::io::Read;

use super::super::Member;
use super::super::datatype::{Datatype, Item};
use super::graph::{Graph, Id};
use crate::judge::outputs::arrays::Scalar;

/// The first pickle of the older format holds only a magic number.
pub fn is_old_format(file: &[u8]) -> bool {
    const MAGIC_NUMBER: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
    // After the protocol, and from protocol 4 on after a frame's length too.
    [2, 11].iter().any(|&start| file.get(start..).is_some_and(|rest| rest.starts_with(MAGIC_NUMBER)))
}

pub struct Storage {
    /// That of the first tensor that uses it, such as `model.fc.weight`.
    pub name: String,
    /// Its place among the storages, in the order of their first use.
    pub number: usize,
    pub item: Item,
    pub length: u64,
}

impl Storage {
    pub(in super::super) fn member<'a>(self, elements: impl Read + 'a) -> Member<'a> {
        Datatype::Plain(self.item).member(self.name, &[self.length], "", elements)
    }
}

#[derive(Default)]
pub struct Storages {
    /// What comes before a key in the name of an archive's member.
    pub prefix: Vec<u8>,
    by_key: HashMap<Vec<u8>, Storage>,
}

impl Storages {
    /// Notes a reference to a storage, and describes it without its key, which may be an address.
    pub fn note(&mut self, graph: &Graph, reference: Id, name: &str) -> Option<String> {
        let &[kind, class, key, _device, length, ..] = graph.sequence(reference)? else { return None };
        let class = graph.global(class).filter(|_| graph.text(kind) == Some(b"storage"))?;
        let (length, number) = (graph.size(length)? as u64, self.by_key.len() + 1);
        let storage = Storage { name: name.into(), number, item: item(class), length };
        let storage = self.by_key.entry(graph.text(key).filter(|key| key.len() <= 64)?.into()).or_insert(storage);
        Some(format!("{class} {}, of {length} elements", storage.number))
    }

    pub fn has(&self, name: &[u8]) -> bool {
        name.strip_prefix(&self.prefix[..]).is_some_and(|key| self.by_key.contains_key(key))
    }

    pub fn take(&mut self, name: &[u8]) -> Option<Storage> {
        self.by_key.remove(name.strip_prefix(&self.prefix[..])?)
    }
}

fn item(class: &str) -> Item {
    let integer = |size, signed| Scalar::Integer { size, signed };
    let scalar = match class.rsplit('.').next().unwrap_or_default() {
        "ComplexDoubleStorage" => return Item::Complex(Scalar::F64.little_endian()),
        "ComplexFloatStorage" => return Item::Complex(Scalar::F32.little_endian()),
        "DoubleStorage" => Scalar::F64,
        "FloatStorage" => Scalar::F32,
        "HalfStorage" => Scalar::F16,
        "BFloat16Storage" => Scalar::BF16,
        "LongStorage" => integer(8, true),
        "IntStorage" | "QInt32Storage" => integer(4, true),
        "ShortStorage" => integer(2, true),
        "CharStorage" | "QInt8Storage" => integer(1, true),
        _ => integer(1, false),
    };
    Item::Number(scalar.little_endian())
}
