//! An interactive shell inside a recorded world.
//!
//! A bundle seldom holds a shell, let alone `ls`. So this machine's programs are mounted out of the
//! way, and are run through this machine's own loader when the bundle has no program of that name.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::BString;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::{self, OptionalActions, OutputModes};

use crate::error::{Error, Result};
use crate::linux::emulator::Emulation;
use crate::linux::gateway::Gateway;
use crate::linux::host::program::interpreter_of;
use crate::linux::launch::Command;
use crate::linux::observe::view::View;
use crate::linux::process::protocol::Containment;
use crate::linux::process::pump::{Patient, Pump, Tap};
use crate::linux::process::terminal::{Pty, follow_size};
use crate::linux::process::{Bind, Ends};
use crate::linux::sandbox::bind_large_files;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Bundle, Entry, Exit, Node, World, path};
use crate::session::Changes;
use crate::session::gateway::Answering;
use crate::session::stage::Stage;
use crate::session::workspace::{Workspace, now};

const HOST: &str = "/.evarc/host";
const STARTUP_FILE: &str = "/.evarc/startup";
const PROGRAM_FOLDERS: [&str; 6] = ["/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64"];
const STARTUP: &str = r#"PS1='evarc:\w\$ '
unset BASH_ENV
command_not_found_handle() {
    local program
    for program in "$EVARC_HOST/usr/bin/$1" "$EVARC_HOST/bin/$1"; do
        [ -x "$program" ] && exec "$EVARC_LOADER" --library-path "$EVARC_LIBRARIES" "$program" "${@:2}"
    done
    echo "$1: neither in the bundle nor on this machine" >&2
    return 127
}
"#;

/// Runs `command` in place of the shell if there is one. Nothing that it writes is kept.
pub fn shell(workspace: &Workspace, bundle: &Bundle, changes: &Changes, command: &[BString]) -> Result<Exit> {
    let Stage { runner, mut world, .. } = Stage::set(workspace, bundle, changes)?;
    let mut sandbox_options = runner.options.clone();
    sandbox_options.binds.extend(lend_shell(&mut world, command, workspace)?);
    let answering = Answering { dummies: runner.give_dummies(&mut world.process, 0), ..runner.answering.clone() };
    let gateway = if changes.network {
        None
    } else {
        answering.open(&world, &mut sandbox_options, &runner.secrets, &workspace.staging)?
    };
    let unbound = bind_large_files(&world, &mut sandbox_options.binds, &workspace.staging)?;
    let sandbox = runner.launcher.open(&unbound, &sandbox_options)?;
    let (stdin, stdout) = (std::io::stdin(), std::io::stdout());
    let interactive = termios::isatty(&stdin) && termios::isatty(&stdout);
    let (mut ends, mut pumps) = (Ends::default(), Vec::new());
    let mut pass_on = |source: OwnedFd, sink: std::os::fd::BorrowedFd| {
        pumps.push(Pump::start(vec![Tap::new(source, None)?.passing_on_to(sink.try_clone_to_owned()?, None)])?);
        Result::<()>::Ok(())
    };
    // The shell never gets the reviewer's own descriptors, through which it could reach their files.
    let (input, _raw_mode) = if interactive {
        let pty = Pty::open(&sandbox.device_root, 0, 0)?;
        pty.configure(|settings| settings.output_modes.insert(OutputModes::OPOST))?;
        follow_size(&stdout, &pty.master);
        (0..3).try_for_each(|fd| pty.slave.try_clone().map(|slave| ends.add(fd, slave)))?;
        pass_on(pty.master.try_clone()?, stdout.as_fd())?;
        (pty.master, Some(RawMode::enter()?))
    } else {
        let (reader, input) = pipe_with(PipeFlags::CLOEXEC)?;
        ends.add(0, reader);
        for (fd, sink) in [(1, stdout.as_fd()), (2, std::io::stderr().as_fd())] {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            ends.add(fd, writer);
            pass_on(reader, sink)?;
        }
        (input, None)
    };
    let master = interactive.then(|| input.try_clone()).transpose()?;
    workspace.watcher.command_started(sandbox.supervisor.signaller());
    std::thread::Builder::new().spawn(move || {
        let mut input = Patient(input);
        std::io::copy(&mut std::io::stdin(), &mut input).and_then(|_| input.flush())
    })?;
    ends.terminal = interactive.then_some(0);
    let (containment, layout) = (Some(Containment { server: None }), sandbox.layout.clone());
    let view = Arc::new(View::of_sandbox(&sandbox)?);
    let (process, emulation) = (world.process, runner.emulator.clone().map(|it| Emulation::new(it, view)));
    let command =
        Command { process, ends, containment, emulation, gateway: gateway.clone(), layout, ..Command::default() };
    let mut running = command.launch(&sandbox.supervisor)?;
    let ending = loop {
        match running.spawned.wait(Some(Instant::now() + Duration::from_millis(200)))? {
            Some(ending) => break ending,
            None if gateway.as_ref().is_some_and(Gateway::has_missed) => {
                sandbox.supervisor.signaller().signal_all(libc::SIGKILL)
            }
            None => _ = master.as_ref().map(|master| follow_size(&stdout, master)),
        }
    };
    pumps.iter().for_each(Pump::drain);
    sandbox.supervisor.finish(Duration::ZERO)?;
    running.end_translation();
    if let Some(miss) = running.end_gateway()?.miss {
        let Note { text, hint, .. } = Notice::Missed { miss, lacks_entropy: false }.into();
        return Err(Error::new(text).with_hint(hint.unwrap_or_default()));
    }
    match ending.not_executed {
        Some(errno) => Err(Error::from(std::io::Error::from_raw_os_error(errno)).during("cannot start the shell")),
        None => Ok(ending.exit),
    }
}

