//! Any text as LaTeX that prints it: with base fonts alone, under every engine.

use super::Piece;
use crate::text::safe;

/// The letters beyond ASCII that pdflatex can build from its default fonts.
const LATIN: &str = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ\
    ĀāĂăĆćČčĎďĒēĚěĞğĪīİıŁłŃńŇňŌōŐőŒœŘřŚśŞşŠšŤťŪūŮůŰűŹźŻżŽž–—‘’“”";
const GREEK: [&str; 25] = [
    "alpha",
    "beta",
    "gamma",
    "delta",
    "varepsilon",
    "zeta",
    "eta",
    "theta",
    "iota",
    "kappa",
    "lambda",
    "mu",
    "nu",
    "xi",
    "mathit o",
    "pi",
    "rho",
    "varsigma",
    "sigma",
    "tau",
    "upsilon",
    "varphi",
    "chi",
    "psi",
    "omega",
];

pub fn line(line: &[Piece]) -> String {
    line.iter().map(piece).collect()
}

fn piece(piece: &Piece) -> String {
    match piece {
        Piece::Number(number) => match number.split_once('e') {
            Some((digits, power)) => format!(r"\ensuremath{{{digits}\times10^{{{power}}}}}"),
            None if number.starts_with('-') => format!(r"\ensuremath{{{number}}}"),
            None => number.clone(),
        },
        Piece::Unit(unit) => format!(r"\evarcthin\textup{{{}}}", text(unit)),
        Piece::PlusMinus => r"\,\ensuremath{\pm}\,".into(),
        // After `\\` or `\item`, a bare bracket would open an optional argument.
        Piece::Plain(plain) if plain == "[" => "{[}".into(),
        Piece::Plain(plain) if plain == "]" => "{]}".into(),
        Piece::Plain(plain) => plain.clone(),
        Piece::Text(words) => text(words),
        Piece::Code(command) => code(command),
    }
}

fn text(text: &str) -> String {
    let letter = |letter: char| match letter {
        '#' | '%' | '&' | '_' | '{' | '}' => format!(r"\{letter}"),
        '$' => r"\ensuremath{\mathdollar}".into(),
        '\\' => r"\textbackslash{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '"' => r"\texttt{\char34}".into(),
        // They would join their neighbours in a ligature, or be taken for an option.
        '-' | '`' | '\'' | '[' | ']' | '*' => format!("{{{letter}}}"),
        _ => other(letter),
    };
    safe(text).chars().map(letter).collect()
}

/// A typewriter font has every ASCII sign in its place. A line may break after a sign, and within a long word.
fn code(command: &str) -> String {
    let mut unbroken = 0;
    let letter = |letter: char| {
        let set = match letter {
            ' ' => r"\ ".into(),
            _ if letter.is_ascii_punctuation() => format!(r"{{\char{}}}", u32::from(letter)),
            _ => other(letter),
        };
        unbroken = if letter == ' ' { 0 } else { unbroken + 1 };
        if unbroken > 16 { format!(r"\allowbreak{{}}{set}") } else { set }
    };
    format!(r"\texttt{{{}}}", safe(command).chars().map(letter).collect::<String>())
}

fn other(letter: char) -> String {
    let symbol = match letter {
        _ if letter.is_ascii() || LATIN.contains(letter) => return letter.into(),
        'α'..='ω' => GREEK[letter as usize - 'α' as usize],
        'µ' => "mu",
        'Δ' => "Delta",
        'Σ' => "Sigma",
        'Ω' => "Omega",
        '±' => "pm",
        '×' => "times",
        '≤' => "leq",
        '≥' => "geq",
        _ => return format!(r"\evarcletter{{{letter}}}{{{:04X}}}", u32::from(letter)),
    };
    format!(r"\ensuremath{{\{symbol}}}")
}

/// What tells names apart in a paper: spaces do not, nor does the backslash in `\_`.
pub fn key(name: &str) -> String {
    name.chars().filter(|letter| !matches!(letter, ' ' | '\\') && !letter.is_control()).collect()
}

/// A name as an argument that TeX reads without acting on it.
pub fn argument(name: &str) -> String {
    let letter = |letter: char| match letter {
        '#' | '%' | '{' | '}' | '^' => format!(r"\{letter}"),
        _ => letter.into(),
    };
    name.split(' ').map(|word| key(word).chars().map(letter).collect::<String>()).collect::<Vec<_>>().join(" ")
}
