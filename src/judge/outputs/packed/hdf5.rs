//! The groups, datasets and attributes of an HDF5 file. NetCDF 4 and MATLAB's version 7.3 are such files.
//!
//! Whatever cannot be read is an error, so that the bytes are compared and no change goes unseen.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Cursor};

use bstr::ByteSlice;
use bytes::Bytes;
use hdf5_pure::{
    AttrValue, Dataset, Datatype as Stored, DatatypeByteOrder, File, FloatingPointType, Group, ReadSeekSource,
    VariableLengthType,
};

use super::super::arrays::{Element, Scalar};
use super::datatype::{Datatype, Item};
use super::{MAX_HELD, Member, Members, guard, rows, too_large};

const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
/// MATLAB puts a text of this length first.
const USER_BLOCK: usize = 512;
/// A link can lead back to a group above it.
const MAX_DEPTH: usize = 64;
const BLOCK: u64 = 4 << 20;
/// A small file can describe a dataset of any size, so what is read at once is bound to the file's own size.
const MAX_RATIO: u64 = 1000;
const LEAST_MAX_BLOCK: u64 = 32 << 20;
/// NetCDF keeps the versions of its libraries in this attribute.
const WRITER: &str = "_NCProperties";
/// The crate parses a type by recursion, and a type's 64 KiB can nest 8,000 levels deep.
const STACK: usize = 256 << 20;

fn guarded<T>(parse: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    guard::guarded(|| stacker::grow(STACK, parse))
}

enum Part {
    UserBlock(Bytes),
    Group { group: Group, depth: usize },
    Dataset(Box<Dataset>),
    AttributesOf(Box<Dataset>),
}

pub struct Hdf5 {
    /// With their paths, the next one last.
    pending: Vec<(String, Part)>,
    /// The most that is read at once. A chunk has to fit, and so has one step along a dataset's first axis.
    max_block: u64,
    /// The groups and datasets can be read only while it is open.
    _file: File,
}

pub fn begins(head: &[u8]) -> bool {
    [0, USER_BLOCK].iter().any(|&start| head.get(start..).is_some_and(|rest| rest.starts_with(MAGIC)))
}

pub fn open(bytes: Bytes) -> io::Result<Hdf5> {
    let user_block = bytes.slice(..if bytes.starts_with(MAGIC) { 0 } else { bytes.len().min(USER_BLOCK) });
    let max_block = (bytes.len() as u64 * MAX_RATIO).clamp(LEAST_MAX_BLOCK, MAX_HELD);
    guarded(|| {
        let source = ReadSeekSource::new(Cursor::new(bytes)).map_err(io::Error::other)?;
        let file = File::from_source(source).map_err(io::Error::other)?;
        let root = (String::new(), Part::Group { group: file.root(), depth: 0 });
        Ok(Hdf5 { pending: vec![root, ("user block".into(), Part::UserBlock(user_block))], max_block, _file: file })
    })
}

impl Members for Hdf5 {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        let Some((path, part)) = self.pending.pop() else { return Ok(None) };
        let member = guarded(|| match part {
            Part::UserBlock(text) => Ok(Member::table(path, Cursor::new(rows::line([rows::text(text.trim_end())])))),
            Part::Group { depth: MAX_DEPTH, .. } => Err(too_large()),
            Part::Group { group, depth } => {
                let mut children = children(&group, depth + 1).map_err(io::Error::other)?;
                children.sort_by(|a, b| b.0.cmp(&a.0));
                self.pending.extend(children.into_iter().map(|(name, part)| (format!("{path}/{name}"), part)));
                attributes(if path.is_empty() { "/" } else { &path }, group.attrs(), group.attr_datatypes())
            }
            Part::Dataset(dataset) => {
                self.pending.push((path.clone(), Part::AttributesOf(dataset.clone())));
                values(path, *dataset, self.max_block)
            }
            Part::AttributesOf(dataset) => attributes(&path, dataset.attrs(), dataset.attr_datatypes()),
        });
        member.map(Some)
    }
}

fn children(group: &Group, depth: usize) -> Result<Vec<(String, Part)>, hdf5_pure::Error> {
    let datasets = group.iter_datasets()?.map(|(name, dataset)| (name, Part::Dataset(Box::new(dataset))));
    Ok(datasets.chain(group.iter_groups()?.map(|(name, group)| (name, Part::Group { group, depth }))).collect())
}

fn attributes(
    path: &str,
    values: Result<HashMap<String, AttrValue>, hdf5_pure::Error>,
    types: Result<HashMap<String, Stored>, hdf5_pure::Error>,
) -> io::Result<Member<'static>> {
    let values = values.map_err(io::Error::other)?;
    let (mut table, mut stamps) = (rows::line(["attribute", "value"]), Vec::new());
    for (name, stored) in types.map_err(io::Error::other)?.into_iter().collect::<BTreeMap<_, _>>() {
        match values.get(&name) {
            Some(value) if name == WRITER => stamps.push(("writer", attribute(value))),
            Some(value) => table.extend(rows::line([rows::text(name), attribute(value)])),
            // These tie a dataset to its axes by their addresses in the file.
            None if holds_references(&stored) => table.extend(rows::line([&rows::text(name), "references"])),
            None => return Err(io::ErrorKind::Unsupported.into()),
        }
    }
    Ok(Member { stamps, ..Member::table(format!("attributes of {path}"), Cursor::new(table)) })
}

