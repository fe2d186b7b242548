//! The tensors of a safetensors file, read from the front. The `safetensors` crate needs the whole file in memory.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Cursor, Read, Take};

use serde::Deserialize;

use super::super::arrays::Scalar;
use super::datatype::{Datatype, Item};
use super::{Input, Member, Members, damaged, read_array, read_up_to, rows, skip};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "__metadata__")]
    metadata: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    tensors: BTreeMap<String, Tensor>,
}

#[derive(Deserialize)]
struct Tensor {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: (u64, u64),
}

pub struct Safetensors<'a> {
    input: Take<Input<'a>>,
    /// Sorted, since writers put its keys in any order. `None` once it has been given out.
    metadata: Option<BTreeMap<String, String>>,
    tensors: std::vec::IntoIter<(String, Tensor)>,
    /// Where the tensor that is being read ends.
    offset: u64,
}

pub fn begins(head: &[u8]) -> bool {
    head.split_first_chunk()
        .is_some_and(|(length, header)| u64::from_le_bytes(*length) <= MAX_HEADER && header.starts_with(b"{\""))
}

pub fn open(mut input: Input) -> io::Result<Safetensors> {
    let length = u64::from_le_bytes(read_array(&mut input)?);
    let header: Header = serde_json::from_slice(&read_up_to(&mut input, length.min(MAX_HEADER))?)?;
    let mut tensors: Vec<_> = header.tensors.into_iter().collect();
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
    let metadata = Some(header.metadata.unwrap_or_default());
    Ok(Safetensors { input: input.take(0), metadata, tensors: tensors.into_iter(), offset: 0 })
}

impl Members for Safetensors<'_> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        if let Some(metadata) = self.metadata.take() {
            let lines = metadata.iter().flat_map(|(key, value)| rows::line([key, value].map(rows::text)));
            let table: Vec<_> = rows::line(["key", "value"]).into_iter().chain(lines).collect();
            return Ok(Some(Member::table("metadata", Cursor::new(table))));
        }
        skip(&mut self.input)?;
        if self.input.limit() > 0 {
            return Err(damaged());
        }
        let Some((name, Tensor { dtype, shape, data_offsets: (start, end) })) = Iterator::next(&mut self.tensors)
        else {
            return if self.input.get_mut().fill_buf()?.is_empty() { Ok(None) } else { Err(damaged()) };
        };
        self.input.set_limit(end.checked_sub(start).filter(|_| start == self.offset).ok_or_else(damaged)?);
        self.offset = end;
        Ok(Some(match item(&dtype) {
            Some(item) => Datatype::Plain(item).member(name, &shape, "", &mut self.input),
            None => Member { facts: format!("{dtype} {shape:?}").into(), ..Member::bytes(name, &mut self.input) },
        }))
    }
}

/// `None` for the floats of 8 bits or fewer, in which every step is a real change.
fn item(dtype: &str) -> Option<Item> {
    let size = || Some(dtype.get(1..)?.parse::<usize>().ok()? / 8);
    let scalar = match dtype.as_bytes() {
        b"C64" => return Some(Item::Complex(Scalar::F32.little_endian())),
        b"BF16" => Scalar::BF16,
        b"BOOL" => Scalar::integer(1, false)?,
        [b'F', ..] => Scalar::float(size()?)?,
        [sign @ (b'I' | b'U'), ..] => Scalar::integer(size()?, *sign == b'I')?,
        _ => return None,
    };
    Some(Item::Number(scalar.little_endian()))
}
