//! One connection of the run: finds out what it speaks, opens its TLS, and takes its requests one by one.

use std::io::{self, BufRead, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::server::{Accepted, Acceptor};

use super::authority::HTTP_1;
use super::relay::Relay;
use super::upstream::{Upstream, reach};
use super::wire::Wire;
use super::{Hub, Shelf, serve};
use crate::formats::http::{Head, LONGEST_HEAD, is_request_line, may_begin_request};
use crate::linux::host::addresses::is_loopback;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::path;

const TLS_HANDSHAKE: u8 = 0x16;
/// An HTTP client speaks first. One that waits for a greeting gets none in a replay.
const SILENCE: Duration = Duration::from_secs(2);

/// The server's side of a new connection.
pub enum Other {
    Live(Arc<Upstream>, TcpStream),
    Recorded { shelf: Arc<Shelf>, is_known: bool },
}

enum Server {
    Live(Arc<Upstream>, Wire),
    Recorded(Arc<Shelf>),
}

pub struct Conversation<'h> {
    hub: &'h Hub,
    client: Wire,
    server: Server,
    peer: SocketAddr,
    /// The request with which the client had its proxy connect it.
    tunnel: Option<Head>,
    /// The host's name, once TLS has been opened.
    secured: Option<String>,
}

/// What becomes of the connection after a step.
pub enum Then {
    GoOn,
    Close,
    /// The rest is passed on unread, for this reason. The bytes have been taken from the client already.
    PassOn(String, Vec<u8>),
}

impl<'h> Conversation<'h> {
    pub fn hold(hub: &'h Hub, client: TcpStream, peer: SocketAddr, other: Other) -> io::Result<()> {
        let mut client = Wire::new(client)?;
        let server = match other {
            Other::Live(upstream, socket) => {
                let server = reach(socket, client.output.socket()).inspect_err(|_| hub.note_unreachable(peer))?;
                Server::Live(upstream, server)
            }
            Other::Recorded { is_known: false, .. } if !client.speaks_within(SILENCE)? => return Ok(()),
            Other::Recorded { shelf, .. } => Server::Recorded(shelf),
        };
        let mut this = Self { hub, client, server, peer, tunnel: None, secured: None };
        loop {
            match this.step() {
                Ok(Then::GoOn) => {}
                Ok(Then::PassOn(why, taken)) => return this.pass_on(&why, &taken),
                Ok(Then::Close) => {
                    this.client.output.close();
                    return Ok(());
                }
                Err(error) => return Err(this.note_if_malformed(error)),
            }
        }
    }

    fn step(&mut self) -> io::Result<Then> {
        let other_protocol = |taken| Then::PassOn("it is not HTTP/1".into(), taken);
        if let Server::Live(_, server) = &mut self.server
            && !self.client.speaks_before(server)?
        {
            return Ok(if server.input.buffer().is_empty() { Then::Close } else { other_protocol(Vec::new()) });
        }
        match self.client.input.fill_buf()? {
            [] => Ok(Then::Close),
            // Some clients end a body with a line break too many.
            [b'\r', b'\n', ..] => {
                self.client.input.consume(2);
                Ok(Then::GoOn)
            }
            [TLS_HANDSHAKE, ..] if self.secured.is_none() => self.open_tls(),
            start if may_begin_request(start) => {
                let mut line = Vec::new();
                (&mut self.client.input).take(LONGEST_HEAD).read_until(b'\n', &mut line)?;
                if !is_request_line(&line) && (line.len() as u64) < LONGEST_HEAD {
                    return Ok(other_protocol(line));
                }
                let head = Head::read_request(line, &mut self.client.input)?;
                self.take_request(head)
            }
            _ => Ok(other_protocol(Vec::new())),
        }
    }

    fn take_request(&mut self, head: Head) -> io::Result<Then> {
        if head.method() == "CONNECT" {
            return self.open_tunnel(head);
        }
        let url = self.url_of(&head);
        match &mut self.server {
            Server::Live(upstream, server) => {
                Relay { hub: self.hub, upstream, client: &mut self.client, server }.exchange(head, url)
            }
            Server::Recorded(shelf) => serve::exchange(self.hub, shelf, &mut self.client, head, url),
        }
    }

    /// The client speaks to a proxy of the user's, which stays on the way.
    fn open_tunnel(&mut self, request: Head) -> io::Result<Then> {
        match &mut self.server {
            Server::Recorded(_) => self.client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
            Server::Live(_, proxy) => {
                let reply = ask_proxy(proxy, &request)?;
                self.client.write_all(&reply.to_bytes())?;
                if !(200..300).contains(&reply.status()) {
                    let why = format!("its proxy answered {} for {}", reply.status(), request.target());
                    return Ok(Then::PassOn(why, Vec::new()));
                }
            }
        }
        (self.tunnel, self.secured) = (Some(request), None);
        Ok(Then::GoOn)
    }

