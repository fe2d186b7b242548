//! Runs the programs of another architecture under this machine's `qemu-user`.
//!
//! The kernel does that by itself only where an administrator has told it to. So the tracer turns each `execve` of such
//! a program into one of the emulator, which is lent to the sandbox.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use bstr::{BString, ByteSlice};
use object::elf;
use rustix::fs::OFlags;

use crate::error::{Error, Result};
use crate::linux::arch::{CallTable, Convention};
use crate::linux::host::inquire;
use crate::linux::host::program::{LONGEST_CHAIN, interpreter_of, script_words};
use crate::linux::observe::view::View;
use crate::linux::process::{Bind, Instruction};
use crate::linux::tracer::arguments::{PathArgs, at, cwd};
use crate::linux::tracer::borrow::{Borrowed, anonymous_mapping};
use crate::linux::tracer::filter::{self, TRACE};
use crate::linux::tracer::{Handler, Resume, SystemCall, Tracee};
use crate::model::{Node, path};

const FOLDER: &str = "/.evarc/emulator";
const MACHINES: [(&str, elf::Machine); 2] = [("aarch64", elf::EM_AARCH64), ("x86_64", elf::EM_X86_64)];

static CALLS: LazyLock<CallTable<PathArgs>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, PathArgs)] = &[("execve", cwd(0)), ("execveat", at(0))];

pub struct Emulator {
    /// Such as `qemu-aarch64`.
    pub name: String,
    pub architecture: &'static str,
    machine: elf::Machine,
    /// What starts it in the sandbox.
    command: Vec<BString>,
    pub binds: Vec<Bind>,
}

impl Emulator {
    /// `None` where this machine runs such programs itself.
    pub fn of(recorded: &str) -> Result<Option<Self>> {
        if recorded == std::env::consts::ARCH {
            return Ok(None);
        }
        let refusal =
            || Error::new(format!("the bundle was recorded on {recorded}, and this is {}", std::env::consts::ARCH));
        let known = MACHINES.into_iter().find(|(known, _)| *known == recorded);
        let (architecture, machine) = known.ok_or_else(|| refusal().with_hint("try --host, or such a machine"))?;
        let name = format!("qemu-{architecture}");
        let program =
            [format!("{name}-static"), name.clone()].iter().find_map(|name| installed(name)).ok_or_else(|| {
                refusal().with_hint(format!(
                    "to replay it under emulation, install qemu-user-static (apt or dnf), or put {name} on your PATH; \
                 --host takes the software from this machine instead"
                ))
            })?;
        let (command, binds) = lend(&program, &name)?;
        Ok(Some(Self { name, architecture, machine, command, binds }))
    }

    fn runs(&self, head: &[u8]) -> bool {
        head.starts_with(b"\x7fELF") && head.get(18..20) == Some(&self.machine.0.to_le_bytes())
    }
}

fn installed(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|file| file.is_file())?.canonicalize().ok()
}

/// One that is not static comes with its loader and its libraries, which the bundle's must not replace.
fn lend(program: &Path, name: &str) -> Result<(Vec<BString>, Vec<Bind>)> {
    let bind = |source: &Path, name: &[u8]| {
        let source = path::of(&source.canonicalize()?).into();
        Result::<Bind>::Ok(Bind { source, target: path::join(FOLDER.as_bytes(), name) })
    };
    let own = bind(program, name.as_bytes())?;
    let Some(loader) = interpreter_of(&File::open(program)?) else { return Ok((vec![own.target.clone()], vec![own])) };
    let listed = inquire::output(Command::new(path::as_path(&loader)).arg("--list").arg(program))?;
    let libraries = listed.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once_str(" => ")?;
        Some(bind(path::as_path(rest.rsplit_once_str(" (")?.0), path::name(name)))
    });
    let loader = bind(path::as_path(&loader), b"loader")?;
    let command = vec![loader.target.clone(), "--library-path".into(), FOLDER.into(), own.target.clone()];
    Ok((command, libraries.chain([Ok(own), Ok(loader)]).collect::<Result<_>>()?))
}

/// The handler for one run.
pub struct Emulation {
    emulator: Arc<Emulator>,
    view: Arc<View>,
    /// A thread first maps the room for its new arguments.
    borrowed: Borrowed<Start>,
}

/// The `execve` to make.
struct Start {
    /// The words before the program's own arguments.
    front: Vec<BString>,
    /// The addresses of those, and that of its variables.
    rest: Vec<u64>,
    variables: u64,
}

