//! The only place that writes to the standard streams.

use std::io::{ErrorKind, Write};
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::Progress;
use crate::error::{Context, Error, Result};
use crate::model::Verdict;
use crate::model::judgement::Note;
use crate::session::Watcher;
use crate::text::{safe, safe_lines};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const ROWS_SHOWN: usize = 12;
const LABEL_WIDTH: usize = 12;

pub struct Output {
    pub json: bool,
    progress: Arc<Progress>,
}

/// Text for people. All that goes into it is made safe for a terminal.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.styled(Style::new(), text);
    }

    pub fn styled(&mut self, style: Style, text: impl AsRef<str>) {
        self.0 += &format!("{style}{}{style:#}\n", safe(text.as_ref()));
    }

    pub fn row(&mut self, style: Style, label: &str, text: impl AsRef<str>) {
        self.0 += &format!("{style}{:LABEL_WIDTH$}{style:#} {}\n", safe(label), safe(text.as_ref()));
    }

    /// The first few under one label, and how many more there are.
    pub fn rows(&mut self, style: Style, label: &str, texts: impl IntoIterator<Item = String>) {
        let mut texts = texts.into_iter();
        texts.by_ref().take(ROWS_SHOWN).for_each(|text| self.row(style, label, text));
        self.rows_left_out(style, label, texts.count());
    }

    pub fn rows_left_out(&mut self, style: Style, label: &str, count: usize) {
        if count > 0 {
            self.row(style, label, format!("{count} more; --json lists them"));
        }
    }

    pub fn notes(&mut self, notes: &[Note]) {
        for note in notes {
            self.row(DOUBTFUL, "note", &note.text);
            if let Some(hint) = &note.hint {
                self.row(BOLD, "hint", hint);
            }
        }
    }

    /// Columns that line up.
    pub fn table(&mut self, heading: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table.add_row(heading.iter().map(|cell| safe(cell.as_ref())).collect::<Vec<_>>());
        table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| safe(cell)).collect::<Vec<_>>()));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        for (index, line) in table.lines().enumerate() {
            self.styled(if index == 0 { BOLD } else { Style::new() }, line.trim_end());
        }
    }
}

pub fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Identical | Verdict::Reproduced | Verdict::Consistent => GOOD,
        Verdict::Diverged => BAD,
        Verdict::Inconclusive => DOUBTFUL,
        Verdict::Incomparable | Verdict::Unjudged => DIM,
    }
}

impl Output {
    pub fn new(json: bool, progress: Arc<Progress>) -> Self {
        Self { json, progress }
    }

    /// Prints the report as JSON if that was asked for, else what `write` makes of it.
    pub fn show(&self, report: &impl Serialize, write: impl FnOnce(&mut Page)) -> Result<()> {
        if self.json {
            return self.copy(&mut json(report)?.as_bytes());
        }
        self.progress.clear();
        let mut page = Page::default();
        write(&mut page);
        unless_closed(anstream::stdout().write_all(page.0.as_bytes()))
    }

    /// The bytes as they are.
    pub fn copy(&self, content: &mut dyn std::io::Read) -> Result<()> {
        self.progress.clear();
        let mut stdout = std::io::stdout().lock();
        unless_closed(std::io::copy(content, &mut stdout).and_then(|_| stdout.flush()))
    }

    /// A line on standard error, for when standard output belongs to someone else.
    pub fn remark(&self, text: &str) {
        self.progress.remark(text);
    }

    pub fn error(&self, error: &Error) {
        self.progress.clear();
        let hint = error.hint().map(|hint| format!("{BOLD}hint:{BOLD:#} {}\n", safe_lines(hint))).unwrap_or_default();
        let _ = anstream::stderr()
            .write_all(format!("{BAD}error:{BAD:#} {}\n{hint}", safe_lines(&error.to_string())).as_bytes());
        if self.json {
            let _ = self.show(&serde_json::json!({ "error": error.to_string(), "hint": error.hint() }), |_| {});
        }
    }
}

pub fn remark(text: &str) {
    let _ = anstream::stderr().write_all(format!("{DIM}evarc:{DIM:#} {}\n", safe(text)).as_bytes());
}

/// JSON allows a few control characters unescaped that a terminal would act on.
fn json(report: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(report).map_err(|error| Error::new(error.to_string()))?;
    let mut escaped = String::with_capacity(text.len() + 1);
    for character in text.chars().chain(['\n']) {
        match character {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    Ok(escaped)
}

/// A reader that has seen enough, as `head` has, is no failure.
fn unless_closed(result: std::io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot print the result"),
    }
}
