//! The text of a formula, parsed.

use std::ops::Range;

use winnow::Parser;
use winnow::ascii::{digit0, digit1, multispace0};
use winnow::combinator::{alt, delimited, opt};
use winnow::error::EmptyError;
use winnow::stream::{LocatingSlice, Location};
use winnow::token::{one_of, take_till, take_while};

use super::steps::{Arithmetic, Op, Relation};
use super::{Mistake, Unit};

const MAX_LENGTH: usize = 16_384;
/// Of brackets, calls and signs. Long sums and products do not nest.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub struct Expr {
    pub span: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    Number(f64, Option<Word>),
    Name(String),
    /// A quantity with the cells that it is taken from.
    Select(Word, Vec<Selector>),
    Call(Word, Vec<Expr>),
    List(Vec<Expr>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(Op, Expr)>),
}

#[derive(Clone, Debug)]
pub struct Word {
    pub span: Range<usize>,
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Selector {
    Name(Word),
    Names(Vec<Word>),
    Setting(Word, Word),
}

/// From the loosest to the tightest; `not` binds just above `and`. Longer signs come before their prefixes.
const PRECEDENCE: [&[(&str, Op)]; 5] = [
    &[("or", Op::Any), ("||", Op::Any)],
    &[("and", Op::All), ("&&", Op::All)],
    &[
        ("<=", Op::Compare(Relation::AtMost)),
        (">=", Op::Compare(Relation::AtLeast)),
        ("==", Op::Compare(Relation::Equal)),
        ("!=", Op::Compare(Relation::Unequal)),
        ("<", Op::Compare(Relation::Below)),
        (">", Op::Compare(Relation::Above)),
    ],
    &[("+", Op::Arithmetic(Arithmetic::Add)), ("-", Op::Arithmetic(Arithmetic::Subtract))],
    &[("*", Op::Arithmetic(Arithmetic::Multiply)), ("/", Op::Arithmetic(Arithmetic::Divide))],
];
const COMPARISONS: usize = 2;

type Input<'a> = LocatingSlice<&'a str>;
type Parsed<T> = Result<T, Mistake>;

/// `selects` tells whether `NAME(WORD` begins a quantity's cells, which are bare names, or a function's arguments.
pub fn parse(text: &str, selects: &dyn Fn(&str, &str) -> bool) -> Parsed<Expr> {
    if text.len() > MAX_LENGTH {
        return Err(Mistake::new(0..1, format!("the formula is longer than {MAX_LENGTH} bytes"))
            .with_hint("split it into several values"));
    }
    let mut reader = Reader { input: Input::new(text), selects, depth: 0, end: 0 };
    let expr = reader.chain(0)?;
    reader.skip_space();
    if reader.input.is_empty() { Ok(expr) } else { Err(reader.expected("an operator")) }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn quoted<'a>(input: &mut Input<'a>) -> Result<&'a str, EmptyError> {
    let within = |quote: char| delimited(quote, take_till(0.., quote), quote);
    alt((within('"'), within('\''), within('`'))).parse_next(input)
}

fn name<'a>(input: &mut Input<'a>) -> Result<&'a str, EmptyError> {
    alt((quoted, take_while(1.., is_name_letter))).parse_next(input)
}

/// The name of a subject, instance or level, such as `gzip-9` or `502.gcc_r`.
fn label<'a>(input: &mut Input<'a>) -> Result<&'a str, EmptyError> {
    let bare = take_while(1.., |letter: char| !letter.is_whitespace() && !",()[]=\"'`".contains(letter));
    alt((quoted, bare)).parse_next(input)
}

fn number(input: &mut Input<'_>) -> Result<f64, EmptyError> {
    let digits = (digit1, take_while(0.., ('0'..='9', '_')), opt(('.', digit0))).void();
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    let text = (alt((digits, ('.', digit1).void())), opt(exponent)).take();
    text.verify_map(|text: &str| text.replace('_', "").parse().ok()).parse_next(input)
}

/// A word, or a rate such as `MB/s`.
fn unit<'a>(input: &mut Input<'a>) -> Result<&'a str, EmptyError> {
    let word = || take_while(1.., |letter: char| is_name_letter(letter) || letter == '%');
    let per = ('/', word().verify(|word: &str| Unit::is_convertible(word)));
    (word().verify(|word: &str| !matches!(word, "and" | "or")), opt(per)).take().parse_next(input)
}

struct Reader<'a> {
    input: Input<'a>,
    selects: &'a dyn Fn(&str, &str) -> bool,
    depth: usize,
    /// Where the last token ended.
    end: usize,
}

impl<'a> Reader<'a> {
    fn skip_space(&mut self) -> usize {
        let _: Result<_, EmptyError> = multispace0(&mut self.input);
        self.input.current_token_start()
    }

