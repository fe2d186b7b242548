//! A remote in an S3 bucket. Packs are small, so each is one PUT, and no multipart upload is ever left to be billed.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::time::Duration;

use base64::Engine as _;
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use url::Url;

use super::Backend;
use super::aws::{KEYS_HINT, Settings};
use crate::error::{Error, Result};
use crate::model::Digest;
use crate::remote::Variables;
use crate::remote::web::{Answer, Client, Failure, header};

/// Each attempt is signed anew.
const VALIDITY: Duration = Duration::from_secs(900);
const LARGEST_PAGE: u64 = 16 << 20;
const LARGEST_REFUSAL: u64 = 64 << 10;

pub struct S3 {
    client: Client,
    bucket: Bucket,
    /// Empty, or ending in a slash.
    prefix: String,
    credentials: Option<Credentials>,
    sends_checksums: bool,
}

impl S3 {
    /// `address` is `BUCKET/PREFIX`.
    pub fn new(address: &str, variables: Variables) -> Result<Self> {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        let steps: Vec<_> = prefix.split('/').filter(|step| !step.is_empty()).collect();
        let is_part = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        };
        // Ceph puts a tenant and a colon in front.
        let is_name = name.splitn(2, ':').all(is_part);
        if !is_name || steps.iter().any(|step| matches!(*step, "." | "..")) {
            return Err(Error::new("the address is not of the form s3://BUCKET/PREFIX").with_hint(
                "the server goes in AWS_ENDPOINT_URL, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        let settings = Settings::read(variables)?;
        let bucket = locate(name, &settings)?;
        let with_profile =
            |name: &str| if name == "AWS_CA_BUNDLE" { settings.ca_bundle.clone() } else { variables(name) };
        Ok(Self {
            client: Client::new(bucket.base_url(), &with_profile)?,
            bucket,
            prefix: steps.iter().map(|step| format!("{step}/")).collect(),
            credentials: settings.credentials,
            sends_checksums: settings.sends_checksums,
        })
    }

    /// S3's code for the refusal, and the refusal. The server's own words are left out: they can repeat the request.
    fn refusal(&self, mut answer: Answer) -> (String, Failure) {
        let mut body = String::new();
        let _ = answer.body_mut().as_reader().take(LARGEST_REFUSAL).read_to_string(&mut body);
        let word =
            |text: &str| text.len() < 64 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let field =
            |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0).filter(|text| word(text));
        let code = field("Code").unwrap_or_default();
        let region = header(&answer, "x-amz-bucket-region").filter(|text| word(text)).or(field("Region"));
        let status = answer.status();
        let hint = match (code, region.filter(|region| *region != self.bucket.region())) {
            ("NoSuchBucket", _) => format!("evarc makes no bucket: make `{}` first", self.bucket.name()),
            _ if self.credentials.is_none() && matches!(status.as_u16(), 401 | 403) => {
                format!("no keys were found, so access was anonymous: {KEYS_HINT}")
            }
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch", _) => format!("the keys are wrong: {KEYS_HINT}"),
            ("ExpiredToken" | "InvalidToken" | "InvalidTokenId", _) => "renew AWS_SESSION_TOKEN and its keys".into(),
            ("InvalidObjectState", _) => "restore the remote's files from their archival storage class".into(),
            (_, Some(region)) => format!("the bucket is in another region: set AWS_REGION={region}"),
            _ if status.is_redirection() => "a redirect is not followed: set AWS_REGION or AWS_ENDPOINT_URL".into(),
            _ if status == 403 => "check this machine's clock, and that the keys may list, get and put there".into(),
            _ => "check AWS_ENDPOINT_URL and AWS_REGION; a server that takes no checksums needs \
                  AWS_REQUEST_CHECKSUM_CALCULATION=when_required"
                .into(),
        };
        let server = self.bucket.base_url().origin().ascii_serialization();
        let said = if code.is_empty() { status.to_string() } else { format!("{} {code}", status.as_u16()) };
        let error = Error::new(format!("{server} answered {said}")).with_hint(hint);
        let failure = match code {
            "InternalError"
            | "SlowDown"
            | "RequestTimeout"
            | "IncompleteBody"
            | "OperationAborted"
            | "BadDigest"
            | "XAmzContentChecksumMismatch" => Failure::Passing(error),
            _ => Failure::of_status(&answer, error),
        };
        (code.into(), failure)
    }
}

/// A dot in a bucket's name does not fit Amazon's certificates, and other servers expect the bucket in the path.
fn locate(name: &str, settings: &Settings) -> Result<Bucket> {
    let fits_a_host = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    let in_host = match settings.addressing_style.as_deref() {
        Some("path") => false,
        style => fits_a_host && (style == Some("virtual") || settings.endpoint.is_none()),
    };
    let Settings { region, endpoint, .. } = settings;
    let amazon = format!("https://s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
    let style = if in_host { UrlStyle::VirtualHost } else { UrlStyle::Path };
    (endpoint.clone().or_else(|| Url::parse(&amazon).ok()))
        .and_then(|endpoint| Bucket::new(endpoint, style, name.to_owned(), region.clone()).ok())
        .ok_or_else(|| Error::new("the bucket, region and endpoint make no valid address"))
}

/// Google's server has a namespace of its own, and some have none.
fn in_amazons_namespace(listing: &str) -> Option<String> {
    let (_, inside) = listing.split_once("<ListBucketResult")?.1.split_once('>')?;
    Some(format!(r#"<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{inside}"#))
}

impl S3 {
    /// The files whose names begin so, without that beginning.
    fn list_from(&self, beginning: &str) -> Result<Vec<(String, u64)>> {
        let prefix = format!("{}{beginning}", self.prefix);
        let mut request = self.bucket.list_objects_v2(self.credentials.as_ref());
        request.with_prefix(&prefix);
        request.with_delimiter("/");
        let (mut files, mut tokens) = (Vec::new(), HashSet::new());
        loop {
            let page = self.client.retry(|| {
                let answer = self.client.get(&request.sign(VALIDITY), None)?;
                if answer.status() != 200 {
                    return Err(self.refusal(answer).1);
                }
                let mut text = String::new();
                let read = answer.into_body().into_reader().take(LARGEST_PAGE).read_to_string(&mut text);
                read.ok()
                    .and_then(|_| ListObjectsV2::parse_response(&in_amazons_namespace(&text)?).ok())
                    .ok_or_else(|| Failure::Passing(Error::new("the server's answer is no listing of a bucket")))
            })?;
            let named = |key: &str| key.strip_prefix(&prefix).map(String::from);
            files.extend(page.contents.iter().filter_map(|file| Some((named(&file.key)?, file.size?))));
            match page.next_continuation_token {
                None => return Ok(files),
                Some(token) if tokens.insert(token.clone()) => request.with_continuation_token(token),
                Some(_) => return Err(Error::new("the server's listing goes round in a circle")),
            }
        }
    }
}

impl Backend for S3 {
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.list_from(&format!("{folder}/"))
    }

    fn read(&self, name: &str, mut range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let (key, mut bytes) = (format!("{}{name}", self.prefix), Vec::new());
        let request = self.bucket.get_object(self.credentials.as_ref(), &key);
        let exists = self.client.retry(|| {
            let answer = self.client.get(&request.sign(VALIDITY), Some(&range))?;
            let mut keep = |more: &[u8], _| {
                bytes.extend_from_slice(more);
                Ok(())
            };
            match answer.status().as_u16() {
                200 | 206 => self.client.receive(answer, &mut range, &mut keep).map(|()| true),
                416 => Ok(true),
                _ => match self.refusal(answer) {
                    (code, _) if code == "NoSuchKey" => Ok(false),
                    // Ceph says so of a missing file where the keys may list only below a prefix.
                    (code, _)
                        if code == "AccessDenied"
                            && self.list_from(name).is_ok_and(|all| all.iter().all(|it| !it.0.is_empty())) =>
                    {
                        Ok(false)
                    }
                    (_, failure) => Err(failure),
                },
            }
        })?;
        Ok(exists.then_some(bytes))
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let key = format!("{}{name}", self.prefix);
        // With this, the server refuses what was changed on the way.
        let checksum = base64::engine::general_purpose::STANDARD.encode(Digest::of(content));
        let headers = Vec::from_iter(self.sends_checksums.then_some(("x-amz-checksum-sha256", checksum.as_str())));
        let mut request = self.bucket.put_object(self.credentials.as_ref(), &key);
        for &(name, value) in &headers {
            request.headers_mut().insert(name, value);
        }
        self.client.retry(|| {
            let answer = self.client.put(&request.sign(VALIDITY), &headers, content)?;
            // S3 can fail inside a 200. Only what was stored gets a tag.
            if answer.status().is_success() && header(&answer, "etag").is_some() {
                Ok(())
            } else {
                Err(self.refusal(answer).1)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_in_amazons_host_name_unless_it_has_a_dot() {
        let settings = Settings::read(&|name| (name == "AWS_REGION").then(|| "eu-west-1".into())).unwrap();
        let url = |name| locate(name, &settings).unwrap().base_url().to_string();
        assert_eq!(url("lab"), "https://lab.s3.eu-west-1.amazonaws.com/");
        assert_eq!(url("our.lab"), "https://s3.eu-west-1.amazonaws.com/our.lab/");
        assert_eq!(url("tenant:lab"), "https://s3.eu-west-1.amazonaws.com/tenant%3Alab/");
    }
}
