//! HTTP/1: messages as they pass, their content codings, and the fields by which requests are matched.

mod body;
pub mod coding;
pub mod fields;
mod head;
#[cfg(test)]
mod tests;

pub use body::{Body, Framing};
pub use head::{Head, LONGEST_HEAD, is_request_line, may_begin_request};

fn malformed(what: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, what.into())
}
