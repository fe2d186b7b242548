//! NumPy's `.npy` files, which are also the members of an `.npz`. Several arrays may follow each other.

use std::io::{self, BufRead, Read, Take};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::datatype::{Datatype, Item};
use super::{Input, Member, Members, damaged, read_array, read_up_to, skip};
use crate::model::path;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: u32 = 1 << 20;

/// The header is a Python dictionary. Writers in other languages vary its order, spaces and quotes.
static HEADER: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#"['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[(.*)\])"#,
        r#"['"]shape['"]\s*:\s*\(([^)]*)\)"#,
        r#"['"]fortran_order['"]\s*:\s*True"#,
        r"^\s*\('([^']*)', '([^']*)'(?:, \(([^)]*)\))?\),?",
    ]
    .map(|pattern| Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid"))
});

pub struct Npy<'a> {
    input: Take<Input<'a>>,
    arrays_read: u64,
    /// The last array's length is not known, and so it takes the rest of the file.
    is_open_ended: bool,
}

impl<'a> Npy<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input: input.take(0), arrays_read: 0, is_open_ended: false }
    }
}

impl Members for Npy<'_> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        skip(&mut self.input)?;
        if self.input.limit() > 0 && !self.is_open_ended {
            return Err(damaged());
        }
        if self.arrays_read > 0 && self.input.get_mut().fill_buf()?.is_empty() {
            return Ok(None);
        }
        let header = read_header(self.input.get_mut())?;
        self.arrays_read += 1;
        let name = if self.arrays_read == 1 { String::new() } else { format!("array {}", self.arrays_read) };

        let [descr, shape, fortran_order, _] = &*HEADER;
        let descr = descr.captures(&header).ok_or_else(damaged)?;
        let shape = shape.captures(&header).and_then(|found| lengths(&found[1])).ok_or_else(damaged)?;
        let code = descr.get(1).map(|code| code.as_bytes());
        let datatype = code.map_or_else(|| record(&descr[2]), |code| Item::of_numpy(code).map(Datatype::Plain));
        let Some(datatype) = datatype else {
            // An array of objects is a pickle, which the content tells.
            self.is_open_ended = true;
            self.input.set_limit(u64::MAX);
            return Ok(Some(Member { facts: header.trim().into(), ..Member::new(name, &mut self.input) }));
        };
        self.input.set_limit(datatype.bytes_of(&shape)?);
        let unit = code.and_then(|code| code.find_byte(b'[').map(|start| format!(" {}", path::text(&code[start..]))));
        let order = if fortran_order.is_match(&header) { " by columns" } else { "" };
        Ok(Some(datatype.member(name, &shape, &(unit.unwrap_or_default() + order), &mut self.input)))
    }
}

fn read_header(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let length = match read_array::<8>(input)?.strip_prefix(MAGIC) {
        Some([1, _]) => u16::from_le_bytes(read_array(input)?).into(),
        Some([2 | 3, _]) => u32::from_le_bytes(read_array(input)?),
        _ => return Err(damaged()),
    };
    if length > MAX_HEADER { Err(damaged()) } else { read_up_to(input, length.into()) }
}

/// Reads `3, 4` or `3,`.
fn lengths(list: &[u8]) -> Option<Vec<u64>> {
    let items = list.to_str().ok()?.split(',').map(str::trim).filter(|item| !item.is_empty());
    items.map(|item| item.trim_end_matches('L').parse().ok()).collect()
}

/// Reads `('id', '<i4'), ('xy', '<f8', (2,))`. A field without a name is padding.
fn record(mut list: &[u8]) -> Option<Datatype> {
    const MAX_ITEMS: usize = 1 << 16;
    let [.., field] = &*HEADER;
    let (mut fields, mut size, mut items) = (Vec::new(), 0_usize, 0_usize);
    while !list.is_empty() {
        let found = field.captures(list)?;
        let mut datatype = Datatype::Plain(Item::of_numpy(&found[2])?);
        if let Some(shape) = found.get(3) {
            let count = lengths(shape.as_bytes())?.into_iter().try_fold(1, u64::checked_mul)? as usize;
            items = items.checked_add(count).filter(|items| *items <= MAX_ITEMS)?;
            datatype = datatype.repeated(count)?;
        }
        let offset = size;
        size = size.checked_add(datatype.size())?;
        if !found[1].is_empty() {
            fields.push(Some((path::text(&found[1]), offset, datatype)));
        }
        list = &list[found[0].len()..];
    }
    Datatype::record(size, fields)
}
