//! Lets a run's processes reach each other, and nobody else, on this machine's own loopback.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use bstr::BString;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, ResolveFlags};
use rustix::io::Errno;

use super::edit::Edit;
use super::resolve::{Kind, Last};
use super::{After, Outcome, Step, Translator};
use crate::linux::host::addresses::is_loopback;
use crate::linux::sandbox::borrow_descriptor;
use crate::linux::tracer::socket_table::{abstract_sockets, listeners};
use crate::linux::tracer::{Address, Socket, Tracee};
use crate::model::path;

const LONGEST_ADDRESS: usize = 128;
const LONGEST_SOCKET_PATH: usize = 107;
const UNIX: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();
const IPV6: [u8; 2] = (libc::AF_INET6 as u16).to_ne_bytes();
/// A `msghdr`, in words. An `mmsghdr` has one more.
const HEADER: usize = 7;
const HANDSHAKE: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

#[derive(Default)]
pub struct Sockets {
    own: HashSet<Socket>,
    /// Those that take nothing but what comes through the loopback.
    local: HashSet<Socket>,
    /// Short ways to the folders that hold sockets, by real path.
    shortcuts: HashMap<BString, BString>,
    /// What the command called each socket file, by what the kernel was told.
    names: HashMap<BString, BString>,
}

impl Sockets {
    /// After `getsockname` or `getpeername`, whose buffer had so much room.
    pub fn show_name(&self, tracee: Tracee, address: u64, length_at: u64, room: u32) {
        let found = tracee.read(address, (room as usize).min(LONGEST_ADDRESS)).unwrap_or_default();
        if let Address::Path(told) = Address::parse(&found)
            && let Some(name) = self.names.get(&told)
        {
            let whole = unix_address(name);
            let _ = tracee.write(address, &whole[..whole.len().min(room as usize)]);
            let _ = tracee.write(length_at, &(whole.len() as u32).to_ne_bytes());
        }
    }
}

fn unix_address(name: &[u8]) -> Vec<u8> {
    [&UNIX, name, b"\0"].concat()
}

fn socket_of(call: &Edit) -> Outcome<Socket> {
    call.tracee.link(format_args!("fd/{}", call.int(0))).map_err(|_| Errno::BADF)
}

fn read_address(call: &Edit, place: u64, length: u64) -> Outcome<Vec<u8>> {
    let length = Some(length as u32 as usize).filter(|length| *length <= LONGEST_ADDRESS);
    call.read(place, length.ok_or(Errno::INVAL)?)
}

