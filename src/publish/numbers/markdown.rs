//! Markdown has no macros, so this is a page to include or to link to.

use std::collections::HashSet;

use super::{Line, Numbers, Piece, WRITTEN_BY, unicode};

pub fn write(numbers: &Numbers) -> String {
    let word = |word: &str| vec![Piece::Text(word.into())];
    let mut page = format!("<!-- {WRITTEN_BY}. -->\n\n# {}\n", line(&word(&numbers.name)));
    if !numbers.figures.is_empty() {
        let rows = numbers.figures.iter().map(|figure| {
            let mut value = figure.forms[0].clone().unwrap_or_else(|| word("no value"));
            value.extend(figure.note.iter().map(|note| Piece::Text(format!(" ({note})"))));
            vec![word(&figure.name), value, figure.forms[1].clone().unwrap_or_default()]
        });
        let rows: Vec<_> = [["name", "value", "interval"].map(word).into()].into_iter().chain(rows).collect();
        page += &format!("\n## Numbers\n\n{}", table(&rows, 1, &HashSet::new()));
    }
    if let Some(results) = numbers.tables.first() {
        page += &format!("\n## Results\n\n{}", table(&results.rows, results.labels, &results.bold));
    }
    page += "\n## Artifact\n\n";
    for (topic, lines) in &numbers.appendix {
        page += &format!("- **{topic}.** {}\n", lines.iter().map(|it| line(it)).collect::<Vec<_>>().join("; "));
    }
    page
}

fn table(rows: &[Vec<Line>], labels: usize, bold: &HashSet<(usize, usize)>) -> String {
    let cell = |row: usize, column: usize| match line(&rows[row][column]) {
        text if bold.contains(&(row, column)) => format!("**{text}**"),
        text => text,
    };
    let row =
        |row: usize| format!("| {} |\n", Vec::from_iter((0..rows[row].len()).map(|it| cell(row, it))).join(" | "));
    let rule: String = (0..rows[0].len()).map(|column| if column < labels { "---|" } else { "--:|" }).collect();
    format!("{}|{rule}\n{}", row(0), (1..rows.len()).map(row).collect::<String>())
}

fn line(line: &[Piece]) -> String {
    unicode(line, escape, code)
}

pub fn escape(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    let is_in_word =
        |at: usize| at > 0 && [at - 1, at + 1].iter().all(|at| letters.get(*at).is_some_and(|it| it.is_alphanumeric()));
    let escaped = letters.iter().enumerate().map(|(at, letter)| match letter {
        '_' if is_in_word(at) => "_".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '$' | '~' | '^' | '{' | '}' | '@' => format!("\\{letter}"),
        _ => letter.to_string(),
    });
    escaped.collect()
}

fn code(text: &str) -> String {
    let fence = "`".repeat(1 + text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0));
    let gap = if text.contains('`') { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}
