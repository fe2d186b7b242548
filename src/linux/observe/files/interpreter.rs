//! Programs, and the interpreters that the kernel opens for them without any call to be seen.

use bstr::{BString, ByteSlice};
use rustix::fs::OFlags;

use super::AccessLog;
use super::resolve::Place;
use crate::linux::host::program::{LONGEST_CHAIN, interpreter_of};
use crate::linux::tracer::Tracee;
use crate::model::{GapKind, Node, path};

impl AccessLog {
    pub fn execute(&mut self, tracee: Tracee, raw: &[u8]) {
        let mut next = BString::from(raw);
        for _ in 0..=LONGEST_CHAIN {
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
