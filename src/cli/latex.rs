use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::output::DOUBTFUL;
use super::{Context, Status};
use crate::error::Result;
use crate::publish::numbers::origin::{Origin, Source};
use crate::publish::numbers::{Figure, Language, Numbers, Style};
use crate::publish::target::{self, Kind};
use crate::store::write_atomically;
use crate::text::count;

const SHOWN: usize = 12;
const AFTER_HELP: &str = r"After \input{numbers}, a paper can use:
  \evarc{NAME}       a value, claim or constant, or a mean such as \evarc{time(gzip, novel)}
  \evarcinterval{NAME}, \evarclow{NAME}, \evarchigh{NAME}, \evarcmargin{NAME}
  \evarcnumber{NAME} bare, in seconds or bytes;  \evarcpercent{NAME} times 100
  \evarctable{}      all results;  \evarctable{QUANTITY} instances by subjects
  \evarcid{}, \evarcshortid{}, \evarcappendix{}
With several bundles, write \evarc{BUNDLE:NAME} and \evarcid{BUNDLE}.";

/// Write the numbers of a bundle for a paper in LaTeX, Typst or Markdown
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    bundle: OsString,
    /// The file to write: numbers.tex, numbers.typ or numbers.md
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Define PREFIX:NAME only, so that no name clashes with another bundle's
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: Option<String>,
    /// Give the id and the appendix of the bundle that `export --anonymous` and `attach --anonymous` make
    #[arg(long)]
    anonymous: bool,
    /// In tables, follow each mean by its standard deviation, in place of its margin
    #[arg(long)]
    std: bool,
    /// In tables, give every number this many decimals
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=12))]
    decimals: Option<u8>,
    /// In tables, set the best mean on each instance in bold
    #[arg(long)]
    bold_best: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    target::check(&args.output, Kind::Numbers)?;
    let workspace = context.workspace()?;
    let found = workspace.resolve(&args.bundle)?;
    let source = Source::of(&workspace, &args.bundle, found.id, &args.output)?;
    let style = Style { deviation: args.std, decimals: args.decimals, bold: args.bold_best };
    let anonymous_of = args.anonymous.then(|| found.id.to_string());
    let origin = Origin { source, prefix: args.prefix, anonymous_of, style };
    let found = origin.as_published(&workspace, found)?;
    let (numbers, language) = (Numbers::of(&found, style)?, Language::of(&args.output));
    let text = numbers.write(language, &origin)?;
    write_atomically(&args.output, |mut file| Ok(file.write_all(text.as_bytes())?))?;

    let prefix = origin.prefix.map(|prefix| format!("{prefix}:")).unwrap_or_default();
    let name = |figure: &Figure| format!("{prefix}{}", figure.name);
    let listed =
        |it: &Figure| json!({ "name": name(it), "text": it.plain(0), "interval_text": it.plain(1), "note": it.note });
    let file = args.output.to_string_lossy();
    let report = json!({
        "id": found.id.to_string(),
        "name": numbers.name,
        "file": file,
        "format": language,
        "numbers": numbers.figures.iter().map(listed).collect::<Vec<_>>(),
    });
    context.out.show(&report, |page| {
        let figures = &numbers.figures;
        page.line(format!(
            "wrote {} of {} ({}) to {file}",
            count(figures.len(), "number"),
            numbers.name,
            found.id.short()
        ));
        if figures.is_empty() {
            return page.row(DOUBTFUL, "note", "it holds no measurements: record with --metric, -n or an evarc.toml");
        }
        let row =
            |it: &Figure| vec![name(it), it.plain(0).unwrap_or("no value".into()), it.plain(1).unwrap_or_default()];
        page.table(&["name", "value", "interval"], figures.iter().take(SHOWN).map(row));
        if figures.len() > SHOWN {
            page.line(format!("and {} more; --json lists them", figures.len() - SHOWN));
        }
        for (figure, note) in figures.iter().filter_map(|it| Some((it, it.note.as_ref()?))).take(SHOWN) {
            page.row(DOUBTFUL, "note", format!("{}: {note}", name(figure)));
        }
    })?;
    Ok(Status::Yes)
}
