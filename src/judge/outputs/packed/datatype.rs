//! What an array's elements are, and the member that such an array becomes: numbers stay an array, and strings and
//! records become a table.

use std::io::{self, Read};

use bstr::{BString, ByteSlice};

use super::super::arrays::{Element, Scalar};
use super::{Kind, Member, damaged, read_up_to, rows};

const MAX_COLUMNS: usize = 1 << 16;
/// The size up to which a record or a string becomes a row.
const MAX_ROW: usize = 16 << 20;

/// Sizes are in bytes.
#[derive(Clone, Copy)]
pub enum Item {
    Number(Element),
    Complex(Element),
    /// Filled up with zeros.
    Text {
        size: usize,
    },
    Utf32 {
        size: usize,
        big_endian: bool,
    },
    Opaque {
        size: usize,
    },
}

#[derive(Clone)]
pub struct Column {
    name: String,
    offset: usize,
    item: Item,
}

#[derive(Clone)]
pub enum Datatype {
    Plain(Item),
    /// What lies between the columns is padding, which may hold anything.
    Record {
        size: usize,
        columns: Vec<Column>,
    },
}

impl Item {
    /// Reads one of NumPy's type strings, such as `<f8`, `|S5` or `<M8[ns]`. `None` for Python objects.
    pub fn of_numpy(code: &[u8]) -> Option<Self> {
        let [order, letter, rest @ ..] = code else { return None };
        let size: usize = rest.split_str("[").next()?.to_str().ok()?.parse().ok()?;
        let big_endian = *order == b'>';
        let element = |scalar| Element { scalar, big_endian };
        let item = match letter {
            b'i' | b'M' | b'm' => Scalar::integer(size, true).map(element).map(Self::Number),
            b'u' | b'b' => Scalar::integer(size, false).map(element).map(Self::Number),
            b'f' => Scalar::float(size).map(element).map(Self::Number),
            b'c' if size.is_multiple_of(2) => Scalar::float(size / 2).map(element).map(Self::Complex),
            b'S' => Some(Self::Text { size }),
            b'U' => Some(Self::Utf32 { size: size.checked_mul(4)?, big_endian }),
            b'V' => None,
            _ => return None,
        };
        Some(item.unwrap_or(Self::Opaque { size }))
    }

    pub fn size(self) -> usize {
        match self {
            Self::Number(element) => element.size(),
            Self::Complex(element) => 2 * element.size(),
            Self::Text { size } | Self::Utf32 { size, .. } | Self::Opaque { size } => size,
        }
    }

    /// `bytes` has the item's size.
    pub fn cell(self, bytes: &[u8]) -> String {
        match self {
            Self::Number(element) => element.read(bytes).to_string(),
            Self::Complex(element) => element.values(bytes).map(|part| part.to_string()).collect::<Vec<_>>().join(" "),
            Self::Text { .. } => rows::text(bytes.trim_end_with(|c| c == '\0')),
            Self::Utf32 { big_endian, .. } => {
                let code = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
                let text: Option<String> = bytes.as_chunks().0.iter().map(|unit| char::from_u32(code(*unit))).collect();
                text.map_or_else(|| rows::binary(bytes), |text| rows::text(text.trim_end_matches('\0')))
            }
            Self::Opaque { .. } => rows::binary(bytes),
        }
    }
}

impl Datatype {
    /// Takes each field's name, offset and type. `None` if a field lies outside the record, or there are too many.
    pub fn record(size: usize, fields: impl IntoIterator<Item = Option<(String, usize, Self)>>) -> Option<Self> {
        let mut columns = Vec::new();
        for field in fields {
            let (name, offset, datatype) = field?;
            if offset.checked_add(datatype.size())? > size || columns.len() > MAX_COLUMNS {
                return None;
            }
            match datatype {
                Self::Plain(item) => columns.push(Column { name, offset, item }),
                Self::Record { columns: inner, .. } => columns.extend(inner.into_iter().map(|column| Column {
                    name: format!("{name:.80}.{:.80}", column.name),
                    offset: offset + column.offset,
                    item: column.item,
                })),
            }
        }
        Some(Self::Record { size, columns })
    }

    /// A field that holds `count` of these.
    pub fn repeated(self, count: usize) -> Option<Self> {
        let size = self.size();
        let fields = (0..count).map(|index| Some((index.to_string(), index * size, self.clone())));
        Self::record(size.checked_mul(count).filter(|_| count <= MAX_COLUMNS)?, fields)
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Plain(item) => item.size(),
            Self::Record { size, .. } => *size,
        }
    }

    pub fn bytes_of(&self, shape: &[u64]) -> io::Result<u64> {
        shape.iter().try_fold(self.size() as u64, |size, &length| size.checked_mul(length)).ok_or_else(damaged)
    }

    /// `remark` is whatever else decides what the elements mean, such as their order.
    pub(super) fn member<'a>(
        self,
        name: impl Into<BString>,
        shape: &[u64],
        remark: &str,
        content: impl Read + 'a,
    ) -> Member<'a> {
        let size = self.size();
        let facts = |datatype: &str| format!("{datatype} {shape:?}{remark}").into();
        let columns = match self {
            // One number, such as a run's duration, is a field like those of a text. That tolerance suits all but
            // the short floats.
            Self::Plain(Item::Number(element))
                if !shape.is_empty() || matches!(element.scalar, Scalar::F16 | Scalar::BF16 | Scalar::F32) =>
            {
                let facts = facts(&element.to_string());
                return Member { facts, kind: Some(Kind::Array(element)), ..Member::new(name, content) };
            }
            Self::Plain(Item::Complex(element)) => {
                let facts = facts(&format!("complex {element}"));
                return Member { facts, kind: Some(Kind::Array(element)), ..Member::new(name, content) };
            }
            Self::Plain(Item::Opaque { .. }) => None,
            Self::Plain(item) => Some(vec![Column { name: "value".into(), offset: 0, item }]),
            Self::Record { columns, .. } => Some(columns),
        };
        // Columns that overlap could make a row of any length.
        let fits = |columns: &Vec<Column>| {
            (1..=MAX_ROW).contains(&size) && columns.iter().map(|column| column.item.size()).sum::<usize>() <= size
        };
        match columns.filter(fits) {
            Some(columns) => Member { facts: facts("table"), ..Member::table(name, table(size, columns, content)) },
            None => Member { facts: facts("bytes"), ..Member::bytes(name, content) },
        }
    }
}

fn table(size: usize, columns: Vec<Column>, mut content: impl Read) -> impl Read {
    let headings: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    rows::table(headings, move || {
        let record = read_up_to(&mut content, size as u64)?;
        if record.len() < size {
            return if record.is_empty() { Ok(None) } else { Err(damaged()) };
        }
        let cell = |Column { offset, item, .. }: &Column| item.cell(&record[*offset..][..item.size()]);
        Ok(Some(rows::line(columns.iter().map(cell))))
    })
}
