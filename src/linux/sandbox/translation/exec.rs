//! Starts programs. The kernel never sees an interpreter named, for it would look among this machine's files.

use std::fs::File;
use std::io::Read;

use bstr::BString;
use rustix::fs::{Access, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::edit::{Edit, USUAL_AREA};
use super::load::{self, Image};
use super::resolve::{Kind, Last, Place};
use super::{After, Outcome, Step, Translator, errno};
use crate::linux::host::program::{LONGEST_CHAIN, script_words};
use crate::linux::process::signals;
use crate::linux::tracer::arguments::{Follow, PathArgs};
use crate::linux::tracer::{Handler, Tracee};

/// The kernel's limit.
const LONGEST_FIRST_LINE: u64 = 256;

pub struct Program {
    /// What the command asked for.
    pub name: BString,
    /// What `/proc/self/exe` leads to.
    pub path: BString,
    /// Where the kernel starts only its loader.
    pub dynamic: Option<Dynamic>,
}

pub struct Dynamic {
    pub real: Vec<u8>,
    pub image: Image,
    pub loader_entry: u64,
}

impl Translator {
    pub(super) fn execute(&mut self, call: &mut Edit, path: PathArgs, follow: Follow) -> Outcome {
        let (tracee, dir) = (call.tracee, call.dir(path));
        let mut place = self.place(call, path, call.follows(follow))?;
        let name: BString = match self.name(call, path)? {
            Some(name) if dir == libc::AT_FDCWD || name.starts_with(b"/") => name,
            Some(name) => [format!("/dev/fd/{dir}/").as_bytes(), &name].concat().into(),
            None => format!("/dev/fd/{dir}").into(),
        };
        // The words that take the place of a script's first argument.
        let mut front: Vec<BString> = Vec::new();
        let mut file = self.open_program(&place)?;
        for depth in 0.. {
            let Some(words) = first_line(&file)? else { break };
            if depth == LONGEST_CHAIN {
                return Err(Errno::LOOP);
            }
            place = self.interpreter(tracee, &words[0])?;
            file = self.open_program(&place)?;
            front.extend(front.is_empty().then(|| name.clone()));
            front.splice(..0, words);
        }
        let image = match Image::of(&file) {
            Err(Errno::LIBBAD) => {
                return self.refuse(tracee, &format!("started the 32-bit program {name}"), Errno::LIBBAD);
            }
            image => image?,
        };
        let mut real = self.readable(&place);
        let mut program = Program { name, path: place.path, dynamic: None };
        if let Some(loader) = &image.interpreter {
            let loader = self.interpreter(tracee, loader)?;
            let first = Image::of(&self.open_program(&loader)?).ok().filter(|first| first.interpreter.is_none());
            let loader_entry = first.ok_or(Errno::LIBBAD)?.entry;
            let real = std::mem::replace(&mut real, self.readable(&loader));
            program.dynamic = Some(Dynamic { real, image, loader_entry });
        }
        let [mut args, env] = [1, 2].map(|after| call.args[path.path + after]);
        if !front.is_empty() {
            let rest = if args == 0 { Vec::new() } else { tracee.read_list(args).map_err(errno)? };
            let front: Vec<u64> = front.iter().map(|word| call.put(word)).collect();
            args = call.put_words(&[&front, rest.get(1..).unwrap_or_default(), &[0]].concat());
        }
        let real = call.put(&real);
        call.replace(libc::SYS_execve, &[real, args, env]);
        Ok(Step::Run(After::Execute(Box::new(program))))
    }

    fn interpreter(&self, tracee: Tracee, name: &[u8]) -> Outcome<Place> {
        self.resolve(tracee, libc::AT_FDCWD, name, Last::Follow, ResolveFlags::empty())?.existing()
    }

    fn open_program(&self, place: &Place) -> Outcome<File> {
        let real = self.readable(place);
        let is_file = |found: std::io::Result<std::fs::Metadata>| found.is_ok_and(|found| found.is_file());
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let no_link = if place.kind == Kind::Unnamed { OFlags::empty() } else { OFlags::NOFOLLOW };
        let file = File::from(rustix::fs::open(real.as_slice(), flags | no_link, Mode::empty())?);
        rustix::fs::access(real, Access::EXEC_OK)?;
        if is_file(file.metadata()) { Ok(file) } else { Err(Errno::ACCESS) }
    }

    /// When `execve` has succeeded, and before the first instruction.
    pub(super) fn start(&mut self, tracee: Tracee, program: &Program) {
        self.processes.set_program(tracee, program.path.clone());
        match load::complete(tracee, program) {
            Ok(area) => self.areas.add(tracee, area, USUAL_AREA),
            Err(Errno::SRCH) => self.on_exit(tracee),
            Err(errno) => {
                self.note_unsupported(tracee, &format!("had to be loaded by the tracer ({errno})"));
                signals::send(tracee.0, libc::SIGKILL);
            }
        }
    }
}

/// The interpreter that a script names, and its one argument if it has any.
fn first_line(file: &File) -> Outcome<Option<Vec<BString>>> {
    let mut head = Vec::new();
    file.take(LONGEST_FIRST_LINE).read_to_end(&mut head).map_err(errno)?;
    match head.strip_prefix(b"#!").map(script_words) {
        Some(words) if words.is_empty() => Err(Errno::NOEXEC),
        words => Ok(words),
    }
}
