//! Reads a paper as far as `check` needs: its files, its numbers and its figures, through the author's own macros.

use std::path::{Path, PathBuf};

use super::folders::Folders;
use super::macros::{IMAGE_COMMANDS, Macros, is_computed};
use super::source::{Cursor, clean};
use super::{Place, Problem, Report};
use crate::error::{Error, Result};
use crate::publish::numbers::latex::{DEFINE, meaning};
use crate::publish::text_file::read_text;

const MAX_DEPTH: usize = 64;
/// A macro may be nested in its own argument. Deeper than this, it loops on a condition that is not read.
const MAX_NESTING: usize = 3;
/// Bytes of files and expanded macros together.
const MAX_TEXT: usize = 256 << 20;

#[derive(Default)]
pub struct Paper {
    pub folder: PathBuf,
    pub uses: Vec<Use>,
    pub figures: Vec<Figure>,
    /// The files of LaTeX that it inputs. A run may have written some, as it does a table.
    pub inputs: Vec<Figure>,
    /// Each file of `evarc latex`, with its text.
    pub numbers_files: Vec<(PathBuf, String)>,
    pub report: Report,
}

pub struct Use {
    pub at: Place,
    pub command: String,
    /// `None` where only TeX can work it out.
    pub name: Option<String>,
}

pub struct Figure {
    pub at: Place,
    pub name: String,
    pub path: Option<PathBuf>,
}

#[derive(Clone)]
struct Line {
    at: Place,
    /// By `% evarc: ignore`.
    is_exempt: bool,
}

/// Leads from a line's number in the text that is being read to the line in the author's file.
type Lines<'a> = &'a dyn Fn(usize) -> Line;

struct Reader {
    paper: Paper,
    macros: Macros,
    folders: Folders,
    /// The files and macros that are being read, the outermost first.
    open: Vec<String>,
    is_in_preamble: bool,
    spent: usize,
}

pub fn read(file: &Path) -> Result<Paper> {
    if file.metadata().is_ok_and(|it| it.is_file() && it.len() == 0) {
        return Err(Error::new(format!("{} is empty", file.display())).with_hint("name the paper's main .tex file"));
    }
    let folder = file.parent().unwrap_or(file);
    let mut reader = Reader {
        paper: Paper { folder: folder.into(), ..Paper::default() },
        macros: Macros::new(&file.file_stem().unwrap_or_default().to_string_lossy()),
        folders: Folders::new(folder),
        open: Vec::new(),
        is_in_preamble: false,
        spent: 0,
    };
    reader.file(file)?;
    Ok(reader.paper)
}

impl Reader {
    fn file(&mut self, path: &Path) -> Result<()> {
        let text = read_text(path)?;
        let name = path.canonicalize()?.display().to_string();
        if self.open.contains(&name) {
            return Ok(());
        }
        if text.lines().any(|line| line.starts_with(DEFINE)) {
            if self.paper.numbers_files.iter().all(|(known, _)| known != path) {
                self.paper.numbers_files.push((path.into(), text));
            }
            return Ok(());
        }
        let (cleaned, file) = (clean(&text), path.display().to_string());
        let lines = |line| Line { at: Place { file: file.clone(), line }, is_exempt: cleaned.exempt.contains(&line) };
        self.scan(name, &cleaned.text, &lines)
    }

    /// The author's own macros may be in it. What a publisher's style includes is not the author's to answer for.
    fn package(&mut self, path: &Path) -> Result<()> {
        let figures = self.paper.figures.len();
        self.file(path)?;
        self.paper.figures.truncate(figures);
        Ok(())
    }

    fn scan(&mut self, name: String, text: &str, lines: Lines) -> Result<()> {
        self.spent += text.len() + 256;
        if self.open.len() >= MAX_DEPTH || self.spent > MAX_TEXT {
            let limits = format!("{MAX_DEPTH} levels or {} MiB", MAX_TEXT >> 20);
            return Err(Error::new(format!(
                "{}: the paper's files and macros unfold to more than {limits}",
                lines(1).at
            )));
        }
        self.open.push(name);
        let mut cursor = Cursor::new(text);
        while let Some(command) = cursor.command() {
            // A guard against a second input has `\endinput` behind a condition.
            let is_last = match command {
                "endinput" => !cursor.eat("\\fi") && !cursor.eat("\\else") && !cursor.eat("}"),
                "end" => cursor.eat("{document}"),
                _ => false,
            };
            if is_last {
                break;
            }
            self.command(command, &mut cursor, lines)?;
        }
        self.open.pop();
        Ok(())
    }