impl Emulation {
    pub fn new(emulator: Arc<Emulator>, view: Arc<View>) -> Self {
        Self { emulator, view, borrowed: Borrowed::default() }
    }

    /// `None` for what the kernel can start, or has to refuse.
    fn plan(&self, tracee: Tracee, call: &SystemCall) -> Option<Start> {
        let named = call.native(&CALLS)?;
        let [name, args, variables] = std::array::from_fn(|index| call.args[named.path + index]);
        let mut program = tracee.read_path(name).ok()?;
        let dir = named.dir.map(|dir| call.args[dir] as i32).filter(|dir| *dir != libc::AT_FDCWD);
        if let Some(dir) = dir.filter(|_| !program.starts_with(b"/")) {
            program = path::absolute(&self.view.link(tracee, format_args!("fd/{dir}")).ok()?, &program);
        }
        let rest = tracee.read_list(args).unwrap_or_default();
        let mut own_name = rest.first().map_or(Some(program.clone()), |first| tracee.read_path(*first).ok())?;
        // What a script's first line puts before its arguments.
        let mut words = Vec::new();
        for _ in 0..=LONGEST_CHAIN {
            let head = self.head(tracee, &program)?;
            if self.emulator.runs(&head) {
                // Without `-L`, it would look for every file in a folder of its own first.
                let options = ["-L".into(), "/".into(), "-0".into(), own_name, "--".into(), program];
                let front = [&self.emulator.command[..], &options, &words].concat();
                return Some(Start { front, rest: rest.into_iter().skip(1).collect(), variables });
            }
            let mut line = script_words(head.strip_prefix(b"#!")?).into_iter();
            own_name = line.next()?;
            words.splice(..0, line.chain([std::mem::replace(&mut program, own_name.clone())]));
        }
        None
    }

    /// The first bytes of a file that may be executed.
    fn head(&self, tracee: Tracee, program: &[u8]) -> Option<Vec<u8>> {
        let link_at = |place: &[u8]| match self.view.entry(place).ok()?.0.node {
            Node::Link(target) => Some(target),
            _ => None,
        };
        let from = if program.starts_with(b"/") { "/".into() } else { self.view.link(tracee, "cwd").ok()? };
        let file = self.view.open(&path::resolve(&path::join(&from, program), link_at)?, OFlags::RDONLY).ok()?;
        file.metadata().ok().filter(|found| found.is_file() && found.mode() & 0o111 != 0)?;
        let mut head = vec![0; 256];
        let length = file.read_at(&mut head, 0).ok()?;
        Some(head[..length].into())
    }
}

impl Start {
    /// The list of arguments, and then the new ones' text.
    fn at(&self, address: u64) -> Vec<u8> {
        let mut next = address + 8 * (self.front.len() + self.rest.len() + 1) as u64;
        let place = |word: &BString| {
            let after = next + word.len() as u64 + 1;
            std::mem::replace(&mut next, after)
        };
        let list = self.front.iter().map(place).chain(self.rest.iter().copied()).chain([0]).flat_map(u64::to_ne_bytes);
        list.chain(self.front.iter().flat_map(|word| word.iter().copied().chain([0]))).collect()
    }
}

impl Handler for Emulation {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        filter::ahead_of(CALLS.column(Convention::NATIVE).map(|(number, _)| (number, vec![TRACE])), &others)
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        let Some(start) = self.plan(tracee, call) else { return Resume::Run };
        self.borrowed.begin(tracee, call, libc::SYS_mmap, anonymous_mapping(start.at(0).len()), start)
    }

    /// The other handlers then see the new call. Only the emulator and evarc's helper make one, and neither counts on
    /// its registers should it fail.
    fn on_return(&mut self, tracee: Tracee) {
        let Some((start, room)) = self.borrowed.end(tracee) else { return };
        let first = u64::try_from(room)
            .ok()
            .and_then(|room| tracee.write(room, &start.at(room)).and_then(|()| tracee.read_word(room)).ok());
        // It fails only if the thread has been killed.
        let _ = tracee.change_registers(|registers| match first {
            Some(first) => registers.prepare(libc::SYS_execve as u64, [first, room as u64, start.variables, 0, 0, 0]),
            None => registers.conclude(-i64::from(libc::ENOMEM)),
        });
    }

    fn on_exit(&mut self, tracee: Tracee) {
        self.borrowed.forget(tracee);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