    fn open_tls(&mut self) -> io::Result<Then> {
        let (hello, taken) = self.read_hello()?;
        let Some(hello) = hello else { return Ok(Then::PassOn("its TLS is too old or malformed".into(), taken)) };
        let named = hello.client_hello().server_name().map(str::to_ascii_lowercase);
        let host = named.unwrap_or_else(|| self.host_and_port().0);
        let protocols = hello.client_hello().alpn().map(|all| Vec::from_iter(all.map(<[u8]>::to_vec)));
        self.secured = Some(host.clone());
        if protocols.as_ref().is_some_and(|all| !all.iter().any(|protocol| protocol == HTTP_1)) {
            return Ok(Then::PassOn("it does not offer HTTP/1.1, as gRPC does not".into(), taken));
        }
        // Java does not send a name without a dot.
        let may_be_local = host.parse().is_ok_and(is_loopback) && self.tunnel.is_none();
        let mut names = Vec::from_iter([host.clone()].into_iter().chain(may_be_local.then(|| "localhost".into())));
        while let Server::Live(upstream, server) = &mut self.server {
            if upstream.spares(&host) {
                return Ok(Then::PassOn("its TLS is not opened".into(), taken));
            }
            let error = match upstream.secure(server, &names, protocols.is_some()) {
                Ok(proved) => {
                    names = proved;
                    break;
                }
                Err(error) => error,
            };
            *server = reach(upstream.dial(self.peer)?, self.client.output.socket())?;
            self.tunnel.as_ref().map(|request| ask_proxy(server, request)).transpose()?;
            names.remove(0);
            if names.is_empty() {
                // The client then meets the real certificate, and refuses it unless it has a root of its own for it.
                return Ok(Then::PassOn(format!("evarc could not verify the server ({error})"), taken));
            }
        }
        let config = self.hub.authority.config_for(&names).map_err(io::Error::other)?;
        let opened = hello.into_connection(config).map_err(|(error, _)| io::Error::other(error));
        if opened.and_then(|tls| self.client.secure(tls)).is_ok() {
            return Ok(Then::GoOn);
        } else if let Server::Live(upstream, _) = &self.server {
            upstream.spare(&host);
            self.hub.note_gap(Note::from(Notice::RefusedCertificate(host)).to_string());
        }
        Ok(Then::Close)
    }

    /// Also returns the bytes that it took.
    fn read_hello(&mut self) -> io::Result<(Option<Accepted>, Vec<u8>)> {
        let (mut acceptor, mut taken) = (Acceptor::default(), Vec::new());
        loop {
            let arrived = self.client.input.fill_buf()?;
            let length = acceptor.read_tls(&mut &*arrived)?;
            taken.extend(&arrived[..length]);
            self.client.input.consume(length);
            match acceptor.accept() {
                Ok(None) if length > 0 => {}
                result => return Ok((result.ok().flatten(), taken)),
            }
        }
    }

    fn pass_on(self, why: &str, taken: &[u8]) -> io::Result<()> {
        let place = self.place();
        let Server::Live(_, mut server) = self.server else { return Ok(()) };
        self.hub.note_gap(format!("what passed between the run and {place} is not recorded: {why}"));
        server.write_all(taken)?;
        self.client.join(server);
        Ok(())
    }

    fn note_if_malformed(&mut self, error: io::Error) -> io::Error {
        if error.kind() == io::ErrorKind::InvalidData {
            self.hub.note_gap(format!("a request to {} was refused: {error}", self.place()));
            let _ = write!(self.client, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nevarc: {error}\n");
            self.client.output.close();
        }
        error
    }

    /// Where the client meant to go, as far as it has said.
    fn host_and_port(&self) -> (String, String) {
        let place = self.tunnel.as_ref().map_or_else(|| self.peer.to_string(), Head::target);
        let (host, port) = place.rsplit_once(':').unwrap_or((&place, ""));
        (self.secured.clone().unwrap_or_else(|| host.trim_matches(['[', ']']).to_ascii_lowercase()), port.into())
    }

    fn place(&self) -> String {
        match self.host_and_port() {
            (host, port) if host.contains(':') => format!("[{host}]:{port}"),
            (host, port) => format!("{host}:{port}"),
        }
    }

    fn url_of(&self, head: &Head) -> String {
        let target = head.target();
        if !target.starts_with(['/', '*']) {
            return target;
        }
        let (scheme, usual_port) = if self.secured.is_some() { ("https", ":443") } else { ("http", ":80") };
        let host = head.headers.get("host").map_or_else(|| self.place(), path::text).to_ascii_lowercase();
        format!(
            "{scheme}://{}/{}",
            host.strip_suffix(usual_port).unwrap_or(&host),
            &target[usize::from(target != "*")..]
        )
    }
}

fn ask_proxy(proxy: &mut Wire, request: &Head) -> io::Result<Head> {
    proxy.write_all(&request.to_bytes())?;
    Head::read_reply(&mut proxy.input)
}
