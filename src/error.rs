//! The one error type: what failed, why, and what to do next.

use std::fmt::Display;

/// A failure with its cause and, where there is one, the next step.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    hint: Option<String>,
    kind: ErrorKind,
}

/// The failures that a caller can do something about. No decision rests on a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    LackOfSpace,
    TracingForbidden,
    Other,
}

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, kind: ErrorKind::Other }
    }

    pub(crate) fn lack_of_space(cause: impl Display) -> Self {
        Self::new(format!("space ran out: {cause}")).of_kind(ErrorKind::LackOfSpace)
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn reworded(&self, change: impl Fn(&str) -> String) -> Self {
        Self { message: change(&self.message), hint: self.hint.as_deref().map(change), ..*self }
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts what was being done in front of the cause, and keeps the hint.
    pub(crate) fn during(mut self, action: impl Display) -> Self {
        self.message = format!("{action}: {}", self.message);
        self
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The next step for the user.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        match error.kind() {
            StorageFull | QuotaExceeded => Self::lack_of_space(error)
                .with_hint("free some space (`evarc gc` may help), or choose another disk with --store"),
            _ => Self::new(error.to_string()),
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        std::io::Error::from(errno).into()
    }
}

/// Names the action that a failure interrupted.
pub(crate) trait Context<T> {
    fn context(self, action: impl Display) -> Result<T>;
    fn with_context<D: Display>(self, action: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|error| error.into().during(action))
    }

    fn with_context<D: Display>(self, action: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.into().during(action()))
    }
}
