//! Where the C library looks for a time zone or a locale.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

const ZONE_FOLDER: &str = "/usr/share/zoneinfo";
pub const LOCALE_FOLDER: &str = "/usr/lib/locale";
const LOCALE_ARCHIVE: &str = "/usr/lib/locale/locale-archive";

/// The files or folders of which one must be there for this value to take effect. `None` if it needs none.
pub fn files_for(variable: &[u8], value: &[u8]) -> Option<Vec<PathBuf>> {
    let value = value.to_str().ok()?.trim_start_matches(':');
    let is_name = !value.is_empty() && !value.starts_with('/') && !value.contains("..");
    match variable {
        _ if !is_name => None,
        b"TZ" => {
            let file = Path::new(ZONE_FOLDER).join(value);
            // A rule such as `EST5` needs no file, and neither does UTC.
            let is_zone = file.is_file() || value.contains('/') && !value.contains(',');
            (is_zone && value != "UTC").then(|| vec![file])
        }
        _ if variable == b"LANG" || variable.starts_with(b"LC_") => {
            (!matches!(value, "C" | "POSIX")).then(|| locale_files(value))
        }
        _ => None,
    }
}

/// `de_DE.UTF-8` is kept under that name or as `de_DE.utf8`, in a folder or in the archive.
pub fn locale_files(locale: &str) -> Vec<PathBuf> {
    let plain = |(language, encoding): (&str, &str)| format!("{language}.{}", encoding.replace('-', "").to_lowercase());
    let name = locale.split_once('.').map_or(locale.into(), plain);
    let is_archived = std::fs::read(LOCALE_ARCHIVE).is_ok_and(|archive| archive.contains_str(format!("\0{name}\0")));
    [locale, &name]
        .map(|name| Path::new(LOCALE_FOLDER).join(name))
        .into_iter()
        .chain(is_archived.then(|| LOCALE_ARCHIVE.into()))
        .collect()
}
