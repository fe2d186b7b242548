//! Puts the keys of JSON's objects and Python's dictionaries in one order, where two runs have them in different ones.

use std::collections::HashMap;
use std::io::{self, Cursor, Read};
use std::ops::Range;

use super::super::content::{Input, read_up_to};
use super::super::findings::{Change, Findings};
use super::super::sides::Sides;
use super::hashed;

/// Keys are sorted in this much of a text.
const MAX_SORTED: u64 = 4 << 20;
const MAX_DEPTH: usize = 64;

/// For each set of keys, the order in which it first came.
type Orders = HashMap<u64, u64>;

struct Open {
    closer: u8,
    /// Where its current item began.
    start: usize,
    items: Vec<Range<usize>>,
}

pub fn unify<'a>(inputs: Sides<Input<'a>>, place: &str, findings: &mut Findings) -> io::Result<Sides<Input<'a>>> {
    let mut texts = inputs.try_map(|mut input| read_up_to(&mut input, MAX_SORTED).map(|start| (start, input)))?;
    let orders = texts.map(|(start, _)| sort(&mut start.clone()));
    let is_unlike =
        |other: &Orders| orders.first().iter().any(|(keys, order)| other.get(keys).is_some_and(|own| own != order));
    if orders.recorded().is_some_and(is_unlike) {
        findings.close.get_or_insert_with(|| Change::new(place, "keys", "in one order", "in another"));
    }
    if orders.iter().any(is_unlike) {
        texts.iter_mut().for_each(|(start, _)| drop(sort(start)));
    }
    Ok(texts.into_map(|(start, rest)| -> Input { Box::new(Cursor::new(start).chain(rest)) }))
}

/// Commas and white space stay where they are.
fn sort(text: &mut [u8]) -> Orders {
    let (mut orders, mut open, mut next) = (Orders::new(), Vec::<Open>::new(), 0);
    while let Some(at) =
        if open.is_empty() { memchr::memchr(b'{', &text[next..]).map(|at| next + at) } else { Some(next) }
        && let Some(&byte) = text.get(at)
    {
        next = at + 1;
        let opened = |closer| Open { closer, start: at + 1, items: Vec::new() };
        match byte {
            b'{' | b'[' | b'(' if open.len() == MAX_DEPTH => open.clear(),
            b'{' => open.push(opened(b'}')),
            b'[' => open.push(opened(b']')),
            b'(' => open.push(opened(b')')),
            b'"' | b'\'' => match quoted(&text[at..]) {
                Some(string) => next = at + string.len(),
                None => open.clear(),
            },
            b',' => {
                if let Some(object) = open.last_mut().filter(|innermost| innermost.closer == b'}') {
                    object.end_item(text, at);
                }
            }
            b'}' | b']' | b')' => match open.pop().filter(|innermost| innermost.closer == byte) {
                Some(mut object) if byte == b'}' => {
                    object.end_item(text, at);
                    sort_items(text, &object.items, &mut orders);
                }
                Some(_) => {}
                None => open.clear(),
            },
            _ => {}
        }
    }
    orders
}

impl Open {
    fn end_item(&mut self, text: &[u8], end: usize) {
        let item = text[std::mem::replace(&mut self.start, end + 1)..end].trim_ascii_start();
        let start = end - item.len();
        self.items.push(start..start + item.trim_ascii_end().len());
    }
}

/// Braces around items without keys may be an array, whose order counts.
fn sort_items(text: &mut [u8], items: &[Range<usize>], orders: &mut Orders) {
    let keyed = |item: &Range<usize>| {
        let item = &text[item.clone()];
        quoted(item).filter(|key| item[key.len()..].trim_ascii_start().starts_with(b":")).map(|key| (key, item))
    };
    let Some(mut keyed) = items.iter().map(keyed).collect::<Option<Vec<_>>>() else { return };
    let keys = |keyed: &[(&[u8], &[u8])]| hashed(Vec::from_iter(keyed.iter().map(|(key, _)| key)));
    let order = keys(&keyed);
    keyed.sort_by_key(|(key, _)| *key);
    orders.entry(keys(&keyed)).or_insert(order);
    let gaps = items.windows(2).map(|pair| &text[pair[0].end..pair[1].start]).chain([&[][..]]);
    let sorted = keyed.iter().zip(gaps).flat_map(|((_, item), gap)| [*item, gap]).collect::<Vec<_>>().concat();
    text[items[0].start..][..sorted.len()].copy_from_slice(&sorted);
}

/// The string with which the text begins, with its quotes. None spans lines.
fn quoted(text: &[u8]) -> Option<&[u8]> {
    let quote = *text.first().filter(|first| matches!(first, b'"' | b'\''))?;
    let mut at = 1;
    loop {
        at += memchr::memchr3(quote, b'\\', b'\n', text.get(at..)?)?;
        match text[at] {
            b'\\' => at += 2,
            b'\n' => return None,
            _ => return Some(&text[..=at]),
        }
    }
}
