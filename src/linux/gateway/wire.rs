//! One side of a connection, plain or inside TLS. Its two directions can be used by two threads.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::Connection;
use rustls::pki_types::CertificateDer;

use crate::sync::locked;

const BUFFER: usize = 128 << 10;

type Tls = Arc<Mutex<Connection>>;
pub type Input = BufReader<Box<dyn Read + Send>>;

pub struct Wire {
    pub input: Input,
    pub output: Output,
}

pub struct Output {
    socket: Arc<TcpStream>,
    /// The outermost first. There are two where the proxy itself is reached by TLS.
    layers: Vec<Tls>,
}

struct Receiver(Arc<TcpStream>);

struct Decrypter {
    outer: Input,
    tls: Tls,
}

impl Wire {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        let socket = Arc::new(socket);
        let input = BufReader::with_capacity(BUFFER, Box::new(Receiver(socket.clone())) as _);
        Ok(Self { input, output: Output { socket, layers: Vec::new() } })
    }

    /// Completes the handshake.
    pub fn secure(&mut self, tls: impl Into<Connection>) -> io::Result<()> {
        let mut tls = tls.into();
        tls.set_buffer_limit(None);
        while tls.is_handshaking() {
            tls.complete_io(self)?;
        }
        let tls = Arc::new(Mutex::new(tls));
        let outer = std::mem::replace(&mut self.input, BufReader::with_capacity(0, Box::new(io::empty())));
        self.input = BufReader::with_capacity(BUFFER, Box::new(Decrypter { outer, tls: tls.clone() }));
        self.output.layers.push(tls);
        Ok(())
    }

    /// Of the innermost TLS.
    pub fn peer_certificate(&self) -> Option<CertificateDer<'static>> {
        locked(self.output.layers.last()?).peer_certificates()?.first().cloned()
    }

    /// Whether a read would end at once: with content, an error or the end. TLS's own records do not count.
    fn is_ready(&mut self) -> io::Result<bool> {
        if !self.input.buffer().is_empty() {
            return Ok(true);
        }
        self.output.socket.set_nonblocking(true)?;
        let result = self.input.fill_buf().map(drop);
        self.output.socket.set_nonblocking(false)?;
        match result {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Waits until one of the two has something to read, and says whether it is this one.
    pub fn speaks_before(&mut self, other: &mut Self) -> io::Result<bool> {
        loop {
            if self.is_ready()? {
                return Ok(true);
            } else if other.is_ready()? {
                return Ok(false);
            }
            wait(&[(&self.output.socket, PollFlags::IN), (&other.output.socket, PollFlags::IN)], None)?;
        }
    }

    /// Likewise, where all that counts of the other is that it hangs up.
    pub fn speaks_while(&mut self, listener: &Output) -> io::Result<bool> {
        while !self.is_ready()? {
            if wait(&[(&self.output.socket, PollFlags::IN), (&listener.socket, PollFlags::RDHUP)], None)? == Some(1) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn speaks_within(&mut self, patience: Duration) -> io::Result<bool> {
        Ok(self.is_ready()? || wait(&[(&self.output.socket, PollFlags::IN)], Some(patience))?.is_some())
    }

    /// Passes all on, both ways, until both sides have ended.
    pub fn join(mut self, mut other: Self) {
        let pass_on = |from: &mut Input, to: &mut Output| match io::copy(from, to) {
            Ok(_) => to.close(),
            Err(_) => drop(to.socket.shutdown(Shutdown::Both)),
        };
        std::thread::scope(|scope| {
            let back = std::thread::Builder::new().spawn_scoped(scope, || pass_on(&mut other.input, &mut self.output));
            if back.is_ok() {
                pass_on(&mut self.input, &mut other.output);
            }
        });
    }
}

/// The first socket for which its event, or an error, has come.
pub fn wait(sockets: &[(&TcpStream, PollFlags)], patience: Option<Duration>) -> io::Result<Option<usize>> {
    let mut sources = Vec::from_iter(sockets.iter().map(|(socket, event)| PollFd::new(socket, *event)));
    let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
    rustix::io::retry_on_intr(|| poll(&mut sources, patience.as_ref()))?;
    Ok(sources.iter().position(|source| !source.revents().is_empty()))
}

impl Output {
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    /// The other side may have gone already.
    pub fn close(&mut self) {
        if let Some(tls) = self.layers.last() {
            locked(tls).send_close_notify();
        }
        let _ = self.write(b"").and_then(|_| self.socket.shutdown(Shutdown::Write));
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut sealed = std::borrow::Cow::Borrowed(bytes);
        for tls in self.layers.iter().rev() {
            let (mut tls, mut records) = (locked(tls), Vec::with_capacity(sealed.len() + 1024));
            tls.writer().write_all(&sealed)?;
            while tls.wants_write() {
                tls.write_tls(&mut records)?;
            }
            sealed = records.into();
        }
        (&*self.socket).write_all(&sealed).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Receiver {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| rustix::io::read(&*self.0, &mut *buffer))?)
    }
}

impl Read for Decrypter {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        loop {
            match locked(&self.tls).reader().read(&mut buffer[filled..]) {
                Ok(length @ 1..) => {
                    filled += length;
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // Many peers close without a word, and HTTP knows by itself where a message ends.
                _ => return Ok(filled),
            }
            if filled > 0 && self.outer.buffer().is_empty() || filled == buffer.len() {
                return Ok(filled);
            }
            // Not under the lock, which the other direction needs meanwhile.
            let mut records = self.outer.fill_buf()?;
            let mut tls = locked(&self.tls);
            let taken = tls.read_tls(&mut records)?;
            self.outer.consume(taken);
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        self.output.write(&Vec::from_iter(parts.iter().flat_map(|part| part.iter().copied())))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
