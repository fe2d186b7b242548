//! Inputs that a bundle names by digest without holding their content.

use std::collections::HashSet;

use bstr::BString;
use globset::{Glob, GlobMatcher};
use serde::Serialize;

use super::http::Exchange;
use super::{Blob, Bundle, Entry, World, layer, path};
use crate::error::{Error, Result};

/// A larger input is held by digest only, unless the author says otherwise.
pub const USUALLY_ABOVE: u64 = 4_000_000_000;

/// Which inputs count as large data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LargeData {
    /// In bytes.
    pub above: Option<u64>,
    /// Globs over paths, absolute or from the project's root. One that matches a folder covers all that is in it.
    pub patterns: Vec<String>,
}

#[derive(Clone)]
pub struct LargeFiles {
    above: u64,
    globs: Vec<GlobMatcher>,
}

impl Default for LargeFiles {
    fn default() -> Self {
        Self { above: USUALLY_ABOVE, globs: Vec::new() }
    }
}

impl LargeData {
    pub fn compile(&self, usually_above: u64) -> Result<LargeFiles> {
        let globs = self.patterns.iter().map(|pattern| glob(pattern)).collect::<Result<_>>()?;
        Ok(LargeFiles { above: self.above.unwrap_or(usually_above), globs })
    }
}

pub fn glob(pattern: &str) -> Result<GlobMatcher> {
    let refuse = |cause: &str| {
        Error::new(format!("`{pattern}` is no pattern for data files: {cause}"))
            .with_hint("give a path, absolute or from the project's root; `*` matches any text")
    };
    let text = pattern.strip_prefix("file:").unwrap_or(pattern).trim_start_matches("./").trim_end_matches('/');
    if text.is_empty() {
        return Err(refuse("it is empty"));
    }
    if text.starts_with("~/") || text.split('/').any(|part| part == "..") {
        return Err(refuse("`~` and `..` are not resolved"));
    }
    Ok(Glob::new(text).map_err(|error| refuse(&error.kind().to_string()))?.compile_matcher())
}

impl LargeFiles {
    /// A low limit or a pattern such as `*.bin` is not meant for the installed software.
    pub fn include(&self, file: &[u8], size: u64, project: &[u8]) -> bool {
        let is_above = size > self.above && (size > USUALLY_ABOVE || !layer::is_software(file, project));
        size > 0 && (is_above || self.is_named(file, project))
    }

    pub fn is_named(&self, file: &[u8], project: &[u8]) -> bool {
        self.globs.iter().any(|glob| matches(glob, file, project))
    }

    /// A mistyped pattern would let data into the bundle unnoticed.
    pub fn remarks_on_idle_patterns(&self, world: &World) -> impl Iterator<Item = String> {
        let read = || world.files.iter().filter(|(_, entry)| entry.content().is_some());
        let idle = self.globs.iter().filter(move |glob| !read().any(|(file, _)| matches(glob, file, &world.project)));
        idle.map(|glob| format!("the pattern `{}` matches no data file that the run read", glob.glob()))
    }
}

fn matches(glob: &GlobMatcher, file: &[u8], project: &[u8]) -> bool {
    let is_absolute = glob.glob().glob().starts_with('/');
    (is_absolute || !layer::is_software(file, project)) && path::is_covered(file, glob, project)
}

/// Reads `4GB`, `1.5 GiB`, `500M` or a number of bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim_end().to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * base.powi(power as i32)).round() as u64),
        _ => Err(Error::new(format!("`{text}` is not a size")).with_hint("write it as in 500MB, 4GB or 1.5GiB")),
    }
}

/// An input file whose content is not at hand.
#[derive(Clone, Debug, Serialize)]
pub struct Lack {
    /// Its component name, such as `file:data/train.bin`.
    pub name: String,
    #[serde(skip)]
    pub path: BString,
    pub digest: String,
    pub size: u64,
    /// As `TYPE/NAME`.
    pub package: Option<String>,
    pub version: Option<String>,
    /// No copy of the bundle holds it; otherwise a thin export left it out.
    pub digest_only: bool,
}

