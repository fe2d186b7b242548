//! Passes one request to a live server and its reply back, as they come, and keeps both.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::Hub;
use super::conversation::Then;
use super::upstream::Upstream;
use super::wire::Wire;
use crate::error::{Error, Result};
use crate::formats::http::fields::{Fields, LONGEST_BODY};
use crate::formats::http::{Body, Framing, Head, coding};
use crate::model::Blob;
use crate::model::http::{End, Exchange, Reply, Request};
use crate::store::{ObjectWriter, Staging};
use crate::sync::locked;
use crate::text::size;

/// A longer body still passes, and is a gap.
const LARGEST_BODY: u64 = 100_000_000_000;
/// A client that closes its own direction this soon after its request is still listening.
const HALF_CLOSE: Duration = Duration::from_millis(20);
const MOST_INTERIM_REPLIES: usize = 100;
const SWITCHING_PROTOCOLS: u16 = 101;

pub struct Relay<'a> {
    pub hub: &'a Hub,
    pub upstream: &'a Upstream,
    pub client: &'a mut Wire,
    pub server: &'a mut Wire,
}

/// Stages a body as it passes. The run must not notice if that fails.
pub struct Keeper {
    writer: Result<Option<ObjectWriter>>,
    size: u64,
}

/// A side that may stop listening at any time. A server may even have answered by then.
struct Listener<'a> {
    wire: &'a mut Wire,
    has_left: bool,
}

impl Relay<'_> {
    pub fn exchange(&mut self, mut head: Head, url: String) -> io::Result<Then> {
        let mut sink = Listener { wire: self.server, has_left: false };
        let content = receive(self.client, &mut head, &mut sink, &self.hub.staging)?;
        let (place, asked) =
            (format!("{} {}", head.method(), url.split('?').next().unwrap_or_default()), Instant::now());
        let mut exchange = self.kept(content, &place).map(|body| Exchange {
            request: Request { method: head.method(), url, headers: head.headers.clone(), body },
            reply: None,
            end: End::Abandoned,
            waited_ms: 0,
            asker: self.upstream.asker,
            model: None,
            withheld: false,
            is_spare: false,
        });
        if let Some(Exchange { request, model, .. }) = &mut exchange {
            *model = Fields::of(request, content_of(request, &self.hub.staging).as_deref(), &[]).model();
        }
        let turn = {
            let exchanges = &mut locked(&self.hub.state).exchanges;
            exchanges.push(exchange.clone());
            exchanges.len() - 1
        };

        let (mut keeper, mut passed) = (Keeper::new(&self.hub.staging), None);
        let result = self.pass_reply(&head, asked, &mut passed, &mut keeper);
        let end = match &result {
            Ok(end) => *end,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                self.hub.note_gap(format!("the reply to {place} is malformed, and was cut off: {error}"));
                End::Broken
            }
            Err(_) => End::Broken,
        };
        let then = match &passed {
            Some((reply, _)) if reply.status() == SWITCHING_PROTOCOLS => {
                exchange = None;
                Then::PassOn("it changed to another protocol, as a websocket does".into(), Vec::new())
            }
            Some((reply, body)) if end == End::Whole && !head.closes() && !reply.closes() && !body.closes() => {
                Then::GoOn
            }
            _ => Then::Close,
        };
        let reply = passed.map(|(Head { line, headers }, Body { chunks, .. })| {
            let chunks = Vec::from_iter(chunks.iter().flat_map(|length| length.to_le_bytes()));
            let chunks = (!chunks.is_empty()).then(|| self.hub.staging.put_bytes(&chunks).ok()).flatten();
            Some(Reply { line, headers, body: self.kept(keeper, &place)?, chunks, masked: false })
        });
        let waited_ms =
            if end == End::Abandoned { asked.elapsed().as_millis().try_into().unwrap_or(u32::MAX) } else { 0 };
        let is_lost = matches!(reply, Some(None));
        locked(&self.hub.state).exchanges[turn] = exchange.filter(|_| !is_lost).map(|exchange| Exchange {
            reply: reply.flatten(),
            end,
            waited_ms,
            ..exchange
        });
        Ok(then)
    }

    /// `passed` gets the reply's head, and how far its body has come.
    fn pass_reply(
        &mut self,
        request: &Head,
        asked: Instant,
        passed: &mut Option<(Head, Body)>,
        keeper: &mut Keeper,
    ) -> io::Result<End> {
        let mut is_half_closed = false;
        let mut is_awaited = |server: &mut Wire, client: &Wire| {
            let has_left = !is_half_closed && !server.speaks_while(&client.output)?;
            is_half_closed |= has_left && asked.elapsed() < HALF_CLOSE;
            io::Result::Ok(!has_left || is_half_closed)
        };
        for _ in 0..MOST_INTERIM_REPLIES {
            if !is_awaited(self.server, self.client)? {
                return Ok(End::Abandoned);
            }
            let head = Head::read_reply(&mut self.server.input)?;
            if head.status() < 200 && head.status() != SWITCHING_PROTOCOLS {
                continue;
            }
            let body = Body::new(Framing::of_reply(&head, &request.method())?);
            let (head, body) = passed.insert((head, body));
            let mut client = Listener { wire: self.client, has_left: false };
            client.write_all(&head.to_bytes())?;
            while !body.has_ended {
                if client.has_left || !is_awaited(self.server, client.wire)? {
                    return Ok(End::Abandoned);
                }
                body.step(&mut self.server.input, &mut client, keeper)?;
            }
            return Ok(End::Whole);
        }
        Err(io::Error::new(io::ErrorKind::InvalidData, format!("it has over {MOST_INTERIM_REPLIES} interim replies")))
    }

    fn kept(&self, keeper: Keeper, place: &str) -> Option<Blob> {
        match keeper.finish() {
            Ok(Some(blob)) => return Some(blob),
            Ok(None) => self.hub.note_gap(format!("{place} is not recorded: a body is over {}", size(LARGEST_BODY))),
            Err(error) => drop(locked(&self.hub.state).failure.get_or_insert(error)),
        }
        None
    }
}

