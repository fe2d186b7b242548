//! The identity of a component, and its name in bundles, reports and flags.

use std::ffi::OsStr;
use std::fmt;

use bstr::BString;

use crate::model::path;

/// Paths in it are relative inside the project, else absolute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Problem,
    Algorithm,
    Prepare,
    Subject(String),
    Instance(String),
    Factor(String),
    Value(String),
    Claim(String),
    Constant(String),
    Arg(usize),
    Stream(i32),
    Entropy,
    Clock,
    /// A method and an address.
    Http(String),
    Cwd,
    Git(BString),
    File(BString),
    Order(BString),
    Package(String),
    Env(BString),
    Limit(String),
    Umask,
    Tty,
    Signals,
    User,
    Hostname,
    Image,
    Hardware(String),
    Job(String),
    Module(String),
}

impl Key {
    pub fn variable(name: impl AsRef<OsStr>) -> Self {
        Self::Env(path::of(name.as_ref()).into())
    }

    pub fn hardware(fact: &str) -> Self {
        Self::Hardware(fact.into())
    }

    pub fn variable_name(self) -> Option<BString> {
        if let Self::Env(name) = self { Some(name) } else { None }
    }

    /// Such a one is a draw from the evaluation condition, and no part of it.
    pub fn is_chance(&self) -> bool {
        matches!(self, Self::Entropy | Self::Clock)
    }

    /// Whether it goes into the command lines of a matrix.
    pub fn starts_cells(&self) -> bool {
        matches!(self, Self::Subject(_) | Self::Instance(_) | Self::Factor(_))
    }

    /// Whether evarc.toml declares it.
    pub fn is_declared(&self) -> bool {
        self.starts_cells() || matches!(self, Self::Prepare | Self::Value(_) | Self::Claim(_) | Self::Constant(_))
    }

    /// Its name without its kind: `train.py` for `file:train.py`.
    pub fn bare(&self) -> String {
        let name = self.to_string();
        name.split_once(':').map_or(name.as_str(), |(_, bare)| bare).into()
    }

    /// Reads a name as format 1 and reports have it. Hardware has no prefix, so it takes all that has no other kind.
    pub fn named(name: &str) -> Self {
        let with_prefix = name.split_once(':').and_then(|(kind, rest)| {
            Some(match kind {
                "subject" => Self::Subject(rest.into()),
                "instance" => Self::Instance(rest.into()),
                "factor" => Self::Factor(rest.into()),
                "value" => Self::Value(rest.into()),
                "claim" => Self::Claim(rest.into()),
                "const" => Self::Constant(rest.into()),
                "arg" => Self::Arg(rest.parse().ok()?),
                "fd" => Self::Stream(rest.parse().ok()?),
                "http" => Self::Http(rest.into()),
                "git" => Self::Git(rest.into()),
                "file" => Self::File(rest.into()),
                "order" => Self::Order(rest.into()),
                "pkg" => Self::Package(rest.into()),
                "env" => Self::Env(rest.into()),
                "limit" => Self::Limit(rest.into()),
                "job" => Self::Job(rest.into()),
                "module" => Self::Module(rest.into()),
                _ => return None,
            })
        });
        with_prefix.unwrap_or_else(|| match name {
            "problem" => Self::Problem,
            "algorithm" => Self::Algorithm,
            "prepare" => Self::Prepare,
            "stdin" => Self::Stream(0),
            "entropy" => Self::Entropy,
            "clock" => Self::Clock,
            "cwd" => Self::Cwd,
            "umask" => Self::Umask,
            "tty" => Self::Tty,
            "signals" => Self::Signals,
            "user" => Self::User,
            "hostname" => Self::Hostname,
            "image" => Self::Image,
            _ => Self::Hardware(name.into()),
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Problem => write!(f, "problem"),
            Self::Algorithm => write!(f, "algorithm"),
            Self::Prepare => write!(f, "prepare"),
            Self::Subject(name) => write!(f, "subject:{name}"),
            Self::Instance(name) => write!(f, "instance:{name}"),
            Self::Factor(name) => write!(f, "factor:{name}"),
            Self::Value(name) => write!(f, "value:{name}"),
            Self::Claim(name) => write!(f, "claim:{name}"),
            Self::Constant(name) => write!(f, "const:{name}"),
            Self::Arg(index) => write!(f, "arg:{index}"),
            Self::Stream(0) => write!(f, "stdin"),
            Self::Stream(fd) => write!(f, "fd:{fd}"),
            Self::Entropy => write!(f, "entropy"),
            Self::Clock => write!(f, "clock"),
            Self::Http(request) => write!(f, "http:{request}"),
            Self::Cwd => write!(f, "cwd"),
            Self::Git(path) => write!(f, "git:{}", path::text(path)),
            Self::File(path) => write!(f, "file:{}", path::text(path)),
            Self::Order(path) => write!(f, "order:{}", path::text(path)),
            Self::Package(name) => write!(f, "pkg:{name}"),
            Self::Env(name) => write!(f, "env:{}", path::text(name)),
            Self::Limit(name) => write!(f, "limit:{name}"),
            Self::Umask => write!(f, "umask"),
            Self::Tty => write!(f, "tty"),
            Self::Signals => write!(f, "signals"),
            Self::User => write!(f, "user"),
            Self::Hostname => write!(f, "hostname"),
            Self::Image => write!(f, "image"),
            Self::Hardware(name) => write!(f, "{name}"),
            Self::Job(name) => write!(f, "job:{name}"),
            Self::Module(name) => write!(f, "module:{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_into_the_key_that_has_it() {
        let names = "problem algorithm prepare subject:a instance:b factor:c value:d claim:e const:f arg:2 stdin fd:3 cwd \
            git:. file:a:b order:/x pkg:deb/gcc env:A limit:stack umask tty signals user hostname job:x module:y \
            entropy clock http:GET image";
        for name in names.split(' ') {
            let key = Key::named(name);
            assert!(key.to_string() == name && !matches!(key, Key::Hardware(_)), "{name}");
        }
        assert_eq!(Key::named("cpu:count"), Key::Hardware("cpu:count".into()));
    }
}