impl Lack {
    /// What `--with` calls it.
    pub fn place(&self) -> String {
        match super::component::Key::named(&self.name) {
            super::component::Key::Http(request) => request.split([' ', '?']).nth(1).unwrap_or("http:").into(),
            key => key.bare(),
        }
    }

    /// Its path, as it is shown.
    pub fn file(&self) -> String {
        super::component::Key::named(&self.name).bare()
    }
}

impl World {
    pub fn lacks(&self, is_lacking: impl Fn(&Entry, Blob) -> bool) -> Vec<Lack> {
        let lack = |(file, entry): (&BString, &Entry)| {
            let blob = entry.content().filter(|blob| is_lacking(entry, *blob))?;
            let package = entry.package.as_ref().and_then(|name| self.packages.get(name));
            Some(Lack {
                name: path::component_name(file, &self.project),
                path: file.clone(),
                digest: blob.digest.to_string(),
                size: blob.size,
                package: entry.package.clone(),
                version: package.map(|package| package.version.clone()),
                digest_only: entry.digest_only.is_some(),
            })
        };
        self.files.iter().filter_map(lack).collect()
    }

    pub fn lacking_downloads(&self, left_out: &HashSet<Blob>) -> Vec<Lack> {
        let mut lacking = left_out.clone();
        let downloads = self.http.iter().flat_map(|traffic| traffic.downloads());
        let lack = |(exchange, blob): (&Exchange, Blob)| Lack {
            name: exchange.request.key().to_string(),
            path: BString::default(),
            digest: blob.digest.to_string(),
            size: blob.size,
            package: None,
            version: None,
            digest_only: false,
        };
        downloads.filter(|(_, blob)| lacking.remove(blob)).map(lack).collect()
    }
}

impl Bundle {
    /// What a copy of this bundle without these objects lacks.
    pub fn lacks(&self, left_out: &HashSet<Blob>) -> Vec<Lack> {
        let is_lacking = |entry: &Entry, blob| entry.digest_only.is_some() || left_out.contains(&blob);
        self.world
            .iter()
            .flat_map(|world| [world.lacks(is_lacking), world.lacking_downloads(left_out)].concat())
            .collect()
    }

    /// The objects that a thin copy may leave out: those that only input files name, and downloads. Results stay,
    /// but for a file that is a download.
    pub fn omissible(&self) -> HashSet<Blob> {
        let mut blobs: HashSet<Blob> = self.input_files().filter_map(Entry::held_content).collect();
        for blob in self.streams_and_results() {
            blobs.remove(&blob);
        }
        let printed = HashSet::<Blob>::from_iter(self.runs.iter().flat_map(|run| [run.stdout, run.stderr]));
        blobs.extend(self.downloads().filter(|blob| !printed.contains(blob)));
        blobs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let sizes = ["4GB", "4 gb", "1.5GiB", "500M", "12", "0", "2 kB "].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [4_000_000_000, 4_000_000_000, 3 << 29, 500_000_000, 12, 0, 2000]);
        for text in ["", "GB", "-1MB", "1,5GB", "4 gigs", "inf", "1e9"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_limit_and_a_pattern_spare_the_software() {
        let rule = LargeData { above: Some(100), patterns: ["./raw/", "*.bin", "/opt/set"].map(String::from).into() };
        let large = rule.compile(USUALLY_ABOVE).unwrap();
        let is_large = |file: &str, size| large.include(file.as_bytes(), size, b"/p");
        assert!(is_large("/p/a", 101) && is_large("/p/raw/x/y", 1) && is_large("/mnt/a.bin", 1));
        assert!(is_large("/opt/set/a", 1) && is_large("/usr/share/model", USUALLY_ABOVE + 1));
        assert!(!is_large("/p/a", 100) && !is_large("/p/raw/empty", 0) && !is_large("/usr/lib/a.bin", 101));
    }
}
