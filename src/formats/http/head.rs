//! The first line and the headers of a message.

use std::io::{self, BufRead, Read};

use bstr::{BString, ByteSlice};

use super::malformed;
use crate::model::http::Headers;
use crate::model::path;

pub const LONGEST_HEAD: u64 = 256 << 10;
const MOST_HEADERS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub line: BString,
    pub headers: Headers,
}

/// Whether a line that begins so may be that of a request.
pub fn may_begin_request(start: &[u8]) -> bool {
    let method = start.iter().take_while(|byte| byte.is_ascii_uppercase() || **byte == b'-').count();
    (1..=20).contains(&method) && start.get(method).is_none_or(|next| *next == b' ')
}

pub fn is_request_line(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    may_begin_request(line) && (line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0"))
}

impl Head {
    /// `start` is what has been read of it already.
    pub fn read_request(start: Vec<u8>, input: &mut impl BufRead) -> io::Result<Self> {
        let (text, mut room) = (read_lines(start, input)?, vec![httparse::EMPTY_HEADER; MOST_HEADERS]);
        let mut request = httparse::Request::new(&mut room);
        let status = request.parse(&text);
        Self::of(&text, status, request.headers)
    }

    pub fn read_reply(input: &mut impl BufRead) -> io::Result<Self> {
        let (text, mut room) = (read_lines(Vec::new(), input)?, vec![httparse::EMPTY_HEADER; MOST_HEADERS]);
        let mut reply = httparse::Response::new(&mut room);
        // As lenient as the clients are.
        let status = httparse::ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .ignore_invalid_headers_in_responses(true)
            .parse_response(&mut reply, &text);
        Self::of(&text, status, reply.headers)
    }

    fn of(text: &[u8], status: httparse::Result<usize>, headers: &[httparse::Header]) -> io::Result<Self> {
        match status {
            Ok(httparse::Status::Complete(_)) => {}
            Ok(httparse::Status::Partial) => return Err(malformed("its head is incomplete")),
            Err(httparse::Error::TooManyHeaders) => {
                return Err(malformed(format!("it has more than {MOST_HEADERS} headers")));
            }
            Err(error) => return Err(malformed(format!("it is not HTTP/1: {error}"))),
        }
        let unfolded = |value: &[u8]| bstr::join(" ", ByteSlice::lines(value).map(<[u8]>::trim_ascii)).into();
        Ok(Self {
            line: ByteSlice::lines(text).find(|line| !line.is_empty()).unwrap_or_default().into(),
            headers: Headers(headers.iter().map(|header| (header.name.into(), unfolded(header.value))).collect()),
        })
    }

    fn word(&self, place: usize) -> String {
        path::text(self.line.split_str(" ").filter(|word| !word.is_empty()).nth(place).unwrap_or_default())
    }

    pub fn method(&self) -> String {
        self.word(0)
    }

    pub fn target(&self) -> String {
        self.word(1)
    }

    pub fn status(&self) -> u16 {
        self.word(1).parse().unwrap_or_default()
    }

    /// Whether the connection ends after this exchange.
    pub fn closes(&self) -> bool {
        let options = self.headers.list("connection");
        let is_old = self.line.starts_with(b"HTTP/1.0") || self.line.ends_with(b" HTTP/1.0");
        options.iter().any(|it| it == "close") || is_old && !options.iter().any(|it| it == "keep-alive")
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let headers = self.headers.0.iter().map(|(name, value)| [name.as_bytes(), b": ", value].concat());
        let lines = [self.line.to_vec()].into_iter().chain(headers).chain([Vec::new(), Vec::new()]);
        bstr::join("\r\n", lines)
    }
}

/// Up to the empty line.
fn read_lines(mut text: Vec<u8>, input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    while !(text.ends_with(b"\n\r\n") || text.ends_with(b"\n\n")) {
        let room = LONGEST_HEAD.saturating_sub(text.len() as u64);
        if room == 0 {
            return Err(malformed(format!("its head is longer than {} KiB", LONGEST_HEAD >> 10)));
        } else if input.take(room).read_until(b'\n', &mut text)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(text)
}
