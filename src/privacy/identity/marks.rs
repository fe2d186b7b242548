//! The names by which an author is known, learnt from the bundle, from git's settings and from this login.

use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;
use serde::Serialize;

use super::pseudonyms::is_pseudonym;
use crate::model::{Bundle, Entry, NODE, Variable, World, layer, path};
use crate::privacy::{accounts, pattern, variables};
use crate::store::Staging;

const VARIABLES: [(Kind, &str); 5] = [
    (Kind::User, "USER LOGNAME SUDO_USER SLURM_JOB_USER"),
    (Kind::Host, "HOSTNAME SLURM_SUBMIT_HOST SLURM_CLUSTER_NAME SLURMD_NODENAME SLURM_JOB_NODELIST"),
    (Kind::Name, "GIT_AUTHOR_NAME GIT_COMMITTER_NAME DEBFULLNAME"),
    (Kind::Email, "EMAIL GIT_AUTHOR_EMAIL GIT_COMMITTER_EMAIL DEBEMAIL"),
    (Kind::Account, "WANDB_ENTITY COMET_WORKSPACE"),
];
const HOME_FOLDERS: [&str; 2] = ["/home", "/Users"];
/// Accounts, groups and hosts that many machines have.
const COMMONPLACE: &str = "admin anon anonymous app artifact author build buildkitsandbox cluster debian default docker \
    ec2-user fedora guest host jovyan linux local localdomain localhost localhost.localdomain nobody node (none) \
    nogroup postgres root runner sandbox server staff test ubuntu user users vagrant vm vscode wheel withheld";
/// Folders on the way to a home that say nothing of whose it is.
const COMMONPLACE_FOLDERS: &str = "Users data dev export gpfs home homes lib local lustre media mnt net nfs nonexistent \
    opt project projects run scratch shm srv tmp u usr var work workspace";
/// Of a script or a file of settings.
const LARGEST_READ: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Name,
    User,
    Host,
    Home,
    GitRemote,
    Email,
    /// With a cluster or a service, as a lab has one.
    Account,
    Signature,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub kind: Kind,
    pub text: BString,
}

/// Those that the bundle tells come first, so that their order is the same on every machine.
#[derive(Default)]
pub struct Marks(pub Vec<Mark>);

impl Marks {
    pub fn of(bundle: &Bundle, staging: &Staging) -> Self {
        let mut marks = Self::default();
        if let Some(world) = &bundle.world {
            marks.add_world(world, staging);
        }
        for evaluation in bundle.evaluation.iter() {
            // An ORCID may follow the name.
            let names = evaluation.authors.iter().filter_map(|author| author.split(['<', '(']).next());
            names.for_each(|name| marks.add(Kind::Name, name.as_bytes()));
            evaluation
                .machines
                .iter()
                .filter_map(|it| it.get(NODE))
                .for_each(|node| marks.add(Kind::Host, node.as_bytes()));
        }
        if let Ok(config) = git2::Config::open_default() {
            for (kind, key) in [(Kind::Name, "user.name"), (Kind::Email, "user.email")] {
                marks.add(kind, config.get_string(key).unwrap_or_default().as_bytes());
            }
        }
        // A recording leaves these out, and its outputs may still hold their values.
        let login = std::env::vars_os().map(|(name, value)| Variable(path::of(&name).into(), path::of(&value).into()));
        login
            .filter(|Variable(name, value)| variables::is_optional(name, value))
            .for_each(|it| marks.add_variable(&it));
        marks
    }

    pub fn add(&mut self, kind: Kind, text: &[u8]) {
        let text = text.trim().trim_end_with(|letter| letter == '/');
        if !is_telling(kind, text) || self.0.iter().any(|mark| mark.text == text) {
            return;
        }
        self.0.push(Mark { kind, text: text.into() });
        match (kind, text.split_once_str(".")) {
            // `walnut.cs.example.edu` is also written `walnut`, and its domain names the lab.
            (Kind::Host, Some((first, domain))) if first.iter().any(u8::is_ascii_alphabetic) => {
                self.add(kind, first);
                self.add_domain(domain);
            }
            (Kind::GitRemote, _) => {
                let mut names = text.strip_suffix(b".git").unwrap_or(text).rsplit(|byte| b"/:".contains(byte));
                if let (Some(repository), Some(owner)) = (names.next(), names.next()) {
                    self.add(kind, &[owner, repository].join(&b'/'));
                }
            }
            _ => {}
        }
    }

    fn add_domain(&mut self, domain: &[u8]) {
        if domain.contains(&b'.') && !domain.ends_with(b".internal") && !self.0.iter().any(|mark| mark.text == domain) {
            self.0.push(Mark { kind: Kind::Host, text: domain.into() });
        }
    }

