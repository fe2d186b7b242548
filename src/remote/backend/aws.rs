//! The server and the keys for S3, from the `AWS_*` variables and the profile files, and from nowhere else.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read};

use rusty_s3::Credentials;
use url::Url;

use super::profile::{self, Section};
use crate::error::{Context, Error, Result};
use crate::remote::Variables;

const LARGEST_FILE: u64 = 16 << 20;
/// These make other tools run a program or call a service.
const INDIRECT_KEYS: [&str; 5] = ["login_session", "role_arn", "sso_session", "sso_start_url", "credential_process"];
pub const KEYS_HINT: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE for ~/.aws/credentials";

#[derive(Debug)]
pub struct Settings {
    /// `None` for Amazon's own.
    pub endpoint: Option<Url>,
    pub region: String,
    /// `None` for anonymous access.
    pub credentials: Option<Credentials>,
    pub addressing_style: Option<String>,
    pub ca_bundle: Option<String>,
    pub sends_checksums: bool,
}

impl Settings {
    pub fn read(variables: Variables) -> Result<Self> {
        let profile = chosen_profile(variables)?;
        let setting = |names: &[&str], keys: &[&str]| {
            let in_profile = || keys.iter().find_map(|key| profile.get(*key).cloned());
            names.iter().find_map(|name| variables(name)).or_else(in_profile)
        };
        let endpoint = setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], &["s3.endpoint_url", "endpoint_url"]);
        let region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], &["region"]).unwrap_or("us-east-1".into());
        // It becomes part of a host's name.
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(Error::new(format!("{region:?} is not a region")).with_hint("a region is like eu-west-1"));
        }
        let checksums = setting(&["AWS_REQUEST_CHECKSUM_CALCULATION"], &["request_checksum_calculation"]);
        Ok(Self {
            endpoint: endpoint.as_deref().map(parse_endpoint).transpose()?,
            region,
            credentials: credentials(variables, &profile)?,
            addressing_style: setting(&[], &["s3.addressing_style"]),
            ca_bundle: setting(&["AWS_CA_BUNDLE"], &["ca_bundle"]),
            sends_checksums: !checksums.is_some_and(|when| when.eq_ignore_ascii_case("when_required")),
        })
    }
}

fn parse_endpoint(text: &str) -> Result<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::new("the S3 endpoint is not an http:// or https:// address")
            .with_hint("AWS_ENDPOINT_URL, or `endpoint_url` in a profile, is like https://s3.example.org:9000")
    })
}

fn credentials(variables: Variables, profile: &Section) -> Result<Option<Credentials>> {
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let found = match names.map(variables) {
        [None, None, _] => {
            if let Some(key) = INDIRECT_KEYS.iter().find(|key| profile.contains_key(**key)) {
                return Err(Error::new(format!(
                    "the AWS profile gets its keys by `{key}`, which evarc does not follow"
                ))
                .with_hint("put them in variables: eval \"$(aws configure export-credentials --format env)\""));
            }
            names.map(|name| profile.get(&name.to_lowercase()).cloned())
        }
        found => found,
    };
    match found {
        [None, None, _] => Ok(None),
        [Some(key), Some(secret), None] => Ok(Some(Credentials::new(key, secret))),
        [Some(key), Some(secret), Some(token)] => Ok(Some(Credentials::new_with_token(key, secret, token))),
        [key, ..] => Err(Error::new(format!("half of the AWS keys is missing: {}", names[usize::from(key.is_some())]))
            .with_hint(KEYS_HINT)),
    }
}

