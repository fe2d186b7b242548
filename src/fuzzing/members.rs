//! Several files in one input, so that a change reaches a parser and is not stopped by an archive's checksum.
//! The first has no name. Each other begins with a line `@@ NAME`.

use bstr::{BString, ByteSlice};

use crate::error::Result;
use crate::formats::results::Files;

const MARK: &[u8] = b"\n@@ ";

pub struct Members<'a> {
    pub first: &'a [u8],
    pub named: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Members<'a> {
    pub fn of(input: &'a [u8]) -> Self {
        let mut pieces = input.split_str(MARK);
        let first = pieces.next().unwrap_or_default();
        Self { first, named: pieces.filter_map(|piece| piece.split_once_str("\n")).collect() }
    }

    pub fn get(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.named.iter().find(|member| member.0 == name).map(|member| member.1)
    }
}

pub fn written(name: &[u8], content: &[u8]) -> Vec<u8> {
    [MARK, name, b"\n", content].concat()
}

/// The first member is the file of results. Where it is empty, the others are a folder of them.
impl Files for Members<'_> {
    fn read(&self, path: &[u8]) -> Result<Option<Vec<u8>>> {
        let first = (!self.first.is_empty() && path == super::texts::RESULTS).then_some(self.first);
        Ok(first.or_else(|| self.get(path)).map(Vec::from))
    }

    fn below(&self, _: &[u8]) -> Result<Vec<BString>> {
        Ok(self.named.iter().map(|member| member.0.into()).collect())
    }
}
