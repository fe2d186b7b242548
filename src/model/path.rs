//! Paths as byte strings. Those of a world are absolute and have no `.`, `..` or doubled slash.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use globset::GlobMatcher;

/// The kernel follows no more links than this in one path.
pub const MOST_LINKS: usize = 40;

pub fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

pub fn of(path: &(impl AsRef<OsStr> + ?Sized)) -> &BStr {
    path.as_ref().as_bytes().as_bstr()
}

pub fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
}

/// What lies between its slashes, empty or not.
pub fn parts(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/')
}

pub fn is_normal(path: &[u8]) -> bool {
    path == b"/" || path.strip_prefix(b"/").is_some_and(|rest| parts(rest).all(is_name))
}

pub fn join(dir: &[u8], name: impl AsRef<[u8]>) -> BString {
    [dir.strip_suffix(b"/").unwrap_or(dir), name.as_ref()].join(&b'/').into()
}

/// `None` for the root.
pub fn parent(path: &[u8]) -> Option<&BStr> {
    let slash = path.rfind_byte(b'/').filter(|_| path != b"/")?;
    Some(path[..slash.max(1)].as_bstr())
}

/// The folders above `path`, nearest first.
pub fn ancestors(path: &[u8]) -> impl Iterator<Item = &BStr> {
    std::iter::successors(parent(path), |dir| parent(dir))
}

pub fn name(path: &[u8]) -> &BStr {
    parts(path).next_back().unwrap_or_default().as_bstr()
}

/// What follows the last dot of the name; empty for `.profile` and `Makefile`.
pub fn extension(path: &[u8]) -> &BStr {
    let name = name(path);
    match name.rfind_byte(b'.') {
        Some(dot) if dot > 0 => &name[dot + 1..],
        _ => BStr::new(""),
    }
}

/// `DIR/x.py` for `DIR/__pycache__/x.cpython-311.pyc`.
pub fn python_source(compiled: &[u8]) -> Option<BString> {
    let (dir, file) = compiled.strip_suffix(b".pyc")?.rsplit_once_str("__pycache__/")?;
    let is_cached = (dir.is_empty() || dir.ends_with(b"/")) && !file.contains(&b'/');
    let (module, _) = file.split_once_str(".").filter(|_| is_cached)?;
    Some([dir, module, b".py"].concat().into())
}

/// The rest of `path` if it is `dir` (then empty) or lies below it.
pub fn below<'a>(path: &'a [u8], dir: &[u8]) -> Option<&'a BStr> {
    match path.strip_prefix(dir.strip_suffix(b"/").unwrap_or(dir))? {
        [] => Some(BStr::new("")),
        [b'/', rest @ ..] => Some(rest.as_bstr()),
        _ => None,
    }
}

pub fn is_within(path: &[u8], dir: impl AsRef<[u8]>) -> bool {
    below(path, dir.as_ref()).is_some()
}

/// The entries of a map that lie below `dir`.
pub fn range_below<'a, T>(
    map: &'a BTreeMap<BString, T>,
    dir: &[u8],
) -> impl Iterator<Item = (&'a BString, &'a T)> + use<'a, T> {
    let prefix = join(dir, "");
    map.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix)).filter(|(path, _)| *path != "/")
}

/// What lies there is the machine's own, and no part of a world's files.
pub fn is_kernel(path: &[u8]) -> bool {
    is_within(path, "/proc") || is_within(path, "/sys") || path.starts_with(b"/dev/") && !is_within(path, "/dev/shm")
}

pub fn has_component(path: &[u8], names: &[&str]) -> bool {
    parts(path).any(|part| names.iter().any(|name| part == name.as_bytes()))
}

/// Resolves `path` against `base` by its text alone, as if no part were a link.
pub fn absolute(base: &[u8], path: &[u8]) -> BString {
    let mut result = BString::from(if path.starts_with(b"/") { b"/" } else { base });
    for part in parts(path) {
        match part {
            b"" | b"." => {}
            b".." => result = parent(&result).unwrap_or(result.as_bstr()).to_owned(),
            _ => result = join(&result, part),
        }
    }
    result
}

/// For the calls that take a folder's descriptor.
pub fn relative(path: &[u8]) -> &[u8] {
    match path {
        b"/" => b".",
        _ => path.strip_prefix(b"/").unwrap_or(path),
    }
}

/// Where an absolute path leads, given the target of each link on the way. `None` in a loop.
pub fn resolve(path: &[u8], link_at: impl Fn(&[u8]) -> Option<BString>) -> Option<BString> {
    let parts = |path: &[u8]| Vec::from_iter(path.rsplit_str("/").map(BString::from));
    let (mut ahead, mut current, mut links) = (parts(path), BString::from("/"), 0);
    while let Some(name) = ahead.pop() {
        let next = absolute(&current, &name);
        match link_at(&next) {
            Some(_) if links == MOST_LINKS => return None,
            Some(target) => {
                links += 1;
                ahead.extend(parts(&target));
                if target.starts_with(b"/") {
                    current = "/".into();
                }
            }
            None => current = next,
        }
    }
    Some(current)
}

/// Such as `file:data/train.csv`.
pub fn component_name(path: &[u8], project: &[u8]) -> String {
    super::component::Key::File(portable(path, project).into()).to_string()
}

/// The portable form, as text.
pub fn shown(path: &[u8], project: &[u8]) -> String {
    text(portable(path, project))
}

/// The form used in component names: relative inside the project, else absolute.
pub fn portable<'a>(path: &'a [u8], project: &[u8]) -> &'a BStr {
    match below(path, project) {
        Some(rest) if rest.is_empty() => BStr::new("."),
        Some(rest) => rest,
        None => path.as_bstr(),
    }
}

/// Whether a pattern, absolute or from the project's root, matches the file or a folder above it.
pub fn is_covered(file: &[u8], pattern: &GlobMatcher, project: &[u8]) -> bool {
    let is_absolute = pattern.glob().glob().starts_with('/');
    let is_match = |at: &[u8]| pattern.is_match(text(if is_absolute { at } else { portable(at, project) }));
    is_match(file) || ancestors(file).any(|dir| is_match(dir))
}

/// Bytes as text. What is not UTF-8 becomes `\xNN`, so that two such names stay apart.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sibling_with_a_longer_name_is_not_within() {
        assert!(is_within(b"/a/b", "/a") && is_within(b"/a", "/a") && is_within(b"/a", "/"));
        assert!(!is_within(b"/ab", "/a"));
    }

    #[test]
    fn only_plain_absolute_paths_are_normal() {
        assert!(is_normal(b"/") && is_normal(b"/a/-b\n\xff"));
        for path in ["", "a", "/a/", "/a//b", "/a/../b", "/./a", "/a\0"] {
            assert!(!is_normal(path.as_bytes()), "{path:?}");
        }
    }

    #[test]
    fn climbing_stops_at_the_root() {
        assert_eq!(absolute(b"/a", b"../../b/./c"), "/b/c");
        assert_eq!(ancestors(b"/a/b").collect::<Vec<_>>(), ["/a", "/"]);
    }
}
