//! The first line of a LaTeX numbers file, which says where its numbers came from.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Numbers, Style};
use crate::error::Result;
use crate::formats::pdf::split_choice;
use crate::model::{Digest, is_default};
use crate::publish::anonymous;
use crate::session::Workspace;
use crate::store::Found;

const MARK: &str = "% evarc numbers ";

/// How the author named the bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// From the folder of the numbers file.
    File(String),
    /// In the store: the numbers follow its newest recording.
    Name(String),
    /// The author wants this recording and no later one.
    Id,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    pub prefix: Option<String>,
    /// The id of the recording, where the numbers are those of its anonymous bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anonymous_of: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub style: Style,
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub origin: Origin,
    /// Of the rest of the file.
    sum: String,
}

impl Source {
    /// `typed` led to the bundle `id`.
    pub fn of(workspace: &Workspace, typed: &OsStr, id: Digest, numbers_file: &Path) -> Result<Self> {
        let (text, (file, choice)) = (typed.to_string_lossy(), split_choice(Path::new(typed)));
        if workspace.staging.file_named(typed)?.is_some() {
            let path = relative(file, numbers_file).unwrap_or_else(|| file.file_name().unwrap_or_default().into());
            return Ok(Self::File(format!(
                "{}{}",
                path.display(),
                choice.map(|name| format!("#{name}")).unwrap_or_default()
            )));
        }
        let name = workspace.store.log()?.into_iter().find(|logged| logged.id == id).map(|logged| logged.name);
        Ok(name.filter(|name| *name == text || text == "latest").map_or(Self::Id, Self::Name))
    }
}

/// `None` where the two lie so far apart that the path would tell of the author's machine.
fn relative(file: &Path, numbers_file: &Path) -> Option<PathBuf> {
    let folder_of = |file: &Path| std::path::absolute(file).ok()?.parent()?.canonicalize().ok();
    let (from, to) = (folder_of(numbers_file)?, folder_of(file)?);
    let (up, shared) = from.ancestors().enumerate().find(|(_, folder)| to.starts_with(folder))?;
    let path: PathBuf = std::iter::repeat_n(Component::ParentDir, up).collect();
    shared.parent()?;
    Some(path.join(to.strip_prefix(shared).ok()?).join(file.file_name()?))
}

impl Origin {
    pub fn as_published(&self, workspace: &Workspace, found: Found) -> Result<Found> {
        if self.anonymous_of.is_none() { Ok(found) } else { Ok(anonymous::draft(workspace, &found, &[])?.found) }
    }

    pub(super) fn seal(&self, numbers: &Numbers, body: &str) -> String {
        let header =
            Header { id: numbers.id.to_string(), name: numbers.name.clone(), origin: self.clone(), sum: sum(body) };
        let json = serde_json::to_string(&header).unwrap_or_default();
        // TeX refuses some characters even in a comment.
        let ascii = json.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => char::from(byte).into(),
            _ => format!("\\u{unit:04x}"),
        });
        format!("{MARK}{}\n{body}", ascii.collect::<String>())
    }
}

impl Header {
    /// With whether the rest of the file is as it was written.
    pub fn of(text: &str) -> Option<(Self, bool)> {
        let (before, rest) = text.split_once(MARK)?;
        let (line, body) = rest.split_once('\n')?;
        let header: Self = serde_json::from_str(line).ok()?;
        let is_intact =
            header.sum == sum(body) && before.lines().all(|line| line.trim().is_empty() || line.starts_with('%'));
        Some((header, is_intact))
    }
}

/// Editors and git may change the white space at the ends of lines.
fn sum(body: &str) -> String {
    Digest::of_parts(body.trim_end().lines().map(str::trim_end)).short()
}