impl Translator {
    pub(super) fn socket(&self, call: &Edit) -> Outcome {
        let kind = call.int(1) & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        match (call.int(0), kind, call.int(2)) {
            (libc::AF_UNIX, ..) | (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => Ok(Step::Pass),
            _ if self.layout.network => Ok(Step::Pass),
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP)
            | (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Ok(Step::Pass),
            (libc::AF_INET | libc::AF_INET6, ..) => Err(Errno::PROTONOSUPPORT),
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    /// Ties a socket to the loopback before it is used, which its owner cannot undo. A Unix socket takes no harm.
    pub(super) fn keep_local(&mut self, call: &mut Edit) -> Outcome {
        let socket = socket_of(call)?;
        self.sockets.own.insert(socket.clone());
        if self.layout.network || self.sockets.local.contains(&socket) {
            return Ok(Step::Pass);
        }
        let device = call.put(b"lo");
        call.replace(
            libc::SYS_setsockopt,
            &[call.args[0], libc::SOL_SOCKET as u64, libc::SO_BINDTODEVICE as u64, device, 3],
        );
        Ok(Step::Run(After::KeptLocal(socket)))
    }

    pub(super) fn note_local(&mut self, socket: Socket) {
        self.sockets.local.insert(socket);
    }

    pub(super) fn bind(&mut self, call: &mut Edit) -> Outcome {
        let is_strangers = |socket: &Socket| !self.sockets.own.contains(socket);
        let address = read_address(call, call.args[1], call.args[2])?;
        if let Some(local) =
            self.on_loopback(&address).filter(|_| socket_of(call).is_ok_and(|it| self.sockets.local.contains(&it)))
        {
            return Ok(with_address(call, 1, &local));
        }
        let name = match Address::parse(&address) {
            Address::Path(name) => name,
            Address::Internet(own)
                if !self.layout.network && listeners(call.tracee, own.port()).iter().any(is_strangers) =>
            {
                let what = format!("wanted port {} while a program outside has it", own.port());
                // The kernel decides: that program may have it for another protocol or address.
                self.note_unsupported(call.tracee, &what);
                return self.keep_local(call);
            }
            _ => return self.keep_local(call),
        };
        let told = self.socket_file(call.tracee, &name, Last::Name)?;
        self.sockets.names.insert(told.clone(), name);
        Ok(with_address(call, 1, &unix_address(&told)))
    }

    /// The loopback's address in place of this one, for a run that talked to itself on its machine's own.
    fn on_loopback(&self, address: &[u8]) -> Option<Vec<u8>> {
        let Address::Internet(named) = Address::parse(address) else { return None };
        let (place, loopback) = match named.ip() {
            _ if self.layout.network || !self.layout.process.uses_own_address || is_loopback(named.ip()) => {
                return None;
            }
            IpAddr::V4(_) if address.starts_with(&IPV6) => (20, Ipv4Addr::LOCALHOST.octets().to_vec()),
            IpAddr::V4(_) => (4, Ipv4Addr::LOCALHOST.octets().to_vec()),
            IpAddr::V6(_) => (8, Ipv6Addr::LOCALHOST.octets().to_vec()),
        };
        Some([&address[..place], &loopback, &address[place + loopback.len()..]].concat())
    }

    /// A path to it that is short enough for an address.
    fn socket_file(&mut self, tracee: Tracee, name: &BString, last: Last) -> Outcome<BString> {
        if last == Last::Follow && self.sockets.names.contains_key(name) {
            return Ok(name.clone());
        }
        let place = self.resolve(tracee, libc::AT_FDCWD, name, last, ResolveFlags::empty())?;
        let place = if last == Last::Follow { place.existing()? } else { place };
        if last == Last::Name {
            self.memory.get_mut().forget(&place);
        }
        match path::parent(&place.real) {
            _ if place.kind != Kind::Own => Err(if last == Last::Follow { Errno::CONNREFUSED } else { Errno::ROFS }),
            Some(dir) if place.real.len() > LONGEST_SOCKET_PATH => {
                if !self.sockets.shortcuts.contains_key(dir) {
                    let link = path::join(&self.layout.spare, self.sockets.shortcuts.len().to_string());
                    rustix::fs::symlink(&**dir, link.as_slice())?;
                    self.sockets.shortcuts.insert(dir.to_owned(), link);
                }
                let short = path::join(&self.sockets.shortcuts[dir], path::name(&place.real));
                if short.len() > LONGEST_SOCKET_PATH {
                    return self.refuse(tracee, "named a socket too long to fit below TMPDIR", Errno::NAMETOOLONG);
                }
                Ok(short)
            }
            _ => Ok(place.real),
        }
    }

    /// Refuses a peer outside the run, and returns the address to use where that is another.
    fn peer(&mut self, call: &Edit, address: &[u8]) -> Outcome<Option<Vec<u8>>> {
        let tracee = call.tracee;
        self.sockets.own.insert(socket_of(call)?);
        let is_own = |socket: &Socket| self.sockets.own.contains(socket);
        match Address::parse(address) {
            Address::Path(name) => Ok(Some(unix_address(&self.socket_file(tracee, &name, Last::Follow)?))),
            _ if self.layout.network => Ok(None),
            Address::Internet(peer) if !is_loopback(peer.ip()) => {
                let local = self.on_loopback(address).ok_or(Errno::NETUNREACH)?;
                self.peer(call, &local).map(|_| Some(local))
            }
            Address::Internet(peer) if !listeners(tracee, peer.port()).iter().all(is_own) => Err(Errno::CONNREFUSED),
            Address::Abstract(name) if !abstract_sockets(tracee, &name).iter().any(is_own) => Err(Errno::CONNREFUSED),
            // UDP takes such an address for one of IPv4.
            Address::Other if !call.is(libc::SYS_connect) && address.starts_with(&[0, 0]) => Err(Errno::AFNOSUPPORT),
            _ => Ok(None),
        }
    }

    pub(super) fn connect(&mut self, call: &mut Edit) -> Outcome {
        let address = read_address(call, call.args[1], call.args[2])?;
        let replaced = self.peer(call, &address)?;
        match Address::parse(replaced.as_ref().unwrap_or(&address)) {
            Address::Internet(peer) if !self.layout.network && self.layout.tracer_connects => {
                let is_of_ipv6 = address.starts_with(&IPV6);
                let peer = match peer {
                    SocketAddr::V4(peer) if is_of_ipv6 => (peer.ip().to_ipv6_mapped(), peer.port()).into(),
                    peer => peer,
                };
                connect_for(call, peer)
            }
            _ => Ok(replaced.map_or(Step::Pass, |address| with_address(call, 1, &address))),
        }
    }

    /// A first message that also connects would get round Landlock.
    fn check_flags(&self, flags: i32) -> Outcome<()> {
        if flags & libc::MSG_FASTOPEN != 0 && !self.layout.network { Err(Errno::OPNOTSUPP) } else { Ok(()) }
    }

    pub(super) fn send_to(&mut self, call: &mut Edit) -> Outcome {
        self.check_flags(call.int(3))?;
        if call.args[4] == 0 {
            return Ok(Step::Pass);
        }
        let replaced = self.peer(call, &read_address(call, call.args[4], call.args[5])?)?;
        Ok(replaced.map_or(Step::Pass, |address| with_address(call, 4, &address)))
    }

    /// A copy of the header at this place, if it needs another address.
    fn message(&mut self, call: &mut Edit, place: u64) -> Outcome<Option<[u64; HEADER]>> {
        let mut header = call.words::<HEADER>(place)?;
        if header[0] == 0 || header[1] as u32 == 0 {
            return Ok(None);
        }
        let replaced = self.peer(call, &read_address(call, header[0], header[1])?)?;
        Ok(replaced.map(|address| {
            (header[0], header[1]) = (call.put(&address), address.len() as u64);
            header
        }))
    }

    pub(super) fn send_message(&mut self, call: &mut Edit) -> Outcome {
        self.check_flags(call.int(2))?;
        let Some(header) = self.message(call, call.args[1])? else { return Ok(Step::Pass) };
        call.args[1] = call.put_words(&header);
        Ok(Step::Run(After::Nothing))
    }

    pub(super) fn send_messages(&mut self, call: &mut Edit) -> Outcome {
        self.check_flags(call.int(3))?;
        for index in 0..u64::from(call.args[2] as u32).min(libc::UIO_MAXIOV as u64) {
            if self.message(call, call.args[1].wrapping_add(index * 8 * (HEADER as u64 + 1)))?.is_some() {
                return self.refuse(call.tracee, "sent several messages at once to a socket file", Errno::NOSYS);
            }
        }
        Ok(Step::Pass)
    }

    pub(super) fn socket_name(&self, call: &Edit) -> Outcome {
        if self.sockets.names.is_empty() {
            return Ok(Step::Pass);
        }
        let room = call.read(call.args[2], 4)?.first_chunk().map_or(0, |room| u32::from_ne_bytes(*room));
        Ok(Step::Run(After::SocketName { room }))
    }
}

fn with_address(call: &mut Edit, argument: usize, address: &[u8]) -> Step {
    (call.args[argument], call.args[argument + 1]) = (call.put(address), address.len() as u64);
    Step::Run(After::Nothing)
}

/// The command itself has no right to, since it could change the address after the check. The tracer must not wait
/// for long, for the server may need it: a call that would is made again.
fn connect_for(call: &mut Edit, peer: SocketAddr) -> Outcome {
    let socket = borrow_descriptor(call.tracee.process(), call.int(0))?;
    let flags = rustix::fs::fcntl_getfl(&socket)?;
    rustix::fs::fcntl_setfl(&socket, flags | OFlags::NONBLOCK)?;
    let mut result = rustix::net::connect(&socket, &peer);
    let must_wait =
        |result| matches!(result, Err(Errno::INPROGRESS | Errno::ALREADY)) && !flags.contains(OFlags::NONBLOCK);
    if must_wait(result) {
        let _ = poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&HANDSHAKE));
        result = rustix::net::connect(&socket, &peer);
    }
    rustix::fs::fcntl_setfl(&socket, flags)?;
    if must_wait(result) {
        call.replace(libc::SYS_sched_yield, &[]);
        return Ok(Step::Run(After::Retry));
    }
    result.map(|()| Step::Return(0))
}