fn attribute(value: &AttrValue) -> String {
    match value {
        AttrValue::F32(number) => format!("{number:?}"),
        AttrValue::F64(number) => format!("{number:?}"),
        AttrValue::F32Array(numbers) => format!("{numbers:?}"),
        AttrValue::F64Array(numbers) => format!("{numbers:?}"),
        _ => match (value.as_strings(), value.as_i64(), value.to_i64s()) {
            (Some(texts), ..) => texts.iter().map(rows::text).collect::<Vec<_>>().join(", "),
            (_, Some(number), _) => number.to_string(),
            (.., Some(numbers)) => format!("{numbers:?}"),
            _ => rows::text(format!("{value:?}")),
        },
    }
}

fn holds_references(stored: &Stored) -> bool {
    match stored {
        Stored::Reference { .. } => true,
        Stored::VariableLength(sequence) => holds_references(sequence.base_type()),
        Stored::Compound { members, .. } => members.iter().any(|member| holds_references(&member.datatype)),
        _ => false,
    }
}

fn values(path: String, dataset: Dataset, max_block: u64) -> io::Result<Member<'static>> {
    let shape = dataset.shape().map_err(io::Error::other)?;
    let stored = dataset.datatype().map_err(io::Error::other)?;
    let is_text = matches!(stored, Stored::VariableLength(VariableLengthType::String(_)));
    let datatype = if is_text { Some(opaque(&stored)) } else { datatype(&stored) };
    let datatype = datatype.ok_or(io::ErrorKind::Unsupported)?;

    let row_size = datatype.bytes_of(shape.get(1..).unwrap_or_default())?;
    let length = if row_size == 0 { 0 } else { shape.first().copied().unwrap_or(1) };
    let chunk = dataset.chunk_shape().map_err(io::Error::other)?.unwrap_or_default();
    if datatype.bytes_of(&chunk)? > max_block {
        return Err(too_large());
    }
    let step = rows_at_once(row_size.max(1), chunk.first().map_or(1, |rows| *rows.max(&1)), max_block)
        .ok_or_else(too_large)?;
    let mut starts = (0..length).step_by(step as usize);
    let next_block = move || {
        let read = |start| {
            if !is_text {
                return dataset.read_raw_rows(start, step);
            }
            Ok(dataset.read_string_rows(start, step)?.iter().flat_map(|text| rows::line([rows::text(text)])).collect())
        };
        guarded(|| starts.next().map(read).transpose().map_err(io::Error::other))
    };
    Ok(if is_text {
        Member { facts: format!("table {shape:?}").into(), ..Member::table(path, rows::table(["value"], next_block)) }
    } else {
        datatype.member(path, &shape, "", rows::lazily(next_block))
    })
}

/// Whole chunks where they fit, so that each is unpacked once.
fn rows_at_once(row_size: u64, rows_in_chunk: u64, max_block: u64) -> Option<u64> {
    let rows = (BLOCK / row_size).max(1).next_multiple_of(rows_in_chunk.min(max_block)).min(max_block / row_size);
    (rows > 0).then_some(rows)
}

/// `None` where the elements only point at their values.
fn datatype(stored: &Stored) -> Option<Datatype> {
    let size = stored.type_size() as usize;
    let item = match stored {
        Stored::FixedPoint(integer) => {
            let scalar = Scalar::integer(size, integer.layout().signed());
            scalar.and_then(|scalar| element(scalar, integer.byte_order())).map(Item::Number)
        }
        Stored::FloatingPoint(float) => float_element(*float).map(Item::Number),
        Stored::Complex(complex) => float_element(complex.component()).map(Item::Complex),
        Stored::String { .. } => Some(Item::Text { size }),
        Stored::Enumeration { base_type, .. } => return datatype(base_type),
        Stored::Array { base_type, dimensions } => {
            let count = dimensions.iter().try_fold(1_usize, |count, &length| count.checked_mul(length as usize))?;
            return datatype(base_type)?.repeated(count);
        }
        Stored::Compound { members, .. } => {
            let fields = members
                .iter()
                .map(|member| Some((member.name.clone(), member.byte_offset as usize, datatype(&member.datatype)?)));
            return Datatype::record(size, fields);
        }
        Stored::VariableLength(_) => return None,
        _ => None,
    };
    Some(item.map_or_else(|| opaque(stored), Datatype::Plain))
}

fn opaque(stored: &Stored) -> Datatype {
    Datatype::Plain(Item::Opaque { size: stored.type_size() as usize })
}

fn float_element(float: FloatingPointType) -> Option<Element> {
    let scalar = match (float.size().get(), float.layout().mantissa_size()) {
        (2, 7) => Scalar::BF16,
        (2, 10) => Scalar::F16,
        (4, 23) => Scalar::F32,
        (8, 52) => Scalar::F64,
        _ => return None,
    };
    element(scalar, float.byte_order())
}

fn element(scalar: Scalar, order: DatatypeByteOrder) -> Option<Element> {
    (order != DatatypeByteOrder::Vax).then_some(Element { scalar, big_endian: order == DatatypeByteOrder::BigEndian })
}
