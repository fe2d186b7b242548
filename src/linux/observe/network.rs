//! Tells the run's own servers from peers outside it, which a replay will not have.

use std::collections::{BTreeSet, HashSet};
use std::net::SocketAddr;

use bstr::BString;

use super::files::AccessLog;
use crate::linux::tracer::socket_table::{abstract_sockets, listeners};
use crate::linux::tracer::{Address, Socket, Tracee};
use crate::model::{GapKind, Node, path};
use crate::privacy::is_account_service;

/// A scan or a crawl would otherwise fill the manifest.
const MOST_PEERS: usize = 50;

#[derive(Default)]
pub struct Network {
    sockets: HashSet<Socket>,
    ports: HashSet<u16>,
    abstract_names: HashSet<BString>,
    peers: BTreeSet<String>,
    accepting: Option<String>,
    reached_own_server: bool,
}

impl Network {
    pub fn bind(&mut self, tracee: Tracee, address: Address, socket: Socket, files: &mut AccessLog) {
        self.sockets.insert(socket);
        match address {
            Address::Path(path) => files.create(tracee, &path),
            Address::Abstract(name) => drop(self.abstract_names.insert(name)),
            Address::Internet(_) | Address::Other => {}
        }
    }

    pub fn listen(&mut self, socket: Socket) {
        self.sockets.insert(socket);
    }

    pub fn accept(&mut self, tracee: Tracee) {
        self.accepting.get_or_insert_with(|| tracee.name());
    }

    pub fn connect(&mut self, tracee: Tracee, address: Address, files: &mut AccessLog) {
        let (is_own, peer) = match address {
            Address::Internet(address) => (self.is_own_server(tracee, address), address.to_string()),
            Address::Path(path) => {
                let socket = files.look(tracee, &path, true, 0).filter(|(node, _)| *node == Node::Socket);
                // The bundle gets the user's own account, and a replay needs no service for it.
                let socket = socket.filter(|_| !is_account_service(&path));
                (socket.map(|(_, is_own)| is_own), format!("the socket {}", path::text(&path)))
            }
            Address::Abstract(name) => {
                let is_own = self.abstract_names.contains(&name);
                let exists = is_own || !abstract_sockets(tracee, &name).is_empty();
                (exists.then_some(is_own), format!("the socket @{}", path::text(&name)))
            }
            Address::Other => return,
        };
        match is_own {
            Some(true) => self.reached_own_server = true,
            Some(false) if self.peers.len() < MOST_PEERS => drop(self.peers.insert(peer)),
            _ => {}
        }
    }

    /// `None` if nobody listens there, so that the call fails in a replay just as it does now.
    fn is_own_server(&mut self, tracee: Tracee, address: SocketAddr) -> Option<bool> {
        if address.port() == 0 {
            // How getaddrinfo asks the kernel for a route; nothing is sent.
            return None;
        }
        if !address.ip().is_loopback() && !address.ip().is_unspecified() || self.peers.contains(&address.to_string()) {
            return Some(false);
        }
        if !self.ports.contains(&address.port()) {
            let listeners = listeners(tracee, address.port());
            if !listeners.iter().any(|socket| self.sockets.contains(socket)) {
                return (!listeners.is_empty()).then_some(false);
            }
            self.ports.insert(address.port());
        }
        Some(true)
    }

    pub fn note_gaps(self, files: &mut AccessLog) {
        for peer in self.peers {
            files.note(GapKind::Network, format!("connected to {peer}, which is outside the run"));
        }
        if let Some(server) = self.accepting.filter(|_| !self.reached_own_server) {
            files.note(GapKind::Network, format!("{server} waited for connections from outside the run"));
        }
    }
}
