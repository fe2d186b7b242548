//! The bundle file at a path: the file itself, or the one that is attached to a PDF.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Seek;
use std::path::Path;

use super::find::Source;
use super::{Found, Staging};
use crate::error::Result;
pub(super) use crate::formats::pdf::split_choice;
use crate::formats::pdf::{self, Attachment, Pdf};

impl Staging {
    /// The path, if `resolve` takes this for a file and not for a kept bundle.
    pub fn file_named<'a>(&self, what: &'a OsStr) -> Result<Option<&'a Path>> {
        Ok(if let Source::File(path) = self.store().source(what)? { Some(path) } else { None })
    }

    pub fn open_bundle_file(&self, path: &Path) -> Result<File> {
        let (path, choice) = split_choice(path);
        if !pdf::is_at(path) {
            return Ok(File::open(path)?);
        }
        let pdf = Pdf::read(path)?;
        self.open_attachment(&pdf, &pdf.choose(choice)?)
    }

    pub fn open_attachment(&self, pdf: &Pdf, attachment: &Attachment) -> Result<File> {
        let mut file = self.store().layout.unlinked_file()?;
        pdf.extract(attachment, &mut file)?;
        file.rewind()?;
        Ok(file)
    }

    /// A bundle file that has no name.
    pub fn exported(&self, found: &Found) -> Result<File> {
        let path = self.store().layout.temporary_file()?.into_temp_path();
        self.export(found, &path)?;
        Ok(File::open(&path)?)
    }
}