/// Reads a request's body from the client. `sink` gets the whole request.
pub fn receive(client: &mut Wire, head: &mut Head, sink: &mut impl Write, staging: &Staging) -> io::Result<Keeper> {
    let (mut body, mut keeper) = (Body::new(Framing::of_request(head)?), Keeper::new(staging));
    if head.headers.list("expect") == ["100-continue"] {
        head.headers.remove("expect");
        client.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    sink.write_all(&head.to_bytes())?;
    while !body.has_ended {
        body.step(&mut client.input, sink, &mut keeper)?;
    }
    Ok(keeper)
}

/// The decoded body, unless it is too long to match by its fields.
pub fn content_of(request: &Request, staging: &Staging) -> Option<Vec<u8>> {
    match request.body.size {
        0 => Some(Vec::new()),
        1..=LONGEST_BODY => coding::read_up_to(LONGEST_BODY, staging.open(request.body).ok()?, &request.headers),
        _ => None,
    }
}

impl Keeper {
    fn new(staging: &Staging) -> Self {
        Self { writer: staging.writer().map(Some), size: 0 }
    }

    /// `None` if the body was too large.
    pub fn finish(self) -> Result<Option<Blob>> {
        self.writer?.map(ObjectWriter::finish).transpose()
    }
}

impl Write for Listener<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_left = self.has_left || self.wire.write_all(bytes).is_err();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for Keeper {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        if let Ok(Some(writer)) = &mut self.writer {
            match writer.write_all(bytes) {
                Err(error) => self.writer = Err(Error::from(error)),
                Ok(()) if self.size > LARGEST_BODY => self.writer = Ok(None),
                Ok(()) => {}
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
