//! Tells the run's own servers from peers outside it, which a replay will not have.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bstr::BString;

use super::call::{Call, decode, shape_of};
use super::files::AccessLog;
use super::followed::Shape;
use crate::linux::host::addresses::{NAME_SERVICE, is_loopback, is_this_machines};
use crate::linux::tracer::socket_table::{abstract_sockets, is_tcp, listeners, shares_network};
use crate::linux::tracer::{Address, Handler, Resume, Socket, SystemCall, Tracee};
use crate::model::{GapKind, Node, path};
use crate::privacy::is_account_service;
use crate::sync::locked;

/// A scan or a crawl would otherwise fill the manifest.
const MOST_PEERS: usize = 50;
const MOST_REMEMBERED: usize = 100_000;
/// Services that look up names.
const RESOLVERS: [&str; 2] = ["/run/systemd/resolve", "/run/avahi-daemon"];

/// Is told at once of the peers about which the user can still do something.
pub type FirstPeer = Box<dyn Fn(Contact) + Send>;

pub enum Contact {
    /// Outside the run, by TCP.
    Server(SocketAddr),
    /// That of Docker or Podman, with its client's command line.
    Daemon(Vec<String>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Internet {
        address: SocketAddr,
        is_tcp: bool,
    },
    /// Each with its name for people.
    Resolver(String),
    Socket(String),
}

pub struct Peers {
    pub on_first: Option<FirstPeer>,
    /// A socket may be a file, and its gaps are kept there.
    files: Arc<Mutex<AccessLog>>,
    network: Network,
}

#[derive(Default)]
struct Network {
    sockets: HashSet<Socket>,
    /// Those of its own that the run has connected to.
    ports: HashSet<u16>,
    /// The run's sockets on the internet, each with its port once that is known.
    bound: HashMap<Socket, u16>,
    /// By port: how many more connections the run has begun than it has accepted.
    unaccepted: HashMap<u16, u64>,
    /// The threads that wait on one of those.
    waiting: HashMap<Tracee, Socket>,
    was_driven: bool,
    abstract_names: HashSet<BString>,
    peers: BTreeSet<Peer>,
    accepting: Option<String>,
    reached_own_server: bool,
    /// The threads that have accepted connections.
    servers: BTreeSet<i32>,
    reach: Reach,
}

#[derive(Default)]
pub struct Reach {
    /// The run served or reached itself on an address of this machine other than the loopback's.
    pub uses_own_address: bool,
    /// The threads that have talked to a peer outside it.
    pub exposed: BTreeSet<i32>,
}

impl Peers {
    pub(super) fn new(files: Arc<Mutex<AccessLog>>) -> Self {
        Self { on_first: None, files, network: Network::default() }
    }

    /// A peer that `is_covered` is no gap.
    pub fn finish(mut self, is_covered: impl Fn(&Peer) -> bool) -> Reach {
        self.network.peers.retain(|peer| !is_covered(peer));
        self.network.note_gaps(&mut locked(&self.files))
    }
}

/// The observer of files has its calls in its filter.
impl Handler for Peers {
    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        if !shape_of(call).is_some_and(Shape::names_a_peer) {
            return Resume::Run;
        }
        let (files, network) = (&mut *locked(&self.files), &mut self.network);
        match decode(tracee, call, files.view()) {
            Ok(Some(Call::Connect(addresses))) => {
                for address in addresses {
                    let found = network.connect(tracee, address, call.args[0] as i32, files);
                    if let Some((peer, tell)) = found.and_then(|peer| Some((peer, self.on_first.as_ref()?))) {
                        tell(peer);
                    }
                }
            }
            Ok(Some(Call::Bind(address, socket))) => network.bind(tracee, address, socket, files),
            Ok(Some(Call::Listen(socket))) => network.listen(socket),
            Ok(Some(Call::Accept(socket))) => return network.accept(tracee, socket),
            // The observer of files reports a process that cannot be read.
            _ => {}
        }
        Resume::Run
    }

    fn on_return(&mut self, tracee: Tracee) {
        let Some(socket) = self.network.waiting.remove(&tracee) else { return };
        if tracee.registers().is_ok_and(|registers| registers.result() >= 0) {
            self.network.accepted(tracee, &socket);
        }
    }
}

impl Network {
    fn bind(&mut self, tracee: Tracee, address: Address, socket: Socket, files: &mut AccessLog) {
        self.sockets.insert(socket.clone());
        match address {
            Address::Path(path) => files.create(tracee, &path),
            Address::Abstract(name) => drop(self.abstract_names.insert(name)),
            Address::Internet(address) => {
                self.reach.uses_own_address |= !is_loopback(address.ip()) && is_this_machines(address.ip());
                self.bound.insert(socket, address.port());
            }
            Address::Other => {}
        }
    }

