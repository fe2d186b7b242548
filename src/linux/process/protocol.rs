//! What evarc asks of a helper, and what it hears back.

use std::time::Duration;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::model::{Exit, Process};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Enter new namespaces. The answer is `Opened`, with a file system in memory for evarc to fill.
    Isolate(Namespaces),
    /// Switch to the sandbox's root. The answer is `Opened`, with that root.
    Mount(Mounts),
    /// Without namespaces: hold every command to these places. The answer is `Opened`.
    Confine(Confinement),
    /// Remove this folder when evarc has gone, even if it was killed. The answer is `Opened`.
    RemoveAtEnd(BString),
    /// The answer is `Opened`, with a channel that takes `Errand`s. They come from the tracer's thread.
    RunErrands,
    /// The descriptors are the command's own channel, then one for each of `Launch::descriptors`.
    Spawn(Box<Launch>, Option<Containment>),
    /// Passes a signal to the newest command, unless it came to the whole process group.
    Forward(i32),
    SignalAll(i32),
    /// Ends whatever is still running after this grace. The answer is `Finished`.
    Finish(Duration),
}

/// The answer says whether it was done.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// In namespaces: the id which the next child is to have.
    NextId(i32),
    /// A listener on the commands' loopback, which comes with the answer.
    Listen,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Opened,
    Finished(Leftovers),
    Failed(String),
}

/// What is sent on a command's own channel.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The process exists, and goes on when it gets any message.
    Waiting,
    /// The monotonic clock just before `exec`, and the CPU time that setting up has taken.
    Executing {
        at: Duration,
        cpu_time: Duration,
    },
    ServerFailed(String),
    NotExecuted {
        errno: i32,
    },
    Failed(String),
    Stopped(i32),
    Continued,
    Exited {
        exit: Exit,
        at: Duration,
        cpu_time: Duration,
        memory: u64,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Leftovers {
    /// The names of the processes that had to be killed.
    pub survivors: Vec<String>,
    /// Of the processes that no parent waited for.
    pub cpu_time: Duration,
    /// The peak of those, and of all processes together.
    pub memory: u64,
}

/// The helper answers for all that the command starts: it measures it, and ends it.
#[derive(Serialize, Deserialize)]
pub struct Containment {
    pub server: Option<Server>,
}

/// Started before the command, and no part of its figures.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub serve: Vec<BString>,
    /// Run again and again until it succeeds, or `patience` is over.
    pub ready: Option<Vec<BString>>,
    pub patience: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Namespaces {
    /// The helper removes it at the end, even if evarc was killed.
    pub scratch: BString,
    pub uid: u32,
    pub gid: u32,
    pub hostname: BString,
    pub network: bool,
    /// Every address leads to the private loopback.
    pub own_address: bool,
    /// Process ids to use up first, so that two runs can differ in them.
    pub skipped_pids: u32,
    /// The processes, the network and the host name stay this machine's.
    pub only_mounts: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Mounts {
    /// The overlay's options, with paths relative to the scratch folder.
    pub overlay: String,
    pub shared_memory: bool,
    pub binds: Vec<Bind>,
    /// With any of these, it also has this machine's own /dev, /proc and /sys.
    pub writable: Vec<BString>,
    pub devices: Vec<BString>,
}

/// What the kernel lets a command reach, whatever the tracer does. The paths are this machine's.
#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub own: Vec<BString>,
    pub readable: Vec<BString>,
    pub devices: Vec<BString>,
    /// The recorded user.
    pub uid: u32,
    pub network: bool,
    /// The tracer makes the command's TCP connections, so the command needs no right to.
    pub tracer_connects: bool,
}

/// A file or folder of this machine that the sandbox may read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bind {
    pub source: BString,
    pub target: BString,
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub process: Process,
    /// The numbers under which the command gets the descriptors that come with the request.
    pub descriptors: Vec<i32>,
    /// The descriptor whose terminal controls a sandboxed command.
    pub terminal: Option<i32>,
    pub cpus: Option<usize>,
    /// Switches address randomisation off.
    pub fixed_addresses: bool,
    /// A seccomp program. The command waits for its tracer if there is one.
    pub filter: Option<Vec<Instruction>>,
    /// Another, which needs no tracer.
    pub pretence: Option<Vec<Instruction>>,
}

/// One instruction of classic BPF: code, jump if true, jump if false, constant.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Instruction(pub u16, pub u8, pub u8, pub u32);

impl Instruction {
    pub fn to_bytes(self) -> Vec<u8> {
        [&self.0.to_ne_bytes()[..], &[self.1, self.2], &self.3.to_ne_bytes()].concat()
    }
}

pub const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Folders that the helper and evarc both know in the scratch folder.
pub const MEMORY_FOLDER: &str = "memory";
pub const ROOT_FOLDER: &str = "root";
