//! Checks how deeply a Parquet file's columns are nested. The `parquet` crate follows them by recursion without a
//! limit, and a stack overflow cannot be caught.
//!
//! The footer is a structure in Thrift's compact encoding.

const MAX_DEPTH: usize = 64;
/// The numbers of `FileMetaData.schema` and of `SchemaElement.num_children`.
const SCHEMA: u64 = 2;
const CHILDREN: u64 = 5;

const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

pub fn is_shallow(file: &[u8]) -> bool {
    footer(file).and_then(|footer| Thrift(footer).check_footer()).is_some()
}

fn footer(file: &[u8]) -> Option<&[u8]> {
    let (before, length) = file.strip_suffix(b"PAR1")?.split_last_chunk()?;
    before.get(before.len().checked_sub(u32::from_le_bytes(*length) as usize)?..)
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn check_footer(&mut self) -> Option<()> {
        self.fields(|thrift, field, kind| match (field, kind) {
            (SCHEMA, LIST) => thrift.check_schema(),
            (SCHEMA, _) => None,
            _ => thrift.skip(kind, 0),
        })
    }

    /// The schema is a tree, listed from the top down.
    fn check_schema(&mut self) -> Option<()> {
        let (length, _) = self.list()?;
        // For each group that is open, the children that are still to come.
        let mut open: Vec<u64> = Vec::new();
        for _ in 0..length {
            let mut children = 0;
            self.fields(|thrift, field, kind| match (field, kind) {
                (CHILDREN, I32) => thrift.unsigned().map(|count| children = count),
                (CHILDREN, _) => None,
                _ => thrift.skip(kind, 0),
            })?;
            while open.pop_if(|left| *left == 0).is_some() {}
            if let Some(left) = open.last_mut() {
                *left -= 1;
            }
            open.push(children);
            if open.len() > MAX_DEPTH {
                return None;
            }
        }
        Some(())
    }

    /// `read` gets each field's number and type, and has to consume its value.
    fn fields(&mut self, mut read: impl FnMut(&mut Self, u64, u8) -> Option<()>) -> Option<()> {
        let mut field = 0;
        loop {
            let header = self.byte()?;
            if header & 15 == 0 {
                return Some(());
            }
            field = if header >> 4 == 0 { self.unsigned()? } else { field + u64::from(header >> 4) };
            read(self, Some(field).filter(|field| *field < 1 << 15)?, header & 15)?;
        }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        let size = match kind {
            1 | 2 /* true, false */ => 0,
            3 /* a byte */ => 1,
            4..=6 /* integers */ => return self.varint().map(drop),
            7 /* a double */ => 8,
            8 /* a string */ => self.varint()?,
            LIST => {
                let (length, kind) = self.list()?;
                // In a list, a truth value takes a byte.
                return (0..length).try_for_each(|_| self.skip(kind.max(3), depth));
            }
            STRUCT => return self.fields(|thrift, _, kind| thrift.skip(kind, depth)),
            _ => return None,
        };
        self.0.split_off(..size as usize).map(drop)
    }

    /// Its length, and the type of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let header = self.byte()?;
        Some((if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() }, header & 15))
    }

    /// An integer that must not be negative.
    fn unsigned(&mut self) -> Option<u64> {
        self.varint().filter(|zigzag| zigzag & 1 == 0 && *zigzag < 1 << 32).map(|zigzag| zigzag >> 1)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}