    fn command(&mut self, command: &str, cursor: &mut Cursor, lines: Lines) -> Result<()> {
        let first_line = cursor.line;
        // The comment may follow the last line of a command that takes several.
        let line = |cursor: &Cursor| {
            let Line { at, is_exempt } = lines(first_line);
            Line { at, is_exempt: is_exempt || lines(cursor.line).is_exempt }
        };
        match command {
            "documentclass" => self.is_in_preamble = true,
            "begin" => match cursor.group() {
                Some("document") => self.is_in_preamble = false,
                Some("overpic") => self.command("includegraphics", cursor, lines)?,
                Some(name) if name != command && self.macros.get(name).is_some() => {
                    self.command(name, cursor, lines)?
                }
                _ => {}
            },
            "iffalse" => cursor.skip_false_branch(),
            "if" if !cursor.eat("00") && cursor.eat("0") => cursor.skip_false_branch(),
            "IfFileExists" => {
                let name = self.macros.plain(cursor.argument());
                let branches = [(); 2].map(|()| {
                    cursor.eat("");
                    (cursor.line, cursor.argument())
                });
                let (first, branch) = branches[usize::from(self.folders.find_source(&name).is_none())];
                self.scan(command.into(), branch, &|number| lines(first + number - 1))?;
            }
            // pgfplots draws from a file of data. The same argument may be the data itself, or a macro that holds it.
            "addplot" | "pgfplotstableread" | "pgfplotstabletypeset" => {
                let _ = (cursor.eat("3"), cursor.eat("+"), cursor.option());
                if command != "addplot" || ["table", "file", "graphics"].iter().any(|source| cursor.eat(source)) {
                    cursor.skip_options();
                    let name = self.macros.plain(cursor.group().unwrap_or_default());
                    if let Some(path) = self.folders.find(&name) {
                        self.figure(name, Some(path), line(cursor));
                    }
                }
            }
            "epsfig" | "psfig" => {
                let mut keys = cursor.argument().split(',').filter_map(|key| key.split_once('='));
                if let Some((_, name)) = keys.find(|(key, _)| matches!(key.trim(), "file" | "figure")) {
                    let name = self.macros.plain(name.trim());
                    self.figure(name.clone(), self.folders.find_image(&name, command), line(cursor));
                }
            }
            "graphicspath" => {
                let mut folders = Cursor::new(cursor.argument());
                self.folders.graphics =
                    std::iter::from_fn(|| folders.group()).map(|it| self.macros.plain(it)).collect();
            }
            _ if IMAGE_COMMANDS.contains(&command) => {
                cursor.skip_options();
                let _keys = (command == "adjustimage").then(|| cursor.group());
                let name = self.macros.plain(cursor.argument());
                let path = self.folders.find_image(&name, command);
                self.figure(name, path, line(cursor));
            }
            "usepackage" | "RequirePackage" => {
                cursor.option();
                for package in self.macros.plain(cursor.argument()).split(',') {
                    if let Some(path) = self.folders.find(&format!("{}.sty", package.trim())) {
                        self.package(&path)?;
                    }
                }
            }
            "input" | "include" | "subfile" | "subfileinclude" | "InputIfFileExists" | "@input" | "@@input" => {
                let name = self.macros.plain(cursor.file_name());
                let folder = command.starts_with("subfile").then(|| Path::new(&name).parent()).flatten();
                let folder = folder.map(|folder| self.paper.folder.join(folder));
                self.input(name, folder, command == "InputIfFileExists", line(cursor))?;
            }
            "import" | "inputfrom" | "includefrom" | "subimport" | "subinputfrom" | "subincludefrom" => {
                cursor.eat("*");
                let base =
                    self.folders.imported.last().filter(|_| command.starts_with("sub")).unwrap_or(&self.paper.folder);
                let folder = base.join(self.macros.plain(cursor.argument()));
                let name = self.macros.plain(cursor.argument());
                self.input(name, Some(folder), false, line(cursor))?;
            }
            _ if meaning(command).is_some() => {
                let typed = cursor.argument();
                let name = Some(if is_computed(typed) { self.macros.plain(typed) } else { typed.into() })
                    .filter(|name| !is_computed(name));
                if let Line { at, is_exempt: false } = line(cursor) {
                    self.paper.uses.push(Use { at, command: command.into(), name });
                }
            }
            _ if self.macros.learn(command, cursor) => {}
            _ => {
                let Some(definition) = self.macros.get(command) else { return Ok(()) };
                let mut text = definition.expand(cursor, MAX_TEXT);
                if self.macros.ends_open(&text) {
                    text += cursor.arguments();
                }
                let line = line(cursor);
                if self.open.iter().filter(|open| *open == command).count() < MAX_NESTING {
                    self.scan(command.into(), &text, &|_| line.clone())?;
                }
            }
        }
        Ok(())
    }

    fn input(&mut self, name: String, folder: Option<PathBuf>, is_optional: bool, line: Line) -> Result<()> {
        let (outer, was_in_preamble) = (self.folders.imported.len(), self.is_in_preamble);
        self.folders.imported.extend(folder);
        match self.folders.find_source(&name) {
            // Plotting libraries write these, and only they are meant to read them.
            Some(path) if name.ends_with(".pgf") => self.figure(name, Some(path), line),
            Some(path) => {
                self.file(&path)?;
                let is_numbers = self.paper.numbers_files.iter().any(|(file, _)| *file == path);
                let input = Figure { at: line.at, name, path: Some(path) };
                self.paper.inputs.extend((!line.is_exempt && !is_numbers).then_some(input));
            }
            None if is_optional || line.is_exempt => {}
            // A preamble often inputs files that come with TeX.
            None if self.is_in_preamble => {
                self.paper.report.note(format!("{}: {name} is not beside the paper, and was not read", line.at))
            }
            None => self.paper.report.find(line.at, Problem::MissingFile, format!("there is no file {name}")),
        }
        self.folders.imported.truncate(outer);
        self.is_in_preamble &= was_in_preamble;
        Ok(())
    }

    fn figure(&mut self, name: String, path: Option<PathBuf>, Line { at, is_exempt }: Line) {
        match is_exempt {
            true => self.paper.report.exempt += 1,
            false => self.paper.figures.push(Figure { at, name, path }),
        }
    }
}
