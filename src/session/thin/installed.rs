//! Whether installing a package gives one of its files back, byte for byte. In doubt, it does not.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bstr::{BStr, BString, ByteSlice};

use crate::error::{Error, Result};
use crate::formats::image::own_architecture;
use crate::linux::host::{inquire, packages};
use crate::model::{Blob, Entry, World, nanoseconds, path};
use crate::store::Staging;

/// Settings and state, which are edited or made by an install script.
const LOCAL_FOLDERS: [&str; 4] = ["/etc", "/var/lib", "/var/cache", "/usr/local/etc"];
const GENERATED_ENDINGS: [&str; 5] = ["pyc", "pyo", "pth", "egg-link", "node"];
const GENERATED_NAMES: [&str; 5] = ["RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "installed-files.txt"];
/// The time in which npm has unpacked one package, in nanoseconds.
const UNPACKING: i64 = 10_000_000_000;
/// The folders at the top of a conda environment.
const IN_PREFIX: [&str; 8] = ["bin", "sbin", "lib", "libexec", "share", "etc", "include", "ssl"];

pub struct Installed<'a> {
    world: &'a World,
    staging: &'a Staging,
    /// The `.dist-info` folders and conda records in each folder that was looked at.
    lists: HashMap<BString, Vec<String>>,
    /// By `.dist-info` folder: the digests, as RECORD spells them, of the files that pip would fetch again.
    wheels: HashMap<PathBuf, HashMap<BString, BString>>,
    /// By name: the digests that rpm lists, if it knows the package.
    rpms: HashMap<String, Option<HashSet<String>>>,
}

impl<'a> Installed<'a> {
    pub fn new(world: &'a World, staging: &'a Staging) -> Self {
        Self { world, staging, lists: HashMap::new(), wheels: HashMap::new(), rpms: HashMap::new() }
    }

    /// The package manager's own records are asked where this machine still has them.
    pub fn comes_again(&mut self, file: &BString, entry: &Entry, blob: Blob) -> Result<bool> {
        let Some((key, package)) = entry.package.as_ref().and_then(|key| self.world.packages.get_key_value(key)) else {
            return Ok(false);
        };
        let key = key.strip_suffix(&format!("@{}", package.version)).unwrap_or(key);
        let (kind, name) = key.split_once('/').unwrap_or_default();
        if LOCAL_FOLDERS.iter().any(|folder| path::is_within(file, folder))
            || GENERATED_ENDINGS.iter().any(|ending| path::extension(file) == *ending)
            || GENERATED_NAMES.iter().any(|generated| path::name(file) == *generated)
        {
            return Ok(false);
        }
        Ok(match kind {
            "deb" => {
                let lists = [name.to_owned(), format!("{name}:{}", own_architecture())]
                    .map(|it| format!("/var/lib/dpkg/info/{it}.list"));
                !lists.iter().any(|list| is_edited_since(entry, list.as_ref()))
            }
            "rpm" => {
                let digests = self.rpms.entry(name.into()).or_insert_with(|| packages::rpm_digests(name));
                digests.as_ref().is_none_or(|digests| digests.contains(&blob.digest.to_string()))
            }
            "npm" => !self.is_installed_script(file, blob)? && !is_edited_since_npm(file, entry),
            "pypi" => !self.is_installed_script(file, blob)? && self.is_as_in_wheel(file, name, blob),
            "conda" => {
                !self.is_installed_script(file, blob)? && self.is_as_in_conda_package(file, entry, name, blob)?
            }
            // R builds its packages as it installs them.
            _ => false,
        })
    }

    /// Its first line names the interpreter of this one environment.
    fn is_installed_script(&self, file: &[u8], blob: Blob) -> Result<bool> {
        let mut start = Vec::new();
        if path::parent(file).is_some_and(|dir| path::name(dir) == "bin") {
            self.staging.open(blob)?.take(2).read_to_end(&mut start)?;
        }
        Ok(start == b"#!")
    }

