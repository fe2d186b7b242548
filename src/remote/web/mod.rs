//! HTTP with retries. It follows no redirect by itself, and its errors hold no URL, since a URL may be signed.

mod proxy;
pub mod trust;

use std::io::Read;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ureq::http::{Request, Response};
use ureq::{Agent, Body};
use url::{Host, Url};

use super::{PARALLEL, Variables};
use crate::error::{Error, Result};

const ATTEMPTS: u32 = 7;
/// A server that has never answered is more likely mistyped than busy.
const ATTEMPTS_AT_FIRST_CONTACT: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(120);
const CONNECTING: Duration = Duration::from_secs(15);
const SILENCE: Duration = Duration::from_secs(60);

pub type Answer = Response<Body>;
pub type Attempt<T> = Result<T, Failure>;

pub enum Failure {
    /// Another attempt may succeed.
    Passing(Error),
    /// Likewise, and the server has said when.
    Postponed(Error, Duration),
    /// The attempt got further than the last, so it does not count.
    Unfinished,
    Lasting(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl Failure {
    pub fn of_status(answer: &Answer, error: Error) -> Self {
        match answer.status().as_u16() {
            408 | 429 | 500 | 502..=504 => match header(answer, "retry-after").and_then(pause_until) {
                Some(pause) => Self::Postponed(error, pause),
                None => Self::Passing(error),
            },
            _ => Self::Lasting(error),
        }
    }
}

/// `Retry-After` has seconds or a date.
fn pause_until(text: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    text.trim().parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Speaks to one server.
pub struct Client {
    agent: Agent,
    /// For messages.
    server: String,
    attempts: u32,
    has_answered: AtomicBool,
}

impl Client {
    pub fn new(url: &Url, variables: Variables) -> Result<Self> {
        let proxy = proxy::for_url(url, variables)?;
        let through = proxy.as_ref().map(|proxy| format!(" through the proxy {}", proxy.host())).unwrap_or_default();
        let config = Agent::config_builder()
            .proxy(proxy)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("evarc/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections_per_host(PARALLEL)
            .timeout_connect(Some(CONNECTING))
            .timeout_per_read(Some(SILENCE))
            .timeout_per_write(Some(SILENCE));
        let config = if url.scheme() == "https" { config.tls_config(trust::tls_config(variables)?) } else { config };
        Ok(Self {
            agent: config.build().into(),
            server: url.origin().ascii_serialization() + &through,
            attempts: variables("AWS_MAX_ATTEMPTS").and_then(|text| text.parse().ok()).unwrap_or(ATTEMPTS),
            has_answered: AtomicBool::new(false),
        })
    }

    /// The pauses double, and are scattered so that parallel requests do not come back together.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
        let mut failures = 0;
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Unfinished) => failures = 0,
                Err(Failure::Postponed(_, pause)) if pause <= LONGEST_ASKED_PAUSE && failures + 1 < self.attempts => {
                    failures += 1;
                    std::thread::sleep(pause.max(FIRST_PAUSE));
                }
                Err(Failure::Postponed(error, pause)) => {
                    return Err(error.with_hint(format!("the server asks you to come again in {} s", pause.as_secs())));
                }
                Err(Failure::Passing(error)) => {
                    failures += 1;
                    let is_silent = !self.has_answered.load(Ordering::Relaxed);
                    if failures >= self.attempts || is_silent && failures >= ATTEMPTS_AT_FIRST_CONTACT {
                        return Err(error.during(format!("attempt {failures} failed too")).with_hint(if is_silent {
                            "check the address, and that this machine can reach it"
                        } else {
                            "run the command again later: it goes on where it stopped"
                        }));
                    }
                    let scatter = f64::from(jiff::Timestamp::now().subsec_microsecond() % 1000) / 2000.0;
                    let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures - 1)).min(LONGEST_PAUSE);
                    std::thread::sleep(pause.mul_f64(1.0 - scatter));
                }
            }
        }
    }

    pub fn get(&self, url: &Url, range: Option<&Range<u64>>) -> Attempt<Answer> {
        self.get_with(url, range, &[])
    }

    pub fn get_with(&self, url: &Url, range: Option<&Range<u64>>, headers: &[(&str, &str)]) -> Attempt<Answer> {
        let request = headers.iter().fold(Request::get(url.as_str()), |to, it| to.header(it.0, it.1));
        let request = match range {
            None | Some(Range { start: 0, end: u64::MAX }) => request,
            Some(Range { start, end: u64::MAX }) => request.header("range", format!("bytes={start}-")),
            Some(Range { start, end }) => request.header("range", format!("bytes={start}-{}", end.saturating_sub(1))),
        };
        self.answered(request.body(()).map_err(Into::into).and_then(|request| self.agent.run(request)))
    }

    pub fn put(&self, url: &Url, headers: &[(&str, &str)], content: &[u8]) -> Attempt<Answer> {
        // A server that refuses a long body hangs up on it, and its reason would be lost.
        let patience = (content.len() > 64 << 10).then_some(&("expect", "100-continue"));
        let request = headers.iter().chain(patience).fold(self.agent.put(url.as_str()), |to, it| to.header(it.0, it.1));
        self.answered(request.send(content))
    }

    /// Hands `sink` what the answer holds of `wanted`, with the file's length if told, and shortens `wanted`.
    pub fn receive(
        &self,
        answer: Answer,
        wanted: &mut Range<u64>,
        mut sink: impl FnMut(&[u8], Option<u64>) -> Result<()>,
    ) -> Attempt<()> {
        let (mut position, length) = match answer.status().as_u16() {
            206 => stated_range(&answer)
                .filter(|(start, _)| *start <= wanted.start)
                .ok_or_else(|| Error::new(format!("{} sent another range than was asked for", self.server)))?,
            // A server may pay no heed to a range.
            _ => (0, answer.body().content_length()),
        };
        let (began, mut body, mut buffer) = (wanted.start, answer.into_body().into_reader(), vec![0; 128 << 10]);
        let cause = loop {
            match body.read(&mut buffer) {
                Ok(0) if length.is_some_and(|length| position < length.min(wanted.end)) => {
                    break "it ended early".into();
                }
                Ok(0) => return Ok(()),
                Ok(got) => {
                    let within = |at: u64| at.saturating_sub(position).min(got as u64) as usize;
                    let bytes = &buffer[within(wanted.start)..within(wanted.end)];
                    sink(bytes, length)?;
                    wanted.start += bytes.len() as u64;
                    position += got as u64;
                    if position > wanted.end {
                        return Ok(());
                    }
                }
                Err(error) => break error.to_string(),
            }
        };
        if wanted.is_empty() {
            Ok(())
        } else if wanted.start > began {
            Err(Failure::Unfinished)
        } else {
            Err(Failure::Passing(Error::new(format!("the answer of {} broke off: {cause}", self.server))))
        }
    }

    fn answered(&self, result: Result<Answer, ureq::Error>) -> Attempt<Answer> {
        use ureq::Error::{BadUri, Http, Io, RequireHttpsOnly, Rustls};
        let failure = |cause: &dyn std::fmt::Display| Error::new(format!("cannot talk to {}: {cause}", self.server));
        let of_tls = |cause: &rustls::Error| {
            Failure::Lasting(failure(cause).with_hint(match cause {
                // `openssl req -x509` marks what it makes as an authority, and no server may show one.
                rustls::Error::InvalidCertificate(rustls::CertificateError::Other(_)) => {
                    "if the server's certificate is self-signed, make it with \
                     `-addext basicConstraints=CA:FALSE`, and name it in SSL_CERT_FILE"
                }
                rustls::Error::InvalidCertificate(_) => {
                    "if your site has its own certificate authority, name its PEM file in \
                     SSL_CERT_FILE or AWS_CA_BUNDLE"
                }
                _ => "check that the server speaks https on this port",
            }))
        };
        result.inspect(|_| self.has_answered.store(true, Ordering::Relaxed)).map_err(|error| match &error {
            BadUri(_) | Http(_) | RequireHttpsOnly(_) => failure(&"the address is not valid").into(),
            Rustls(cause) => of_tls(cause),
            Io(cause) => match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(cause) => of_tls(cause),
                None => Failure::Passing(failure(cause)),
            },
            cause => Failure::Passing(failure(cause)),
        })
    }
}

pub fn header<'a>(answer: &'a Answer, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}

/// The start and the whole length, from `bytes 200-999/1000`.
fn stated_range(answer: &Answer) -> Option<(u64, Option<u64>)> {
    let (start, rest) = header(answer, "content-range")?.strip_prefix("bytes ")?.split_once('-')?;
    Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Without the user, password and query, which may be secrets.
pub fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}
