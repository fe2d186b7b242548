//! Where TeX looks for a paper's files.

use std::path::{Path, PathBuf};

/// In the order in which pdflatex tries them, and then those of other engines.
const IMAGE_ENDINGS: [&str; 12] =
    ["", ".pdf", ".png", ".jpg", ".mps", ".jpeg", ".PDF", ".PNG", ".JPG", ".JPEG", ".eps", ".ps"];

pub struct Folders {
    main: PathBuf,
    /// Those that `\import` and `\subfile` add, the innermost last.
    pub imported: Vec<PathBuf>,
    /// Those of `\graphicspath`.
    pub graphics: Vec<String>,
}

impl Folders {
    pub fn new(main: &Path) -> Self {
        Self { main: main.into(), imported: Vec::new(), graphics: Vec::new() }
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let folders = self.imported.iter().rev().chain([&self.main]);
        folders.map(|folder| folder.join(name.trim_start_matches("./"))).find(|path| path.is_file())
    }

    pub fn find_source(&self, name: &str) -> Option<PathBuf> {
        self.find(&format!("{name}.tex")).or_else(|| self.find(name))
    }

    /// `command` is the one that includes it.
    pub fn find_image(&self, name: &str, command: &str) -> Option<PathBuf> {
        let endings: &[&str] = if command == "includesvg" { &["", ".svg"] } else { &IMAGE_ENDINGS };
        let folders = || [""].into_iter().chain(self.graphics.iter().map(String::as_str));
        endings.iter().find_map(|ending| folders().find_map(|folder| self.find(&format!("{folder}{name}{ending}"))))
    }
}
