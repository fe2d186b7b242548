//! The numbers that a run printed, each under a key that finds it again in another run.

use std::collections::{HashMap, VecDeque};

use bstr::ByteSlice;

use super::amount::amount;
use super::token::{Class, Syntax, fields};
use crate::model::Digest;

/// The last ones are kept, since results come after progress.
const MOST_NUMBERS: usize = 256;

/// A key is a digest of the stream's name, the words of the line, how many such lines came before, and the number's
/// place in the line. Keys are stored, so a change to them leaves older samples unused.
pub fn printed_numbers(stream: &str, text: &[u8]) -> VecDeque<(String, f64)> {
    let (mut numbers, mut seen) = (VecDeque::new(), HashMap::<Digest, u64>::new());
    for line in text.lines().filter_map(|line| line.rsplit_str("\r").next()) {
        let tokens = fields(line, Syntax::default(), &[]);
        let words = tokens.iter().filter(|token| token.class == Class::Word).map(|token| &line[token.span.clone()]);
        let shape = Digest::of_parts(words.chain([stream.as_bytes()]));
        let row = seen.entry(shape).and_modify(|row| *row += 1).or_default().to_be_bytes();
        let amounts = tokens.iter().filter_map(|token| amount(&line[token.span.clone()], token.class));
        for (place, amount) in (0u64..).zip(amounts).filter(|(_, amount)| amount.value.is_finite()) {
            numbers.push_back((Digest::of_parts([&shape.0[..], &row, &place.to_be_bytes()]).short(), amount.value));
        }
        numbers.drain(..numbers.len().saturating_sub(MOST_NUMBERS));
    }
    numbers
}
