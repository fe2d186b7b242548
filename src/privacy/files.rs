//! Tells from a file's name whether to look inside, and from its content what is secret there.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::find::{self, Finding, Source};
use super::names::{self, Hint};
use super::pattern;
use crate::model::layer::{is_software, is_source};
use crate::model::path;
use crate::text::after_byte_order_mark;

/// So much of a file decides whether it is withheld whole. A larger one is no file of settings.
pub const SEARCH_LIMIT: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Withheld whole.
    Credentials,
    /// Withheld whole if there is a secret in it.
    Account,
    /// Withheld whole if it is a private key.
    Key,
    /// Withheld whole if it is a private key or a single word.
    Token,
    /// Kept, with marks in place of its secrets.
    Text(Source),
}

/// What the name adds to the search that every text gets. Called for every file of a run, so the common answer comes from the name alone.
pub fn role(file: &[u8], project: &[u8]) -> Option<Role> {
    let role = role_by_name(file)?;
    if !is_software(file, project) {
        return Some(role);
    }
    let is_own =
        matches!(&**path::name(file), b"pip.conf" | b".condarc" | b".env" | b"settings.xml") || is_licence(file);
    let is_local = path::is_within(file, "/etc")
        || is_own && !path::has_component(file, &["site-packages", "dist-packages", "node_modules"]);
    is_local.then_some(if role == Role::Text(Source::Configuration) { Role::Text(Source::Output) } else { role })
}

/// Of Gurobi, MOSEK, MATLAB, Stata, GAMS, Xpress, FreeSurfer and whatever uses FlexLM.
fn is_licence(file: &[u8]) -> bool {
    let name: &[u8] = path::name(file);
    path::extension(file).eq_ignore_ascii_case(b"lic")
        || matches!(name, b"gamslice.txt" | b"xpauth.xpr" | b"license.dat")
        || matches!(name, b"license.txt" | b".license") && file.to_ascii_lowercase().contains_str("freesurfer")
}

/// How any text at this path is searched.
pub fn source(file: &[u8], is_packaged: bool, project: &[u8]) -> Source {
    const BARE_WORDS_ARE_VALUES: [&str; 4] = ["sh", "bash", "zsh", "mk"];
    if is_packaged || is_library(file, project) || role_by_name(file) == Some(Role::Text(Source::Library)) {
        Source::Library
    } else if is_source(file) && !BARE_WORDS_ARE_VALUES.iter().any(|ending| path::extension(file) == *ending) {
        Source::Program
    } else {
        Source::Text
    }
}

/// Installed code that its user has no reason to edit, unlike `bin/activate` or `sitecustomize.py`.
pub fn is_library(file: &[u8], project: &[u8]) -> bool {
    is_software(file, project)
        && path::has_component(file, &["lib", "lib64", "share", "include", "library", "node_modules", ".julia", ".m2"])
        && !path::parent(file).is_some_and(|dir| dir.ends_with(b"-packages"))
}