    fn add_variable(&mut self, Variable(name, value): &Variable) {
        let listed = VARIABLES.iter().find(|(_, names)| names.split(' ').any(|known| name == known));
        match listed {
            Some((kind, _)) => self.add(*kind, value),
            None if variables::is_account(name, value) => self.add(Kind::Account, value),
            None if name == "SSH_CONNECTION" || name == "SSH_CLIENT" => {
                let addresses = value.fields().filter(|field| field.find_byteset(".:").is_some());
                addresses
                    .filter(|it| !it.starts_with(b"127.") && *it != b"::1")
                    .for_each(|it| self.add(Kind::Host, it));
            }
            None => {}
        }
    }

    fn add_world(&mut self, world: &World, staging: &Staging) {
        let read = |entry: &Entry| staging.read(entry.held_content().filter(|blob| blob.size <= LARGEST_READ)?).ok();
        let [user, about, group] = accounts::own_names(world, read);
        if let Some(user) = user.filter(|user| is_telling(Kind::User, user)) {
            self.add(Kind::User, &user);
            let name = about.as_ref().and_then(|about| about.split_str(",").next());
            self.add(Kind::Name, name.filter(|name| name.contains(&b' ')).unwrap_or_default());
        }
        let process = &world.process;
        if let Some(home) = process.variable("HOME") {
            self.add(Kind::Home, home);
        }
        let places = process.variable("HOME").into_iter().chain([world.project.as_bstr()]);
        for home in places.flat_map(|place| path::ancestors(place).chain([place])).filter(|dir| is_in_homes(dir)) {
            self.add(Kind::Home, home);
            self.add(Kind::User, path::name(home));
        }
        self.add(Kind::Host, &process.hostname);
        process.env.iter().for_each(|variable| self.add_variable(variable));
        self.add(Kind::Account, &group.unwrap_or_default());
        world
            .git
            .iter()
            .filter_map(|git| git.remote.as_ref())
            .for_each(|url| self.add(Kind::GitRemote, url.as_bytes()));
        for (file, entry) in world.files.iter().filter(|(_, entry)| entry.package.is_none()) {
            if let Some(text) = (is_git_config(file) || is_own_script(file, world) || file == "/etc/resolv.conf")
                .then(|| read(entry))
                .flatten()
            {
                self.add_settings(file, &text);
            }
        }
    }

    fn add_settings(&mut self, file: &[u8], text: &[u8]) {
        static GIT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^\s*(name|email|url) *= *"?([^"\n]+)"#));
        static JOB: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?m)^#(?:SBATCH|PBS) +(-A|--account|--mail-user|-M)[ =]*["']?([\w@.+-]+)"#));
        static DOMAINS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(search|domain)\s+(.+)"));
        let settings: &Regex = if is_git_config(file) {
            &GIT
        } else if file == b"/etc/resolv.conf" {
            &DOMAINS
        } else {
            &JOB
        };
        for (_, [key, value]) in settings.captures_iter(text).map(|groups| groups.extract()) {
            match key {
                b"name" => self.add(Kind::Name, value),
                b"url" => self.add(Kind::GitRemote, value),
                b"search" | b"domain" => value.fields().for_each(|domain| self.add_domain(domain)),
                b"-A" | b"--account" => self.add(Kind::Account, value),
                _ if value.contains(&b'@') => self.add(Kind::Email, value),
                _ => {}
            }
        }
    }
}

fn is_git_config(file: &[u8]) -> bool {
    [".git/config", "/git/config", "/.gitconfig"].iter().any(|ending| file.ends_with_str(ending))
}

pub fn is_own_script(file: &[u8], world: &World) -> bool {
    let is_job = ["slurm", "sbatch", "pbs", "job", "sub"].iter().any(|ending| path::extension(file) == *ending);
    (layer::is_source(file) || is_job) && !layer::is_software(file, &world.project)
}

fn is_in_homes(dir: &[u8]) -> bool {
    path::parent(dir).is_some_and(|parent| HOME_FOLDERS.iter().any(|homes| parent == *homes))
}

fn is_commonplace(name: &[u8]) -> bool {
    COMMONPLACE.split(' ').any(|known| name.eq_ignore_ascii_case(known.as_bytes())) || is_pseudonym(name)
}

pub fn is_telling_folder(name: &[u8]) -> bool {
    !name.is_empty() && !is_commonplace(name) && !COMMONPLACE_FOLDERS.split(' ').any(|known| name == known.as_bytes())
}

fn is_telling(kind: Kind, text: &[u8]) -> bool {
    match kind {
        Kind::Home => text.starts_with(b"/") && path::parts(text).any(is_telling_folder),
        // A container is named after its id.
        Kind::Host if text.len() == 12 && text.iter().all(u8::is_ascii_hexdigit) => false,
        _ => {
            text.len() > 1
                && !is_commonplace(text)
                && !text.iter().all(u8::is_ascii_digit)
                && !text.starts_with(b"[withheld")
        }
    }
}