    fn listen(&mut self, socket: Socket) {
        // A port may have a new listener from now on.
        self.ports.clear();
        self.sockets.insert(socket);
    }

    fn accept(&mut self, tracee: Tracee, socket: Socket) -> Resume {
        self.accepting.get_or_insert_with(|| tracee.name());
        self.servers.insert(tracee.0);
        if self.was_driven || !self.bound.contains_key(&socket) {
            return Resume::Run;
        }
        self.waiting.insert(tracee, socket);
        Resume::UntilCallReturns
    }

    fn accepted(&mut self, tracee: Tracee, socket: &Socket) {
        match self.bound.get(socket).and_then(|port| self.unaccepted.get_mut(port)) {
            Some(own @ 1..) => *own -= 1,
            _ => (self.accepting, self.was_driven) = (Some(tracee.name()), true),
        }
    }

    fn connect(&mut self, tracee: Tracee, address: Address, fd: i32, files: &mut AccessLog) -> Option<Contact> {
        let (is_own, peer) = match address {
            Address::Internet(address) => {
                let is_own = self.is_own_server(tracee, address);
                (is_own, Peer::Internet { address, is_tcp: is_own == Some(false) && is_tcp(tracee, fd) })
            }
            Address::Path(path) => {
                let socket = files.look(tracee, &path, true, 0).filter(|(node, _)| *node == Node::Socket);
                // The bundle gets the user's own account, and a replay needs no service for it.
                let socket = socket.filter(|_| !is_account_service(&path));
                let is_resolver =
                    RESOLVERS.iter().any(|folder| path::is_within(path.strip_prefix(b"/var").unwrap_or(&path), folder));
                let kind = if is_resolver { Peer::Resolver } else { Peer::Socket };
                (socket.map(|(_, is_own)| is_own), kind(path::text(&path)))
            }
            Address::Abstract(name) => {
                let is_own = self.abstract_names.contains(&name);
                let exists = is_own || !abstract_sockets(tracee, &name).is_empty();
                (exists.then_some(is_own), Peer::Socket(format!("@{}", path::text(&name))))
            }
            Address::Other => return None,
        };
        if is_own? {
            self.reached_own_server = true;
            return None;
        }
        let server = match &peer {
            Peer::Internet { address, is_tcp: true } if address.port() != NAME_SERVICE => {
                Some(Contact::Server(*address))
            }
            Peer::Socket(name) if ["/docker.sock", "/podman.sock"].iter().any(|end| name.ends_with(end)) => {
                let line = std::fs::read(format!("/proc/{}/cmdline", tracee.0)).unwrap_or_default();
                Some(Contact::Daemon(path::text(&line).split_terminator('\0').map(String::from).collect()))
            }
            _ => None,
        };
        self.peers.extend((self.peers.len() < MOST_REMEMBERED).then_some(peer));
        self.reach.exposed.insert(tracee.0);
        server
    }

    /// `None` if nobody listens there, so that the call fails in a replay just as it does now.
    fn is_own_server(&mut self, tracee: Tracee, address: SocketAddr) -> Option<bool> {
        if address.port() == 0 {
            // How getaddrinfo asks the kernel for a route; nothing is sent.
            return None;
        }
        let is_known = [true, false].into_iter().any(|is_tcp| self.peers.contains(&Peer::Internet { address, is_tcp }));
        if !is_this_machines(address.ip()) || is_known {
            return Some(false);
        }
        // Even if nobody listens yet: a server may begin to before the call goes on.
        *self.unaccepted.entry(address.port()).or_default() += 1;
        // Nobody else is in a network of the run's own.
        if !self.ports.contains(&address.port()) && shares_network(tracee) {
            let listeners = listeners(tracee, address.port());
            if !listeners.iter().any(|socket| self.sockets.contains(socket)) {
                return (!listeners.is_empty()).then_some(false);
            }
            self.bound.extend(listeners.into_iter().map(|socket| (socket, address.port())));
            self.ports.insert(address.port());
        }
        self.reach.uses_own_address |= !is_loopback(address.ip());
        Some(true)
    }

    fn note_gaps(mut self, files: &mut AccessLog) -> Reach {
        for peer in self.peers.into_iter().take(MOST_PEERS) {
            let peer = match peer {
                Peer::Internet { address, .. } => address.to_string(),
                Peer::Resolver(name) | Peer::Socket(name) => format!("the socket {name}"),
            };
            files.note(GapKind::Network, format!("connected to {peer}, which is outside the run"));
        }
        if let Some(server) = self.accepting.filter(|_| self.was_driven || !self.reached_own_server) {
            files.note(GapKind::Network, format!("{server} waited for connections from outside the run"));
            self.reach.exposed.extend(self.servers);
        }
        self.reach
    }
}
