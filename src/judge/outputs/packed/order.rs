//! Pairs the members of archives that list them in different orders, as one does that was made from a folder's listing.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Cursor};

use bstr::BString;

use super::{Location, MAX_HELD, MEMBER_COST, Member, Members, Sides, read_up_to, spend, too_large};

/// An archive's remaining members, in memory.
#[derive(Default)]
pub struct Held {
    members: Vec<Member<'static>>,
    bytes: u64,
}

impl Held {
    pub fn add(&mut self, mut member: Member, at: Location) -> io::Result<()> {
        let content = read_up_to(&mut member.content, MAX_HELD - self.bytes)?;
        let cost = MEMBER_COST + content.len() as u64;
        self.bytes = Some(self.bytes + cost).filter(|bytes| *bytes < MAX_HELD).ok_or_else(too_large)?;
        spend(at.allowance, cost)?;
        let Member { name, facts, stamps, kind, is_table, .. } = member;
        self.members.push(Member { name, facts, stamps, kind, is_table, content: Box::new(Cursor::new(content)) });
        Ok(())
    }

    pub fn add_rest(&mut self, archive: &mut impl Members, at: Location) -> io::Result<()> {
        while let Some(member) = archive.next()? {
            self.add(member, at)?;
        }
        Ok(())
    }
}

/// In the order of the first replay. Members without a namesake keep theirs, since their names may hold stamps.
pub fn paired(held: Sides<Held>) -> Sides<std::vec::IntoIter<Member<'static>>> {
    let names: Vec<BString> = held.first().members.iter().map(|member| member.name.clone()).collect();
    held.into_map(|Held { members, .. }| {
        let mut places: HashMap<&BString, VecDeque<usize>> = HashMap::new();
        for (place, name) in names.iter().enumerate() {
            places.entry(name).or_default().push_back(place);
        }
        let (mut placed, mut others) = (Vec::from_iter(names.iter().map(|_| None)), VecDeque::new());
        for member in members {
            match places.get_mut(&member.name).and_then(VecDeque::pop_front) {
                Some(place) => placed[place] = Some(member),
                None => others.push_back(member),
            }
        }
        let mut ordered: Vec<_> =
            placed.into_iter().filter_map(|member| member.or_else(|| others.pop_front())).collect();
        ordered.extend(others);
        ordered.into_iter()
    })
}
