//! A mistake at a place in some text.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub span: Range<usize>,
    pub message: String,
    pub hint: Option<String>,
}

impl Mistake {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), hint: None }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// No `kind` of thing is named `name`. The hint has the nearest of the `known` names, and lists them.
    pub fn unknown<'a>(span: Range<usize>, kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const LISTED: usize = 16;
        let known: Vec<&str> = known.into_iter().collect();
        let short = |text: &str| text.chars().take(64).collect::<String>().to_lowercase();
        let distance = |other: &&str| strsim::osa_distance(&short(name), &short(other));
        let nearest = known.iter().copied().min_by_key(distance).filter(|other| distance(other) <= name.len() / 3 + 1);
        let list: Vec<String> = known.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
        let list = list.join(", ") + if known.len() > LISTED { ", ..." } else { "" };
        let hint = match nearest {
            Some(nearest) if known.len() == 1 => format!("did you mean `{nearest}`?"),
            Some(nearest) => format!("did you mean `{nearest}`? The choices are {list}"),
            None if known.is_empty() => format!("no {kind} is declared"),
            None => format!("the choices are {list}"),
        };
        Self::new(span, format!("no {kind} is named `{name}`")).with_hint(hint)
    }

    /// The error, with the line of `text` and a caret. `file` goes in front, with the line's number.
    pub fn pointing_at(self, text: &str, file: Option<&str>) -> Error {
        let boundary = |at: usize| (0..=at.min(text.len())).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0);
        let start = boundary(self.span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let number = text[..start].matches('\n').count() + 1;
        let within = |at: usize| (at - line_start).min(line.len());
        let caret = AnnotationKind::Primary.span(within(start)..within(boundary(self.span.end).max(start)));
        let snippet = Snippet::source(line).line_start(number).line_numbering(file.is_some()).annotation(caret);
        let picture = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        let place = file.map(|file| format!("{file}:{number}: ")).unwrap_or_default();
        let error = Error::new(format!("{place}{}\n{}", self.message, picture.trim_end()));
        match self.hint {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }
}
