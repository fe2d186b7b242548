//! Where a remote's files lie: in a folder, or in a bucket.

mod aws;
mod folder;
mod profile;
mod s3;

use std::ffi::OsStr;
use std::ops::Range;
use std::path::Path;

use folder::Folder;
use s3::S3;
use url::Url;

use super::variable;
use crate::error::{Error, Result};

/// Files by name, such as `refs/ID`.
pub trait Backend: Sync {
    /// The plain names and the sizes of the files in a folder, which need not exist.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;
    /// As much of the range as the file has; `None` if there is no such file.
    fn read(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>>;
    /// The file appears whole or not at all, and is on disk when this returns.
    fn write(&self, name: &str, content: &[u8]) -> Result<()>;
}

/// The scheme, in lower case, and the rest.
pub fn split_scheme(address: &OsStr) -> Option<(String, &str)> {
    let (scheme, rest) = address.to_str()?.split_once("://")?;
    scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+').then(|| (scheme.to_lowercase(), rest))
}

/// No message here repeats the address, which may hold a password.
pub fn open(address: &OsStr) -> Result<Box<dyn Backend>> {
    let kinds = "a remote is a folder or s3://BUCKET/PREFIX";
    let text = address.to_string_lossy();
    let path = match split_scheme(address) {
        Some((scheme, rest)) if scheme == "s3" => return Ok(Box::new(S3::new(rest, &variable)?)),
        Some((scheme, _)) if scheme == "file" => Url::parse(&text)
            .ok()
            .and_then(|url| url.to_file_path().ok())
            .ok_or_else(|| Error::new("the file:// address is not valid").with_hint("give the folder's path"))?,
        Some((scheme, _)) if scheme.starts_with("http") => {
            return Err(Error::new("a web address cannot be pushed to")
                .with_hint(format!("{kinds}; the address of an S3 server goes in AWS_ENDPOINT_URL")));
        }
        Some((scheme, _)) => return Err(Error::new(format!("{scheme}:// is not supported")).with_hint(kinds)),
        None if text.is_empty() => return Err(Error::new("the remote's address is empty").with_hint(kinds)),
        // `host:path` or `s3:/bucket` would become a local folder in silence.
        None if text.split('/').next().is_some_and(|first| first.contains(':')) && !Path::new(address).exists() => {
            return Err(Error::new("the remote's address looks like one on another machine")
                .with_hint(format!("{kinds}; write ./ before a folder whose name has a colon")));
        }
        None if text.starts_with('~') && !Path::new(address).exists() => {
            return Err(Error::new("the shell has not expanded the ~ in the remote's address")
                .with_hint("leave it unquoted; write ./ before a folder whose name begins so"));
        }
        None => address.into(),
    };
    Ok(Box::new(Folder::new(path)))
}
