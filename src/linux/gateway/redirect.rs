//! The handler that leads a run's connections to the gateway, whatever its clients think of proxies.

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, SocketAddr};

use super::Gateway;
use crate::linux::host::addresses::{NAME_SERVICE, is_this_machines};
use crate::linux::process::{Errands, Instruction};
use crate::linux::sandbox::borrow_descriptor;
use crate::linux::tracer::filter::{self, TRACE};
use crate::linux::tracer::socket_table::{is_tcp, listeners};
use crate::linux::tracer::{Address, Handler, Resume, Socket, SystemCall, Tracee, skip};

const LONGEST_ADDRESS: u64 = 28;

pub struct Redirect {
    gateway: Gateway,
    errands: Errands,
    is_active: bool,
    /// The run has no right to connect, so the tracer does that for it.
    connects_for_run: bool,
    uses_own_address: bool,
    own_listeners: HashSet<Socket>,
    /// The arguments of the calls that were changed, until they return.
    pending: HashMap<Tracee, [u64; 6]>,
}

impl Redirect {
    pub fn new(gateway: Gateway, errands: Errands, connects_for_run: bool, uses_own_address: bool) -> Self {
        let (own_listeners, pending) = Default::default();
        Self { gateway, errands, is_active: true, connects_for_run, uses_own_address, own_listeners, pending }
    }

    /// It stays with the tracer for the calls that are under way, and redirects no more.
    pub fn stand_down(&mut self) {
        self.is_active = false;
    }

    fn is_own_server(&self, tracee: Tracee, peer: SocketAddr) -> bool {
        let is_here = is_this_machines(peer.ip()) || self.uses_own_address && !self.gateway.knows(peer);
        if !is_here || self.own_listeners.is_empty() {
            return false;
        }
        let found = listeners(tracee, peer.port());
        // Where nobody listens yet, one of the run's own may be just about to.
        found.iter().any(|socket| self.own_listeners.contains(socket)) || found.is_empty() && !self.gateway.knows(peer)
    }

    /// `None` where the call goes ahead as it is.
    fn connect(&mut self, tracee: Tracee, call: &SystemCall) -> Option<Resume> {
        let [fd, place, length, ..] = call.args;
        let given = tracee.read(place, (length as u32 as u64).min(LONGEST_ADDRESS) as usize).ok()?;
        let Address::Internet(peer) = Address::parse(&given) else { return None };
        if peer.port() == NAME_SERVICE {
            self.gateway.note_lookup();
            return None;
        } else if !is_tcp(tracee, fd as i32) || self.is_own_server(tracee, peer) {
            return None;
        }
        let port = self.gateway.admit(tracee, peer, &self.errands)?;
        // A socket of IPv6 reaches the loopback of IPv4 too, and some machines have no other.
        let is_of_ipv6 = given.starts_with(&(libc::AF_INET6 as u16).to_ne_bytes());
        let mapped = Ipv4Addr::LOCALHOST.to_ipv6_mapped();
        if self.connects_for_run {
            let ours = SocketAddr::new(if is_of_ipv6 { mapped.into() } else { Ipv4Addr::LOCALHOST.into() }, port);
            let result = borrow_descriptor(tracee.process(), fd as i32).and_then(|it| rustix::net::connect(it, &ours));
            skip(tracee, result.map_or_else(|errno| -i64::from(errno.raw_os_error()), |()| 0));
            return Some(Resume::Answered);
        }
        let rest = match is_of_ipv6 {
            true => [&[0; 4][..], &mapped.octets(), &[0; 4]].concat(),
            false => [&Ipv4Addr::LOCALHOST.octets()[..], &[0; 8]].concat(),
        };
        let ours = [&given[..2], &port.to_be_bytes(), &rest].concat();
        let args = [fd, tracee.put_below(call.stack, &ours).ok()?, ours.len() as u64, 0, 0, 0];
        tracee.change_registers(|registers| registers.set_call(call.number, args)).ok()?;
        self.pending.insert(tracee, call.args);
        Some(Resume::Borrowed)
    }
}

impl Handler for Redirect {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        filter::ahead_of([libc::SYS_connect, libc::SYS_listen].into_iter().map(|it| (it as u32, vec![TRACE])), &others)
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        if call.is_native(libc::SYS_listen) {
            self.own_listeners.extend(tracee.link(format_args!("fd/{}", call.args[0] as i32)));
        }
        (self.is_active && call.is_native(libc::SYS_connect))
            .then(|| self.connect(tracee, call))
            .flatten()
            .unwrap_or(Resume::Run)
    }

    fn on_return(&mut self, tracee: Tracee) {
        if let Some(args) = self.pending.remove(&tracee) {
            let _ = tracee.change_registers(|registers| registers.restore_call(libc::SYS_connect as u64, args));
        }
    }

    fn on_exit(&mut self, tracee: Tracee) {
        self.pending.remove(&tracee);
    }
}
