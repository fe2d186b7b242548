//! The file that a LaTeX paper inputs.
//!
//! The macros expand fully, so that a number survives running heads, bookmarks and `\MakeUppercase`. Each entry is
//! one `\evarc@define{KIND}{NAME}{LONG NAME}{{FORM}...}`, which `check` reads back. It also answers to its name
//! in capitals, since some classes put a title through `\uppercase` before they expand it. A name is
//! first tried with the paper's own macros in it expanded, where the LaTeX is new enough (2020) to do that safely.

use super::origin::Origin;
use super::tex_text::{argument, line};
use super::{FORMS, Line, Numbers, Piece, Table, WRITTEN_BY};

pub use super::tex_text::key;

const MACROS: &str = include_str!("macros.tex");
pub const DEFINE: &str = r"\evarc@define";
/// A tabular cannot break, and what runs off its page is lost.
const ROWS_ON_A_PAGE: usize = 40;
const BUNDLE_FORMS: [&str; 3] = ["id", "shortid", "appendix"];

/// What a macro can name.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// `number`, `table` or `bundle`.
    pub kind: String,
    /// Alone, and after the name of its bundle.
    pub names: [String; 2],
    /// As LaTeX; empty where it has no such form.
    pub forms: Vec<String>,
}

/// The kind of entry that `\NAME` takes, and the place of its form there.
pub fn meaning(name: &str) -> Option<(&'static str, usize)> {
    let form = name.strip_prefix("evarc")?;
    let among = |kind, forms: &[&str]| Some((kind, forms.iter().position(|it| *it == form)?));
    among("number", &FORMS).or_else(|| among("bundle", &BUNDLE_FORMS)).or_else(|| among("table", &["table"]))
}

pub fn write(numbers: &Numbers, origin: &Origin) -> String {
    let mut body = format!("% {WRITTEN_BY}: `evarc check` compares it with the bundle.\n");
    body += &format!("\\begingroup\\makeatletter\\endlinechar=-1\\relax\n{MACROS}");
    for Entry { kind, names: [name, long_name], forms } in entries(numbers, origin.prefix.as_deref()) {
        let forms: String = forms.iter().map(|form| format!("{{{form}}}")).collect();
        body += &format!("{DEFINE}{{{kind}}}{{{name}}}{{{long_name}}}{{{forms}}}\n");
    }
    origin.seal(numbers, &(body + "\\endgroup\n"))
}

/// With a prefix, an entry has its long name only, and so leaves the short one to another bundle.
fn entries(numbers: &Numbers, prefix: Option<&str>) -> Vec<Entry> {
    let entry = |kind: &str, name: &str, forms| {
        let owner = prefix.unwrap_or(&numbers.name);
        let long_name = argument(&if name.is_empty() { owner.into() } else { format!("{owner}:{name}") });
        let name = if prefix.is_some() { long_name.clone() } else { argument(name) };
        Entry { kind: kind.into(), names: [name, long_name], forms }
    };
    let figures = numbers.figures.iter().chain(&numbers.aliases).map(|figure| {
        let forms = figure.forms.iter().map(|form| form.as_deref().map(line).unwrap_or_default());
        entry("number", &figure.name, forms.collect())
    });
    let tables = numbers.tables.iter().map(|it| entry("table", &it.name, vec![table(it)]));
    let id = line(&[Piece::Code(numbers.id.to_string())]);
    let bundle = entry("bundle", "", vec![id, numbers.id.short(), appendix(&numbers.appendix)]);
    figures.chain(tables).chain([bundle]).collect()
}

fn table(table: &Table) -> String {
    let cell = |row: usize, column: usize| match line(&table.rows[row][column]) {
        text if table.bold.contains(&(row, column)) => format!("{{\\bfseries\\boldmath {text}}}"),
        text => text,
    };
    let row = |row: usize| Vec::from_iter((0..table.rows[row].len()).map(|it| cell(row, it))).join(" & ") + "\\\\\n";
    let columns = "l".repeat(table.labels) + &"r".repeat(table.rows[0].len() - table.labels);
    let heading = row(0);
    let part = |rows: &[usize]| {
        let body: String = rows.iter().copied().map(row).collect();
        format!("\\evarcfit{{\\begin{{tabular}}{{{columns}}}\\hline\n{heading}\\hline\n{body}\\hline\\end{{tabular}}}}")
    };
    Vec::from_iter(1..table.rows.len())
        .chunks(ROWS_ON_A_PAGE)
        .map(part)
        .collect::<Vec<_>>()
        .join("\\endgraf\\medskip\n")
}

fn appendix(topics: &[(&str, Vec<Line>)]) -> String {
    let item = |(topic, lines): &(&str, Vec<Line>)| {
        format!("\\item[{topic}] {}\n", lines.iter().map(|it| line(it)).collect::<Vec<_>>().join("\\newline\n"))
    };
    format!("\\begin{{description}}\\raggedright\n{}\\end{{description}}", topics.iter().map(item).collect::<String>())
}