fn role_by_name(file: &[u8]) -> Option<Role> {
    let (name, extension): (&[u8], &[u8]) = (path::name(file), path::extension(file));
    let folder: &[u8] = path::parent(file).map_or(b"", |parent| path::name(parent));
    let is_dotenv = extension == b"env" || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with_str(start));
    let is_example = || ["example", "sample", "template", "dist", "default"].iter().any(|word| name.contains_str(word));
    Some(match (folder, name) {
        _ if is_dotenv && is_example() => Role::Text(Source::Library),
        _ if is_dotenv || is_licence(file) => Role::Credentials,
        // Copernicus and ECMWF, Earthdata, iRODS, Kerberos and grid proxies, and R's OAuth cache.
        _ if name.starts_with(b".") && name.ends_with(b"apirc") => Role::Credentials,
        (_, b".hdarc" | b".copernicusmarine-credentials" | b".urs_cookies" | b".irodsA" | b".httr-oauth")
        | (b".eumdac", b"credentials") => Role::Credentials,
        _ if name.starts_with(b"krb5cc_") || name.starts_with(b"x509up_u") => Role::Credentials,
        (
            _,
            b".synapseConfig" | b".comet.config" | b"clearml.conf" | b".modal.toml" | b".osfcli.config"
            | b".planet.json",
        )
        | (_, b"qiskit-ibm.json" | b"dwave.conf" | b".pg_service.conf" | b".odbc.ini" | b".pmgrc.yaml")
        | (b"openml" | b".openml", b"config")
        | (b".dvc", b"config.local")
        | (b".ncbi", b"user-settings.mkfg") => Role::Account,
        _ if file.contains_str("/.aws/sso/") || file.contains_str("/gcloud/legacy_credentials/") => Role::Account,
        (
            _,
            b".env" | b".envrc" | b".netrc" | b"_netrc" | b".pgpass" | b".git-credentials" | b".pypirc" | b".s3cfg",
        )
        | (_, b".vault-token" | b".dockercfg" | b".htpasswd" | b".mylogin.cnf" | b".Xauthority" | b"kubeconfig")
        | (_, b"kaggle.json" | b"application_default_credentials.json" | b"credentials.tfrc.json")
        | (b".aws" | b"git" | b".cargo" | b".gem", b"credentials" | b"credentials.toml")
        | (b"huggingface" | b".huggingface", b"token" | b"stored_tokens")
        | (b"gcloud", b"credentials.db" | b"access_tokens.db")
        | (b".azure", b"accessTokens.json" | b"msal_token_cache.json")
        | (b".kube", b"config")
        | (b"gh", b"hosts.yml")
        | (b"private-keys-v1.d", _) => Role::Credentials,
        (b"etc", b"shadow" | b"shadow-" | b"gshadow" | b"gshadow-") if path::is_within(file, "/etc") => {
            Role::Credentials
        }
        (b"secrets" | b"serviceaccount", _) if file.starts_with(b"/run/") || file.starts_with(b"/var/run/") => {
            Role::Credentials
        }
        (_, b".npmrc" | b".my.cnf" | b".boto" | b".databrickscfg" | b".Renviron" | b"rclone.conf" | b"auth.json")
        | (_, b"credentials" | b"credentials.json" | b"token.json" | b".secrets" | b"secrets.toml")
        | (_, b"secrets.json" | b"secrets.yaml" | b"secrets.yml")
        | (b".docker", b"config.json")
        | (b".m2", b"settings.xml") => Role::Account,
        (b".ssh", _) => Role::Key,
        (b".git" | b".aws" | b"git", b"config")
        | (_, b".gitconfig" | b"gitconfig" | b".gitmodules" | b".condarc" | b".curlrc" | b".wgetrc" | b".yarnrc")
        | (b"etc", b"environment") => Role::Text(Source::Configuration),
        (_, b"config") if file.contains_str("/.git/") => Role::Text(Source::Configuration),
        _ => match extension {
            b"p12" | b"pfx" | b"keytab" => Role::Credentials,
            b"pem" | b"p8" | b"ppk" | b"asc" => Role::Key,
            b"key" | b"token" | b"secret" => Role::Token,
            b"ini" | b"cfg" | b"conf" | b"cnf" | b"yaml" | b"yml" | b"toml" | b"json" | b"properties" => {
                Role::Text(Source::Configuration)
            }
            b"" | b"txt" => return role_by_stem(name.strip_suffix(b".txt").unwrap_or(name)),
            _ => return None,
        },
    })
}

fn role_by_stem(stem: &[u8]) -> Option<Role> {
    static TELLING: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)key|token|secret|passw|rsa|dsa|ed25519"));
    TELLING.is_match(stem).then(|| if names::hint(stem) <= Hint::Likely { Role::Token } else { Role::Key })
}

impl Role {
    pub fn withholds(self, content: &[u8]) -> bool {
        match self {
            Self::Credentials => !content.trim().is_empty(),
            Self::Account => content.contains_str("<password>") || !find::find(content, Source::Credentials).is_empty(),
            Self::Key => find::has_private_key(content),
            Self::Token => find::has_private_key(content) || single_word(content).is_some(),
            // A cloud service account's key, under any name.
            Self::Text(_) => content.trim_start().starts_with(b"{") && is_service_account(content),
        }
    }
}

fn is_service_account(content: &[u8]) -> bool {
    content.contains_str("\"private_key\"") && find::has_private_key(content)
}

fn single_word(content: &[u8]) -> Option<&[u8]> {
    let word = after_byte_order_mark(content).trim();
    Some(word).filter(|word| (4..=8192).contains(&word.len()) && word.iter().all(u8::is_ascii_graphic))
}

/// The secrets in a file that is withheld whole.
pub fn credentials(file: &[u8], content: &[u8]) -> Vec<Finding> {
    static NETRC: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|\s)(?:password|account)\s+(?:"([^"]+)"|(\S+))"#));
    static PGPASS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(?:(?:[^:\\\n#]|\\.)*:){4}([^\r\n]+)"));
    static SHADOW: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[^:\n]*:!?([^:\s]{13,})"));
    static ELEMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<password>([^<]+)<"));
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\xef\xbb\xbf)?\s*([!-<>-~]+=*)\s*$"));
    let fields: &Regex = match path::name(file) {
        name if name.ends_with(b"netrc") => &NETRC,
        name if name.ends_with(b"pgpass") => &PGPASS,
        name if name.contains_str("shadow") || name.ends_with(b"htpasswd") => &SHADOW,
        name if name.ends_with(b".xml") => &ELEMENT,
        _ => &WORD,
    };
    let mut found = find::find(content, Source::Credentials);
    let fields = fields.captures_iter(content).filter_map(|groups| groups.iter().skip(1).flatten().next());
    found.extend(fields.map(|field| Finding { range: field.range(), name: "SECRET".into(), is_named: true }));
    found
}
