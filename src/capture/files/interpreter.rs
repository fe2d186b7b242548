//! Programs, and the interpreters that the kernel opens for them without any call to be seen.

use std::fs::File;
use std::io::Read;

use bstr::{BString, ByteSlice};
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};
use rustix::fs::OFlags;

use super::Ledger;
use super::resolve::Place;
use crate::capture::trace::Tracee;
use crate::model::{GapKind, Node, path};

/// The kernel follows no longer chain of scripts.
const LONGEST_CHAIN: usize = 6;

impl Ledger {
    pub fn execute(&mut self, tracee: Tracee, raw: &[u8]) {
        let mut next = BString::from(raw);
        for _ in 0..LONGEST_CHAIN {
            let Place::File { path, node, .. } = self.resolve(tracee, &next, true) else { return };
            let path = path.as_bstr();
            if node == Node::Absent {
                return self.note_if_lacking(path, path);
            }
            let is_known = self.paths.get(path).is_some_and(|seen| seen.interpreter_is_known && !seen.touched);
            if is_known || !matches!(node, Node::Outline(_)) {
                return;
            }
            self.keep(path);
            self.update(path, |seen| seen.interpreter_is_known = true);
            if !self.allows(path, 1) {
                return;
            }
            self.note_setuid(path);
            let Ok(file) = self.copier.view.open(path, OFlags::RDONLY) else {
                return self.note(GapKind::Unreadable, format!("the program {} cannot be read", self.shown(path)));
            };
            let Some(interpreter) = interpreter_of(&file) else { return };
            next = match self.view().link(tracee, "cwd") {
                Ok(cwd) if !interpreter.starts_with(b"/") => path::join(&cwd, interpreter),
                _ => interpreter,
            };
        }
    }

    fn note_setuid(&mut self, program: &bstr::BStr) {
        if self.paths.get(program).is_some_and(|seen| seen.entry.mode & 0o6000 != 0)
            && !rustix::process::geteuid().is_root()
        {
            let name = self.shown(program);
            self.note(GapKind::Untraced, format!("{name} cannot gain its setuid or setgid rights while it is traced"));
        }
    }
}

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
