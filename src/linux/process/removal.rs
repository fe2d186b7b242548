//! Removes what a run left, whatever modes it gave to it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

/// Also where it holds folders that are read-only or of mode 000.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    let mut ahead = vec![top.to_owned()];
    while let Some(dir) = ahead.pop() {
        if fs::symlink_metadata(&dir).is_ok_and(|found| found.is_dir()) {
            fs::set_permissions(&dir, fs::Permissions::from_mode(0o700))?;
            let folders =
                fs::read_dir(&dir)?.flatten().filter(|found| found.file_type().is_ok_and(|kind| kind.is_dir()));
            ahead.extend(folders.map(|found| found.path()));
        }
    }
    match fs::remove_dir_all(top) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// A file, a link, a tree or nothing.
pub fn remove_any(place: &Path) -> io::Result<()> {
    match fs::symlink_metadata(place) {
        Ok(found) if !found.is_dir() => fs::remove_file(place),
        _ => remove_tree(place),
    }
}
