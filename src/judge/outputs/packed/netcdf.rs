//! The variables and attributes of a classic NetCDF file, in its versions 1, 2 and 5.

use std::io::{self, Cursor};

use bytes::Bytes;

use super::super::arrays::{Element, Scalar};
use super::datatype::{Datatype, Item};
use super::{MAX_DOCUMENT, Member, damaged, rows};

/// The length of the one dimension that grows record by record.
const UNLIMITED: u64 = 0;

struct Variable {
    name: String,
    dimensions: Vec<(String, u64)>,
    attributes: Vec<u8>,
    item: Item,
    start: u64,
}

impl Variable {
    fn has_records(&self) -> bool {
        self.dimensions.first().is_some_and(|(_, length)| *length == UNLIMITED)
    }

    /// The bytes of one record, or of all of it if it has none.
    fn size(&self) -> Option<u64> {
        let mut lengths = self.dimensions.iter().skip(self.has_records().into()).map(|(_, length)| *length);
        lengths.try_fold(self.item.size() as u64, u64::checked_mul)
    }
}

pub fn begins(head: &[u8]) -> bool {
    matches!(head, [b'C', b'D', b'F', 1 | 2 | 5, ..])
}

pub(super) fn open(file: Bytes) -> io::Result<std::vec::IntoIter<Member<'static>>> {
    members(&file).map(Vec::into_iter).ok_or_else(damaged)
}

fn members(file: &Bytes) -> Option<Vec<Member<'static>>> {
    let mut header = Header { rest: file.get(4..file.len().min(MAX_DOCUMENT as usize))?, version: file[3] };
    let records = header.count()?;
    let dimensions = header.list(|header| Some((header.name()?, header.count()?)))?;
    let mut members = vec![Member::table("attributes", Cursor::new(header.attributes()?))];
    let variables = header.list(|header| header.variable(&dimensions))?;

    // Each record holds a slice of every such variable, padded to four bytes unless there is only one.
    let slices: Vec<_> = variables.iter().filter(|one| one.has_records()).map(Variable::size).collect::<Option<_>>()?;
    let stride = match slices[..] {
        [only] => only,
        _ => slices.iter().try_fold(0_u64, |sum, size| sum.checked_add(size.checked_next_multiple_of(4)?))?,
    };
    for variable in variables {
        let (size, count) = (variable.size()?, if variable.has_records() { records } else { 1 });
        let Variable { name, dimensions, attributes, mut item, start } = variable;
        let (axes, mut shape): (Vec<_>, Vec<_>) = dimensions
            .into_iter()
            .map(|(axis, length)| (axis, if length == UNLIMITED { records } else { length }))
            .unzip();
        // Characters form strings along the last axis.
        if let Item::Text { size } = &mut item {
            *size = shape.pop().unwrap_or(1) as usize;
        }
        let (file, mut indexes) = (file.clone(), 0..if size == 0 { 0 } else { count });
        let content = rows::lazily(move || {
            let slice = |index: u64| {
                let start = index.checked_mul(stride)?.checked_add(start)?;
                file.get(start as usize..start.checked_add(size)? as usize).map(<[u8]>::to_vec)
            };
            indexes.next().map(|index| slice(index).ok_or_else(damaged)).transpose()
        });
        let remark = format!(" over ({})", axes.join(", "));
        members.push(Datatype::Plain(item).member(name.as_str(), &shape, &remark, content));
        members.push(Member::table(format!("attributes of {name}"), Cursor::new(attributes)));
    }
    Some(members)
}

struct Header<'a> {
    rest: &'a [u8],
    version: u8,
}

impl<'a> Header<'a> {
    fn padded(&mut self, size: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..size.checked_next_multiple_of(4)? as usize).map(|bytes| &bytes[..size as usize])
    }

    fn number(&mut self, size: u64) -> Option<u64> {
        Some(self.padded(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn count(&mut self) -> Option<u64> {
        self.number(if self.version == 5 { 8 } else { 4 })
    }

    fn name(&mut self) -> Option<String> {
        const MAX_NAME: u64 = 256;
        let length = self.count().filter(|length| *length <= MAX_NAME)?;
        self.padded(length).map(rows::text)
    }

    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let _tag = self.number(4)?;
        (0..self.count()?).map(|_| read(self)).collect()
    }

    fn item(&mut self) -> Option<Item> {
        let scalar = match self.number(4)? {
            2 => return Some(Item::Text { size: 1 }),
            5 => Scalar::F32,
            6 => Scalar::F64,
            code @ (1 | 7) => Scalar::integer(1, code == 1)?,
            code @ (3 | 8) => Scalar::integer(2, code == 3)?,
            code @ (4 | 9) => Scalar::integer(4, code == 4)?,
            code @ (10 | 11) => Scalar::integer(8, code == 10)?,
            _ => return None,
        };
        Some(Item::Number(Element { scalar, big_endian: true }))
    }

    /// As a table, by name.
    fn attributes(&mut self) -> Option<Vec<u8>> {
        let mut lines = self.list(|header| {
            let (name, item, count) = (header.name()?, header.item()?, header.count()?);
            let bytes = header.padded(count.checked_mul(item.size() as u64)?)?;
            let value = match item {
                Item::Number(element) => {
                    element.values(bytes).map(|one| one.to_string()).collect::<Vec<_>>().join(", ")
                }
                _ => item.cell(bytes),
            };
            Some(rows::line([name, value]))
        })?;
        lines.sort();
        Some([rows::line(["attribute", "value"]), lines.concat()].concat())
    }

    fn variable(&mut self, known: &[(String, u64)]) -> Option<Variable> {
        const MAX_RANK: u64 = 32;
        let (name, rank) = (self.name()?, self.count().filter(|rank| *rank <= MAX_RANK)?);
        let dimensions = (0..rank).map(|_| known.get(self.count()? as usize).cloned()).collect::<Option<_>>()?;
        let (attributes, item, _stated_size) = (self.attributes()?, self.item()?, self.count()?);
        Some(Variable {
            name,
            dimensions,
            attributes,
            item,
            start: self.number(if self.version == 1 { 4 } else { 8 })?,
        })
    }
}