    fn is_as_in_wheel(&mut self, file: &BString, name: &str, blob: Blob) -> bool {
        let plain = |name: &str| name.to_lowercase().replace(['-', '.'], "_");
        let is_its_list = |list: &str| list.split_once('-').is_some_and(|(own, _)| plain(own) == plain(name));
        let found = path::ancestors(file).find_map(|site| Some((site, self.list_in(site, ".dist-info", is_its_list)?)));
        let Some((site, info)) = found else { return true };
        let digests = self.wheels.entry(info).or_insert_with_key(|info| wheel_digests(site, info));
        digests.get(file).is_some_and(|listed| *listed == format!("sha256={}", URL_SAFE_NO_PAD.encode(blob.digest)))
    }

    /// conda writes the environment's own path into text files and libraries.
    fn is_as_in_conda_package(&mut self, file: &BString, entry: &Entry, name: &str, blob: Blob) -> Result<bool> {
        let is_its_list = |list: &str| list.rsplitn(3, '-').nth(2) == Some(name);
        let found = path::ancestors(file)
            .find_map(|prefix| Some((prefix, self.list_in(&path::join(prefix, "conda-meta"), ".json", is_its_list)?)));
        if found.as_ref().is_some_and(|(_, list)| is_edited_since(entry, list)) {
            return Ok(false);
        }
        let outermost = path::ancestors(file).filter(|dir| IN_PREFIX.iter().any(|it| path::name(dir) == *it)).last();
        let Some(prefix) = found.map(|(prefix, _)| prefix).or(outermost.and_then(|dir| path::parent(dir))) else {
            return Ok(false);
        };
        let finder = AhoCorasick::new([prefix]).map_err(|error| Error::new(error.to_string()))?;
        let first = finder.stream_find_iter(self.staging.open(blob)?).next().transpose()?;
        Ok(first.is_none())
    }

    fn list_in(&mut self, dir: &[u8], ending: &str, is_wanted: impl Fn(&str) -> bool) -> Option<PathBuf> {
        let lists = self.lists.entry(dir.into()).or_insert_with(|| {
            let names = inquire::names(path::as_path(dir)).into_iter();
            names.filter(|name| name.ends_with(".dist-info") || name.ends_with(".json")).collect()
        });
        lists.iter().find(|list| list.ends_with(ending) && is_wanted(list)).map(|list| path::as_path(dir).join(list))
    }
}

/// A package's files are older than the list that its manager wrote when it had installed them.
fn is_edited_since(entry: &Entry, list: &Path) -> bool {
    list.metadata().is_ok_and(|list| entry.mtime.div_euclid(1_000_000_000) > list.mtime())
}

/// npm keeps no digest of a file. It unpacks each package in one go, and writes its list when all are there.
fn is_edited_since_npm(file: &[u8], entry: &Entry) -> bool {
    let written = |dir: &BStr, name| {
        let found = path::as_path(dir).join(name).metadata().ok()?;
        Some(nanoseconds(found.mtime(), found.mtime_nsec()))
    };
    let installed = || path::ancestors(file).filter(|dir| path::has_component(dir, &["node_modules"]));
    let unpacked = installed().find_map(|dir| written(dir, "package.json")).map(|it| it.saturating_add(UNPACKING));
    let listed = installed().find_map(|dir| written(dir, ".package-lock.json"));
    unpacked.into_iter().chain(listed).any(|time| entry.mtime > time)
}

fn wheel_digests(site: &BStr, info: &Path) -> HashMap<BString, BString> {
    let read = |name| inquire::read(&info.join(name)).ok().flatten();
    // It came from a folder, a repository or an address, and not from an index.
    if read("direct_url.json").is_some() {
        return HashMap::new();
    }
    let wheel = read("WHEEL").unwrap_or_default();
    let is_built_here = inquire::fields(&wheel, "Tag").any(|tag| tag.contains("-linux_"));
    let record = read("RECORD").unwrap_or_default();
    let rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(&record[..]).into_byte_records();
    let rows = rows.flatten().filter(|row| row.len() > 1 && !(is_built_here && row[0].contains_str(".so")));
    rows.map(|row| (path::absolute(site, &row[0]), row[1].into())).collect()
}