fn lend_shell(world: &mut World, command: &[BString], workspace: &Workspace) -> Result<Vec<Bind>> {
    let no_bash =
        || Error::new("this machine has no /bin/bash").with_hint("`evarc checkout` writes the files out instead");
    let bash = Path::new("/bin/bash").canonicalize().map_err(|_| no_bash())?;
    let loader = interpreter_of(&File::open(&bash)?).ok_or_else(no_bash)?;
    let loader = path::as_path(&loader).canonicalize()?;
    let lent = |place: &Path| format!("{HOST}{}", place.display());
    let folders = loader.parent().into_iter().chain(["/usr/lib64", "/usr/lib"].map(Path::new));
    let libraries = folders.map(lent).collect::<Vec<_>>().join(":");
    let startup =
        format!("EVARC_HOST='{HOST}' EVARC_LOADER='{}' EVARC_LIBRARIES='{libraries}'\n{STARTUP}", lent(&loader));
    world.put(
        STARTUP_FILE.as_bytes(),
        Entry::new(Node::File(workspace.staging.put_bytes(startup.as_bytes())?), 0o644, now()),
    );
    let process = &mut world.process;
    process.args = [&lent(&loader), "--library-path", &libraries, &lent(&bash), "--rcfile", STARTUP_FILE]
        .map(BString::from)
        .into();
    if !command.is_empty() {
        process.args.extend(["-c", r#""$@""#, "evarc"].map(BString::from).into_iter().chain(command.iter().cloned()));
    }
    process.set_variable("BASH_ENV", STARTUP_FILE);
    if let Some(terminal) = std::env::var_os("TERM").filter(|_| process.variable("TERM").is_none()) {
        process.set_variable("TERM", path::of(&terminal));
    }
    let present = PROGRAM_FOLDERS.into_iter().filter(|folder| Path::new(folder).is_dir());
    Ok(present.map(|folder| Bind { source: folder.into(), target: lent(folder.as_ref()).into() }).collect())
}

/// Hands every key to the sandbox's terminal, until it is dropped.
struct RawMode(termios::Termios);

impl RawMode {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(std::io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Drain, &self.0);
    }
}
