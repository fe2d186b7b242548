//! The interpreter that a program names.

use std::fs::File;
use std::io::Read;

use bstr::{BString, ByteSlice};
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};

/// The kernel follows no longer chain of scripts.
pub const LONGEST_CHAIN: usize = 5;

/// What a `#!` line or an ELF header names.
pub fn interpreter_of(file: &File) -> Option<BString> {
    let mut head = Vec::new();
    file.take(256).read_to_end(&mut head).ok()?;
    match head[..] {
        [b'#', b'!', ref rest @ ..] => script_words(rest).into_iter().next(),
        [0x7f, b'E', b'L', b'F', 1, ..] => elf_interpreter::<FileHeader32<Endianness>>(file),
        [0x7f, b'E', b'L', b'F', ..] => elf_interpreter::<FileHeader64<Endianness>>(file),
        _ => None,
    }
}

/// From what follows `#!`: the interpreter, and its one argument if it has any.
pub fn script_words(rest: &[u8]) -> Vec<BString> {
    let is_blank = |c: char| c == ' ' || c == '\t';
    let line = rest[..rest.find_byteset(b"\n\0").unwrap_or(rest.len())].trim_with(is_blank);
    let (interpreter, argument) = line.split_at(line.find_byteset(b" \t").unwrap_or(line.len()));
    [interpreter, argument.trim_with(is_blank)].into_iter().filter(|word| !word.is_empty()).map(BString::from).collect()
}

fn elf_interpreter<Header: FileHeader>(file: &File) -> Option<BString> {
    let data = &ReadCache::new(file);
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    segments.iter().find_map(|segment| segment.interpreter(endian, data).ok().flatten()).map(BString::from)
}
