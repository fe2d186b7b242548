//! Answers one request from the recording.

use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::time::Duration;

use super::conversation::Then;
use super::relay::receive;
use super::wire::Wire;
use super::{Hub, Shelf};
use crate::formats::http::{Framing, Head};
use crate::model::http::{End, Reply, Request};
use crate::store::Staging;
use crate::sync::locked;

const GRACE: Duration = Duration::from_secs(2);
const PIECE: usize = 128 << 10;
/// Libraries report on their own use to these, with times and ids that never come again.
const TELEMETRY_HOSTS: [&str; 5] = ["posthog.com", "sentry.io", "scarf.sh", "segment.io", "google-analytics.com"];

pub fn exchange(hub: &Hub, shelf: &Shelf, client: &mut Wire, mut head: Head, url: String) -> io::Result<Then> {
    let body = receive(client, &mut head, &mut io::sink(), &hub.staging)?.finish().map_err(io::Error::other)?;
    let Some(body) = body else { return Ok(Then::Close) };
    let request = Request { method: head.method(), url, headers: head.headers.clone(), body };
    let (exchange, part) = match shelf.take(&request) {
        Ok(found) => found,
        Err(_) if is_telemetry(&request) => {
            client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")?;
            return Ok(if head.closes() { Then::Close } else { Then::GoOn });
        }
        Err(why) => {
            let miss = shelf.miss(&request, why);
            locked(&hub.state).passed.miss.get_or_insert(miss);
            // No answer, for the run must not go on without the right one. It is about to be ended.
            return outwait(client);
        }
    };
    std::thread::sleep(shelf.delay);
    let stays_open = match &exchange.reply {
        Some(reply) => send(reply, &request.method, exchange.end, part, client, &hub.staging).inspect_err(|error| {
            // Only evarc's own errors carry more than a kind: the store has failed, and not the client.
            if let Some(own) = error.get_ref().and_then(|inner| inner.downcast_ref::<crate::Error>()) {
                locked(&hub.state).failure.get_or_insert(own.clone());
            }
        })?,
        None => false,
    };
    match exchange.end {
        // The client gave up when it was recorded, and gets to do so again. One that left because its own reader
        // did may not notice that before more comes, and would wait for ever.
        End::Abandoned if exchange.reply.is_some() => {
            client.speaks_within(GRACE + 2 * Duration::from_millis(exchange.waited_ms.into())).map(|_| Then::Close)
        }
        End::Abandoned => outwait(client),
        End::Whole if stays_open && !head.closes() => Ok(Then::GoOn),
        _ => Ok(Then::Close),
    }
}

fn outwait(client: &mut Wire) -> io::Result<Then> {
    io::copy(&mut client.input, &mut io::sink()).map(|_| Then::Close)
}

fn is_telemetry(request: &Request) -> bool {
    let host = request.host().map(|host| format!(".{host}")).unwrap_or_default();
    let is_report = request.is_write() && request.url.split(['/', '?']).any(|part| part == "telemetry");
    is_report || TELEMETRY_HOSTS.iter().any(|known| host.ends_with(&format!(".{known}")))
}

/// Says whether the connection stays open.
fn send(
    reply: &Reply,
    method: &str,
    end: End,
    part: Option<Range<u64>>,
    client: &mut Wire,
    staging: &Staging,
) -> io::Result<bool> {
    let mut head = Head { line: reply.line.clone(), headers: reply.headers.clone() };
    let stored = staging.open(reply.body).map_err(io::Error::other)?;
    let (mut body, mut out) = (Stored(stored).take(reply.body.size), BufWriter::with_capacity(PIECE, client));
    if let Some(Range { start, end }) = part {
        head.line = "HTTP/1.1 206 Partial Content".into();
        head.headers.remove("transfer-encoding");
        head.headers.set("Content-Range", format!("bytes {start}-{}/{}", end - 1, reply.body.size));
        head.headers.set("Content-Length", (end - start).to_string());
        io::copy(&mut (&mut body).take(start), &mut io::sink())?;
        body.set_limit(end - start);
    }
    out.write_all(&head.to_bytes())?;
    let framing = Framing::of_reply(&head, method)?;
    if framing == Framing::Chunked {
        let lengths =
            reply.chunks.map(|it| staging.read(it)).transpose().map_err(io::Error::other)?.unwrap_or_default();
        let mut lengths = lengths.as_chunks().0.iter().map(|length| u32::from_le_bytes(*length).into());
        while body.limit() > 0 {
            let length = lengths.next().unwrap_or(PIECE as u64).clamp(1, body.limit());
            write!(out, "{length:x}\r\n")?;
            if io::copy(&mut (&mut body).take(length), &mut out)? < length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            out.write_all(b"\r\n")?;
        }
        out.write_all(if end == End::Whole { b"0\r\n\r\n" } else { b"" })?;
    } else {
        io::copy(&mut body, &mut out)?;
    }
    out.flush().map(|()| framing != Framing::UntilClose && !head.closes())
}

/// Tells the store's failures from the client's.
struct Stored(Box<dyn Read + Send>);

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::other(crate::Error::from(error)))
    }
}
