//! Pairs the lines of two runs, which may come in another number or order.
//!
//! Lines that have the same words are of one shape. Within a shape they are paired in order, unless their own numbers
//! show that they have changed places.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::token::{Class, Token};

/// What a line is known by.
#[derive(Clone, Copy)]
pub struct Print {
    pub shape: u64,
    /// With its whole numbers and names too, and then with only the first of those.
    keys: [u64; 2],
}

impl Print {
    pub fn of(text: &[u8], tokens: &[Token]) -> Self {
        let [mut shape, mut whole, mut first] = [(); 3].map(|()| DefaultHasher::new());
        let (mut follows_value, mut has_first) = (false, false);
        for token in tokens {
            let own = &text[token.span.clone()];
            let is_name = token.class == Class::Word && own.len() > 5 && own.iter().any(u8::is_ascii_digit);
            if token.class == Class::Word && !is_name && !is_no_number(own) {
                own.hash(&mut shape);
                follows_value = false;
            } else if token.class == Class::Word || token.class.is_value() {
                if !std::mem::replace(&mut follows_value, true) {
                    shape.write_u8(0);
                }
                if is_name || token.class == Class::Number && own.iter().all(u8::is_ascii_digit) {
                    own.hash(&mut whole);
                    if !std::mem::replace(&mut has_first, true) {
                        own.hash(&mut first);
                    }
                }
            }
        }
        Self { shape: shape.finish(), keys: [whole.finish(), first.finish()] }
    }
}

pub fn is_no_number(word: &[u8]) -> bool {
    ["nan", "inf", "infinity"].iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
}

/// How another run's lines stand to the first replay's.
pub struct Alignment {
    /// For each line of the first replay, its place in the other run.
    pub partners: Vec<Option<usize>>,
    /// The first line that is not where its order would put it.
    pub first_moved: Option<usize>,
}

impl Alignment {
    /// With `pairs_unlike`, lines that are left over in the same place are paired although their words differ.
    pub fn of(own: &[Print], other: &[Print], pairs_unlike: bool) -> Self {
        let groups = by_shape(own, other);
        let unlike = own.iter().zip(other).filter(|(a, b)| a.shape != b.shape).count();
        let has_other_words = groups.values().any(|[own, other]| own.len() != other.len());
        if own.len() == other.len() && has_other_words && pairs_unlike && 8 * unlike <= own.len() {
            return Self { partners: (0..own.len()).map(Some).collect(), first_moved: None };
        }
        let (mut partners, mut has_a_place) = (vec![None; own.len()], vec![false; own.len()]);
        for [mine, theirs] in groups.values() {
            for (line, partner) in pair([mine, theirs], [own, other]) {
                (partners[line], has_a_place[line]) = (Some(partner), mine.len() == theirs.len());
            }
        }
        let placed: Vec<usize> = (0..own.len()).filter(|line| has_a_place[*line]).collect();
        let first_moved = placed.windows(2).find(|pair| partners[pair[0]] > partners[pair[1]]).map(|pair| pair[0]);
        if pairs_unlike {
            pair_left_over(&mut partners, other.len());
        }
        Self { partners, first_moved }
    }
}

fn by_shape(own: &[Print], other: &[Print]) -> HashMap<u64, [Vec<usize>; 2]> {
    let mut groups: HashMap<u64, [Vec<usize>; 2]> = HashMap::new();
    for (side, prints) in [own, other].into_iter().enumerate() {
        for (line, print) in prints.iter().enumerate() {
            groups.entry(print.shape).or_default()[side].push(line);
        }
    }
    groups
}

/// The lines of one shape.
fn pair([mine, theirs]: [&[usize]; 2], [own, other]: [&[Print]; 2]) -> Vec<(usize, usize)> {
    let fewer = mine.len().min(theirs.len());
    let by_key = |key: usize| {
        let mut waiting: HashMap<u64, VecDeque<usize>> = HashMap::new();
        for line in theirs {
            waiting.entry(other[*line].keys[key]).or_default().push_back(*line);
        }
        let in_place = mine.iter().zip(theirs).filter(|(a, b)| own[**a].keys[key] == other[**b].keys[key]).count();
        let distinct = waiting.len();
        let pairs = mine.iter().filter_map(|line| Some((*line, waiting.get_mut(&own[*line].keys[key])?.pop_front()?)));
        // Results that vary share some numbers by chance. Names of lines are nearly all on both sides.
        Some(pairs.collect::<Vec<_>>())
            .filter(|pairs| pairs.len() > in_place && 4 * pairs.len() >= 3 * fewer && distinct > 1)
    };
    let mut pairs =
        [by_key(0), by_key(1)].into_iter().flatten().min_by_key(|pairs| usize::MAX - pairs.len()).unwrap_or_default();
    let (paired, partners): (HashSet<usize>, HashSet<usize>) = pairs.iter().copied().unzip();
    let rest = mine.iter().copied().filter(|line| !paired.contains(line));
    pairs.extend(rest.zip(theirs.iter().copied().filter(|line| !partners.contains(line))));
    pairs
}

fn pair_left_over(partners: &mut [Option<usize>], others: usize) {
    let taken: HashSet<usize> = partners.iter().flatten().copied().collect();
    let (mut next, mut given) = (0, HashSet::new());
    for partner in partners {
        if partner.is_none() && next < others && !taken.contains(&next) && given.insert(next) {
            *partner = Some(next);
        }
        next = partner.map_or(next, |partner| partner + 1);
    }
}
