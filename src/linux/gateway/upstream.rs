//! The way to the real servers.

use std::collections::HashSet;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustls::client::verify_server_name;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use super::roots::{Roots, client_configs};
use super::wire::{Wire, wait};
use crate::error::Result;
use crate::model::http::Asker;
use crate::sync::locked;

/// A refusal that comes this soon reaches the run as its own. The tracer waits meanwhile.
const PROMPT: Duration = Duration::from_millis(2);
/// Many networks have a route for IPv6 that leads nowhere. Clients then have to fail, and fall back.
const FIRST_OF_IPV6: Duration = Duration::from_secs(1);

pub struct Upstream {
    pub asker: Asker,
    configs: [Arc<ClientConfig>; 2],
    /// The hosts whose TLS is not opened.
    spared: Mutex<HashSet<String>>,
    has_ipv6: OnceLock<bool>,
}

impl Upstream {
    pub fn new(roots: &Roots, asker: Asker, spared: &[String]) -> Result<Self> {
        let spared = Mutex::new(spared.iter().map(|host| host.to_ascii_lowercase()).collect());
        Ok(Self { asker, configs: client_configs(roots)?, spared, has_ipv6: OnceLock::new() })
    }

    /// The connection may still be under way.
    pub fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        let family = if peer.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = TcpStream::from(rustix::net::socket_with(family, SocketType::STREAM, flags, None)?);
        match rustix::net::connect(&socket, &peer) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(errno) => return Err(errno.into()),
        }
        let has_answered = |patience| wait(&[(&socket, PollFlags::OUT)], Some(patience)).is_ok_and(|it| it.is_some());
        let is_hopeless =
            !has_answered(PROMPT) && peer.is_ipv6() && !self.has_ipv6.get_or_init(|| has_answered(FIRST_OF_IPV6));
        match socket.take_error()? {
            Some(error) => Err(error),
            None if is_hopeless => Err(io::ErrorKind::TimedOut.into()),
            None => Ok(socket),
        }
    }

    /// Verifies the server by the first name, and returns those of the names that it has proved to have.
    pub fn secure(&self, server: &mut Wire, names: &[String], names_http: bool) -> io::Result<Vec<String>> {
        let parsed = |name: &String| ServerName::try_from(name.clone()).map_err(io::Error::other);
        let (config, first) = (self.configs[usize::from(names_http)].clone(), names.first().ok_or(Errno::INVAL)?);
        server.secure(ClientConnection::new(config, parsed(first)?).map_err(io::Error::other)?)?;
        let certificate = server.peer_certificate().ok_or(Errno::INVAL)?;
        let certificate = (&certificate).try_into().map_err(io::Error::other)?;
        let is_its = |name: &&String| parsed(name).is_ok_and(|name| verify_server_name(&certificate, &name).is_ok());
        Ok(names.iter().filter(is_its).cloned().collect())
    }

    pub fn spare(&self, host: &str) {
        locked(&self.spared).insert(host.into());
    }

    pub fn spares(&self, host: &str) -> bool {
        locked(&self.spared).contains(host)
    }
}

/// Waits for a connection that `dial` has begun, for as long as the client does.
pub fn reach(socket: TcpStream, client: &TcpStream) -> io::Result<Wire> {
    if wait(&[(&socket, PollFlags::OUT), (client, PollFlags::RDHUP)], None)? != Some(0) {
        // A client that has sent its last word may still be listening.
        wait(&[(&socket, PollFlags::OUT)], Some(FIRST_OF_IPV6))?.ok_or(io::ErrorKind::TimedOut)?;
    }
    socket.take_error()?.map_or_else(|| Wire::new(socket), Err)
}