/// Its settings in both files, with those of its `services` section.
fn chosen_profile(variables: Variables) -> Result<Section> {
    let mut config = read_file(variables, "AWS_CONFIG_FILE", "config")?;
    let mut keys = read_file(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
    let name = variables("AWS_PROFILE").or_else(|| variables("AWS_DEFAULT_PROFILE")).unwrap_or("default".into());
    let headings = [name.clone(), format!("profile {name}")];
    let found: Vec<Section> = [&mut config, &mut keys]
        .into_iter()
        .flat_map(|file| headings.each_ref().map(|it| file.remove(it)))
        .flatten()
        .collect();
    if found.is_empty() && name != "default" {
        return Err(Error::new(format!("there is no AWS profile {name:?}"))
            .with_hint("AWS_PROFILE names a section of ~/.aws/credentials or ~/.aws/config"));
    }
    let mut profile: Section = found.into_iter().flatten().collect();
    if let Some(services) = profile.get("services") {
        let missing = || Error::new(format!("the AWS config file has no section [services {services}]"));
        profile.extend(config.remove(&format!("services {services}")).ok_or_else(missing)?);
    }
    Ok(profile)
}

/// A file that cannot be read is an error: it may name the server, and Amazon's must not take its place.
fn read_file(variables: Variables, variable: &str, usual: &str) -> Result<HashMap<String, Section>> {
    let path = variables(variable).unwrap_or(format!("~/.aws/{usual}"));
    let path = match (path.strip_prefix("~/"), variables("HOME")) {
        (Some(rest), Some(home)) => format!("{home}/{rest}"),
        (Some(_), None) => return Ok(HashMap::new()),
        (None, _) => path,
    };
    let mut bytes = Vec::new();
    match File::open(&path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(HashMap::new()),
        Err(error) => Err(error.into()),
        Ok(size) if size as u64 > LARGEST_FILE => Err(Error::new("it is larger than 16 MiB")),
        Ok(_) => profile::parse(&bytes),
    }
    .with_context(|| format!("cannot read {path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(set: &[(&str, &str)]) -> Result<Settings> {
        let home = tempfile::tempdir().unwrap();
        let config = "[default]\nregion = near\n[profile lab]\nservices = own\n[profile sso]\nsso_session = x\n\
                      [profile login]\nlogin_session = x\n\
                      [services own]\ns3 =\n  endpoint_url = http://lab.test\n";
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        std::fs::write(home.path().join(".aws/config"), config).unwrap();
        std::fs::write(home.path().join(".aws/credentials"), "[lab]\naws_access_key_id=a\naws_secret_access_key=b")
            .unwrap();
        let set = [set, &[("HOME", home.path().to_str().unwrap())]].concat();
        Settings::read(&|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    #[test]
    fn variables_come_before_the_profile() {
        let usual = settings(&[]).unwrap();
        assert_eq!((&*usual.region, usual.endpoint, usual.credentials), ("near", None, None));
        let lab = settings(&[("AWS_PROFILE", "lab")]).unwrap();
        assert_eq!(lab.endpoint.unwrap().as_str(), "http://lab.test/");
        assert_eq!(lab.credentials, Some(Credentials::new("a", "b")));
        let overruled = settings(&[
            ("AWS_PROFILE", "lab"),
            ("AWS_ENDPOINT_URL", "http://any.test"),
            ("AWS_ENDPOINT_URL_S3", "http://s3.test"),
            ("AWS_DEFAULT_REGION", "far"),
            ("AWS_ACCESS_KEY_ID", "c"),
            ("AWS_SECRET_ACCESS_KEY", "d"),
            ("AWS_SESSION_TOKEN", "e"),
        ])
        .unwrap();
        assert_eq!((overruled.endpoint.unwrap().as_str(), &*overruled.region), ("http://s3.test/", "far"));
        assert_eq!(overruled.credentials, Some(Credentials::new_with_token("c", "d", "e")));
    }

    #[test]
    fn a_setting_that_cannot_be_used_is_an_error_and_no_default() {
        for (name, value, cause) in [
            ("AWS_PROFILE", "lba", "no AWS profile"),
            ("AWS_PROFILE", "sso", "sso_session"),
            ("AWS_PROFILE", "login", "login_session"),
            ("AWS_ACCESS_KEY_ID", "a", "missing: AWS_SECRET_ACCESS_KEY"),
            ("AWS_ENDPOINT_URL", "lab.test:9000", "not an http"),
            ("AWS_REGION", "other.test/", "not a region"),
        ] {
            assert!(settings(&[(name, value)]).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