    fn token<T>(&mut self, parser: impl Parser<Input<'a>, T, EmptyError>) -> Option<(T, Range<usize>)> {
        self.skip_space();
        let (token, span) = opt(parser.with_span()).parse_next(&mut self.input).ok()??;
        self.end = span.end;
        Some((token, span))
    }

    fn word(&mut self, parser: impl Parser<Input<'a>, &'a str, EmptyError>) -> Option<Word> {
        self.token(parser).map(|(text, span)| Word { span, text: text.into() })
    }

    fn eat(&mut self, sign: &'static str) -> bool {
        if sign.starts_with(is_name_letter) {
            self.token(take_while(1.., is_name_letter).verify(|word: &str| word == sign)).is_some()
        } else {
            self.token(sign).is_some()
        }
    }

    fn expected(&mut self, what: &str) -> Mistake {
        let start = self.skip_space();
        let Some(found) = self.input.chars().next() else {
            return Mistake::new(start..start, format!("the formula ends where {what} is expected"));
        };
        let mistake = Mistake::new(start..start + found.len_utf8(), format!("expected {what}, found `{found}`"));
        mistake.with_hint(match found {
            '=' => "to compare, write `==`",
            ',' => "write numbers with a decimal point and without commas",
            _ => "a formula reads like `geomean(time(a) / time(b)) > 1.5`; put quotes around a name with signs in it",
        })
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(Mistake::new(self.end - 1..self.end, format!("the formula nests more than {MAX_DEPTH} deep"))
                .with_hint("split it into several values"));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    fn items<T>(&mut self, close: &'static str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![self.nested(item)?];
        while !self.eat(close) {
            if !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(self.nested(item)?);
        }
        Ok(items)
    }

    fn chain(&mut self, level: usize) -> Parsed<Expr> {
        let start = self.skip_space();
        let Some(operators) = PRECEDENCE.get(level) else { return self.signed() };
        if level == COMPARISONS && self.eat("not") {
            let form = Form::Not(self.nested(|reader| reader.chain(level))?.into());
            return Ok(Expr { span: start..self.end, form });
        }
        let first = self.chain(level + 1)?;
        let mut rest = Vec::new();
        while let Some((_, op)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            rest.push((*op, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Expr { span: start..self.end, form: Form::Chain(first.into(), rest) } })
    }

    fn signed(&mut self) -> Parsed<Expr> {
        let start = self.skip_space();
        let form = if self.eat("-") {
            Form::Negate(self.nested(Self::signed)?.into())
        } else {
            let base = self.atom()?;
            if !(self.eat("^") || self.eat("**")) {
                return Ok(base);
            }
            Form::Chain(base.into(), vec![(Op::Arithmetic(Arithmetic::Power), self.nested(Self::signed)?)])
        };
        Ok(Expr { span: start..self.end, form })
    }

    fn atom(&mut self) -> Parsed<Expr> {
        let start = self.skip_space();
        let form = if let Some((value, _)) = self.token(number) {
            Form::Number(value, self.word(unit))
        } else if self.eat("(") {
            let inner = self.nested(|reader| reader.chain(0))?;
            return if self.eat(")") { Ok(inner) } else { Err(self.expected("`)`")) };
        } else if self.eat("[") {
            Form::List(self.items("]", |reader| reader.chain(0))?)
        } else {
            let word = self.word(name).ok_or_else(|| self.expected("a number or a name"))?;
            if self.eat("(") { self.call(word)? } else { Form::Name(word.text) }
        };
        Ok(Expr { span: start..self.end, form })
    }

    fn call(&mut self, word: Word) -> Parsed<Form> {
        self.skip_space();
        let first = label(&mut self.input.clone()).unwrap_or_default();
        if (self.selects)(&word.text, first) {
            Ok(Form::Select(word, self.items(")", Self::selector)?))
        } else {
            Ok(Form::Call(word, self.items(")", |reader| reader.chain(0))?))
        }
    }

    fn label(&mut self) -> Parsed<Word> {
        self.word(label).ok_or_else(|| self.expected("the name of a subject, instance or level"))
    }

    fn selector(&mut self) -> Parsed<Selector> {
        if self.eat("[") {
            return Ok(Selector::Names(self.items("]", Self::label)?));
        }
        let word = self.label()?;
        if !self.eat("=") {
            return Ok(Selector::Name(word));
        }
        let mut level = self.label()?;
        while self.eat("=") {
            let more = self.label()?;
            level = Word { span: level.span.start..more.span.end, text: format!("{}={}", level.text, more.text) };
        }
        Ok(Selector::Setting(word, level))
    }
}
