//! The members of an ar archive: a static library or a Debian package.

use std::io::{self, BufRead, Read, Take};

use bstr::ByteSlice;

use super::{Input, Member, Members, damaged, executable, read_array, skip};
use crate::model::path;

pub const MAGIC: &[u8] = b"!<arch>\n";

pub struct Ar<'a> {
    input: Take<Input<'a>>,
    /// A member of odd size is followed by one more byte.
    padding: u64,
}

impl<'a> Ar<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input: input.take(MAGIC.len() as u64), padding: 0 }
    }
}

impl Members for Ar<'_> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        self.input.set_limit(self.input.limit() + self.padding);
        skip(&mut self.input)?;
        if self.input.get_mut().fill_buf()?.is_empty() {
            return Ok(None);
        }
        let header: [u8; 60] = read_array(self.input.get_mut())?;
        let field = |start: usize, end: usize| path::text(header[start..end].trim());
        let size = field(48, 58).parse().map_err(|_| damaged())?;
        self.input.set_limit(size);
        self.padding = size % 2;
        Ok(Some(Member {
            facts: executable(u32::from_str_radix(&field(40, 48), 8).unwrap_or_default()).into(),
            stamps: vec![("time", field(16, 28)), ("owner", field(28, 34)), ("group", field(34, 40))],
            ..Member::new(field(0, 16).trim_end_matches('/'), &mut self.input)
        }))
    }
}
