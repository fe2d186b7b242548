//! The author's own macros, since a number or a figure is often behind one.

use std::collections::HashMap;
use std::rc::Rc;

use super::source::Cursor;
use crate::publish::numbers::latex::meaning;

/// Of the macros in one name.
const MOST_EXPANSIONS: usize = 64;
pub const IMAGE_COMMANDS: [&str; 8] = [
    "includegraphics",
    "includepdf",
    "pgfimage",
    "includesvg",
    "adjincludegraphics",
    "adjustimage",
    "epsffile",
    "epsfbox",
];

/// Those that are defined so far, by name.
pub struct Macros(HashMap<String, Rc<Macro>>);

pub struct Macro {
    arguments: usize,
    /// That of an optional first argument.
    default: Option<String>,
    body: String,
}

impl Macros {
    pub fn new(job_name: &str) -> Self {
        Self([("jobname".into(), Rc::new(Macro::of_text(job_name)))].into())
    }

    pub fn get(&self, name: &str) -> Option<Rc<Macro>> {
        self.0.get(name).cloned()
    }

    /// Reads what follows `command` if that defines a macro, and says whether it does.
    pub fn learn(&mut self, command: &str, cursor: &mut Cursor) -> bool {
        let Some((name, definition)) = Macro::definition(command, cursor) else { return false };
        // The internals of a package take their arguments in ways that only TeX can follow.
        if !name.contains('@') {
            self.0.insert(name.into(), Rc::new(definition));
        }
        true
    }

    /// Whether its last command takes an argument from what follows, as after `\def\plot{\includegraphics[scale=2]}`.
    pub fn ends_open(&self, text: &str) -> bool {
        let mut cursor = Cursor::new(text);
        while let Some(command) = cursor.command() {
            if names_something(command) || self.0.get(command).is_some_and(|it| it.arguments > 0) {
                cursor.skip_options();
                if cursor.rest().trim().is_empty() {
                    return true;
                }
            }
        }
        false
    }

    /// A file's name with the author's macros filled in, and without the braces and quotes that shield parts of it.
    pub fn plain(&self, argument: &str) -> String {
        let mut text = argument.to_owned();
        for _ in 0..MOST_EXPANSIONS {
            let mut cursor = Cursor::new(&text);
            let (Some(start), Some(command)) = (text.find('\\'), cursor.command()) else { break };
            let filled = match self.0.get(command) {
                Some(definition) => definition.expand(&mut cursor, 4096),
                None if matches!(command, "detokenize" | "string") => String::new(),
                None => break,
            };
            text = format!("{}{filled}{}", &text[..start], cursor.rest().trim_start());
        }
        text.lines().map(str::trim).collect::<String>().replace(['{', '}', '"'], "")
    }
}

impl Macro {
    fn of_text(body: &str) -> Self {
        Self { arguments: 0, default: None, body: body.into() }
    }

    fn definition<'a>(command: &str, cursor: &mut Cursor<'a>) -> Option<(&'a str, Self)> {
        let name = |cursor: &mut Cursor<'a>| cursor.argument().trim().trim_start_matches('\\');
        let (name, arguments, default) = match command {
            // `\begin{NAME}` calls `\NAME`. The code that ends an environment has no arguments, and is read
            // where it stands.
            "newcommand"
            | "renewcommand"
            | "providecommand"
            | "DeclareRobustCommand"
            | "newrobustcmd"
            | "newenvironment"
            | "renewenvironment" => {
                cursor.eat("*");
                let name = name(cursor);
                (name, cursor.option().and_then(|count| count.trim().parse().ok()).unwrap_or(0), cursor.option())
            }
            "NewDocumentCommand"
            | "RenewDocumentCommand"
            | "DeclareDocumentCommand"
            | "ProvideDocumentCommand"
            | "NewDocumentEnvironment" => {
                let (name, kinds) = (name(cursor), cursor.argument().trim());
                let mut after = Cursor::new(kinds);
                let default = (after.eat("o") || after.eat("O")).then(|| after.group().unwrap_or_default());
                (name, after.rest().matches('m').count() + usize::from(default.is_some()), default)
            }
            "def" | "gdef" | "edef" | "xdef" => (name(cursor), cursor.parameters().matches('#').count(), None),
            "let" => {
                let name = name(cursor);
                cursor.eat("=");
                // Any other alias is left empty: `\let\ifdraft\iffalse` opens no branch.
                let body = Some(cursor.argument()).filter(|body| names_something(body.trim_start_matches('\\')));
                return Some((name, Self::of_text(body.unwrap_or_default())));
            }
            _ => return None,
        };
        Some((
            name,
            Self { arguments: arguments.min(9), default: default.map(String::from), body: cursor.argument().into() },
        ))
    }

    /// Takes its arguments from the cursor. The result is cut off soon after `most` bytes.
    pub fn expand(&self, cursor: &mut Cursor, most: usize) -> String {
        let first = self.default.as_deref().map(|default| cursor.option().unwrap_or(default));
        let others: Vec<&str> = (usize::from(first.is_some())..self.arguments).map(|_| cursor.argument()).collect();
        let arguments: Vec<&str> = first.into_iter().chain(others).collect();
        let (mut text, mut letters) = (String::new(), self.body.chars());
        while let Some(letter) = letters.next().filter(|_| text.len() <= most) {
            match letter {
                '\\' => text.extend([letter].into_iter().chain(letters.next())),
                '#' => {
                    let next = letters.next().and_then(|digit| digit.to_digit(10)?.checked_sub(1));
                    text += next.and_then(|index| arguments.get(index as usize)).unwrap_or(&"#");
                }
                _ => text.push(letter),
            }
        }
        text
    }
}

/// Whether the command's argument is the name of a number, a figure or a file.
fn names_something(command: &str) -> bool {
    meaning(command).is_some() || IMAGE_COMMANDS.contains(&command) || command == "input"
}

/// Whether it holds a command or a parameter. `\_` and its like are plain signs.
pub fn is_computed(name: &str) -> bool {
    name.as_bytes().windows(2).any(|pair| pair[0] == b'\\' && pair[1].is_ascii_alphabetic())
        || name.replace("\\#", "").as_bytes().windows(2).any(|pair| pair[0] == b'#' && pair[1].is_ascii_digit())
}
