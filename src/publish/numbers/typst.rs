//! A Typst module. All that comes from the bundle is in string literals, which Typst never reads as markup.

use super::{FORMS, Line, Numbers, Piece, WRITTEN_BY, unicode};

const LOOKUP: &str = r#"
#let evarc-form(name, form) = {
  assert(name in evarc-figures, message: "evarc: there is no number named `" + name + "`")
  let found = evarc-figures.at(name).at(form)
  assert(found != none, message: "evarc: `" + name + "` has no such form, or no value")
  found
}
#let evarc-table(..quantity) = {
  let name = quantity.pos().at(0, default: "")
  assert(name in evarc-tables, message: "evarc: there is no table of `" + name + "`")
  let (labels, rows) = evarc-tables.at(name)
  table(
    columns: rows.first().len(),
    align: (x, _) => if x < labels { left } else { right },
    stroke: none,
    table.hline(), table.header(..rows.first()), table.hline(), ..rows.slice(1).flatten(), table.hline(),
  )
}
"#;

pub fn write(numbers: &Numbers) -> String {
    let mut file = format!("// {WRITTEN_BY}. Use: #import \"FILE\": *, then #evarc(\"NAME\").\n");
    file += &format!("#let evarc-id = \"{}\"\n#let evarc-short-id = \"{}\"\n", numbers.id, numbers.id.short());
    file += "#let evarc-figures = (:\n";
    for figure in numbers.figures.iter().chain(&numbers.aliases) {
        let forms = figure.forms.iter().map(|form| form.as_deref().map_or("none".into(), line));
        file += &format!("  {}: {},\n", string(&figure.name), array(forms));
    }
    file += ")\n#let evarc-tables = (:\n";
    for table in &numbers.tables {
        let cell = |row: usize, column: usize| match line(&table.rows[row][column]) {
            text if table.bold.contains(&(row, column)) => format!("strong({text})"),
            text => text,
        };
        let row = |row: usize| format!("\n    {}", array((0..table.rows[row].len()).map(|column| cell(row, column))));
        let rows = (0..table.rows.len()).map(row);
        file += &format!("  {}: ({}, {}),\n", string(&table.name), table.labels, array(rows));
    }
    file += &format!("){LOOKUP}");
    for (index, form) in FORMS.iter().enumerate() {
        let name = format!("evarc-{form}");
        file += &format!("#let {}(name) = evarc-form(name, {index})\n", name.trim_end_matches('-'));
    }
    file += "#let evarc-appendix = terms(\n";
    for (topic, lines) in &numbers.appendix {
        let lines = lines.iter().map(content).collect::<Vec<_>>().join(" + linebreak() + ");
        file += &format!("  terms.item({}, {lines}),\n", string(topic));
    }
    file + ")\n"
}

fn line(line: &[Piece]) -> String {
    string(&unicode(line, str::to_owned, str::to_owned))
}

fn content(pieces: &Line) -> String {
    let piece = |piece: &Piece| {
        format!(
            "{}({})",
            if matches!(piece, Piece::Code(_)) { "raw" } else { "text" },
            line(std::slice::from_ref(piece))
        )
    };
    pieces.iter().map(piece).collect::<Vec<_>>().join(" + ")
}

fn array(items: impl Iterator<Item = String>) -> String {
    format!("({})", items.map(|item| item + ", ").collect::<String>().trim_end())
}

fn string(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => letter.escape_unicode().to_string(),
        _ => letter.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
