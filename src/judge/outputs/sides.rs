//! One thing as the recording and each replay have it.

use super::findings::{Change, Findings};
use super::{Case, Side};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Recorded,
    /// The replay that all others are compared with. It is never dropped.
    First,
    Rerun,
    Slowed,
}

/// In the order of their roles.
#[derive(Clone)]
pub struct Sides<T>(Vec<(Role, T)>);

impl<'a> Sides<Side<'a>> {
    pub fn of(case: &Case<'a>) -> Result<Self> {
        let (first, rest) = case.replays.split_first().ok_or_else(|| Error::new("there is no replay to judge"))?;
        let mut sides = vec![(Role::Recorded, case.recorded), (Role::First, first.side)];
        let rest = rest.iter().filter(|replay| replay.is_usable(first));
        sides.extend(rest.map(|replay| (if replay.slowed { Role::Slowed } else { Role::Rerun }, replay.side)));
        sides.sort_by_key(|side| side.0);
        Ok(Self(sides))
    }
}

impl<T> Sides<T> {
    pub fn recorded(&self) -> Option<&T> {
        self.with(Role::Recorded).next()
    }

    pub fn first(&self) -> &T {
        &self.0[self.first_index()].1
    }

    fn first_index(&self) -> usize {
        usize::from(self.0[0].0 == Role::Recorded)
    }

    pub fn with(&self, role: Role) -> impl Iterator<Item = &T> {
        self.0.iter().filter(move |side| side.0 == role).map(|side| &side.1)
    }

    pub fn replays(&self) -> impl Iterator<Item = &T> {
        self.0[self.first_index()..].iter().map(|side| &side.1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|side| &side.1)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|side| &mut side.1)
    }

    pub fn map<'a, U>(&'a self, mut f: impl FnMut(&'a T) -> U) -> Sides<U> {
        Sides(self.0.iter().map(|(role, value)| (*role, f(value))).collect())
    }

    pub fn into_map<U>(self, mut f: impl FnMut(T) -> U) -> Sides<U> {
        Sides(self.0.into_iter().map(|(role, value)| (role, f(value))).collect())
    }

    pub fn try_map<U, E>(self, mut f: impl FnMut(T) -> Result<U, E>) -> Result<Sides<U>, E> {
        self.0.into_iter().map(|(role, value)| Ok((role, f(value)?))).collect::<Result<_, E>>().map(Sides)
    }

    pub fn as_mut(&mut self) -> Sides<&mut T> {
        Sides(self.0.iter_mut().map(|(role, value)| (*role, value)).collect())
    }

    /// Drops the sides that have nothing. `None` if the first replay is one of them.
    pub fn filter_map<U>(self, mut f: impl FnMut(T) -> Option<U>) -> Option<Sides<U>> {
        let kept: Vec<_> = self.0.into_iter().filter_map(|(role, value)| Some((role, f(value)?))).collect();
        kept.iter().any(|side| side.0 == Role::First).then_some(Sides(kept))
    }

    /// Notes and drops each side that is unlike the first replay, since its parts cannot be compared.
    /// `unlike` gets the earlier of two runs first.
    pub fn align(&mut self, findings: &mut Findings, unlike: impl Fn(&T, &T) -> Option<Change>) {
        let first = self.first();
        let alike = |(role, value): &(Role, T)| match role {
            Role::Recorded => unlike(value, first).map(|change| findings.differs(change)).is_none(),
            Role::First => true,
            Role::Rerun => unlike(first, value).map(|change| findings.varies(change)).is_none(),
            Role::Slowed => unlike(first, value).is_none(),
        };
        // The reruns first: what they differ in is not steady.
        let mut keep = self.0.iter().rev().map(alike).collect::<Vec<_>>().into_iter().rev();
        self.0.retain(|_| keep.next() == Some(true));
    }

    /// Whether reading on could change the verdict.
    pub fn can_tell_more(&self, findings: &Findings) -> bool {
        let open = self.recorded().is_some() && findings.difference.is_none();
        !findings.is_blind() && (open || self.with(Role::Rerun).next().is_some())
    }
}

impl<T: PartialEq> Sides<T> {
    /// Whether the recording and the ordinary replays are all equal.
    pub fn agree(&self) -> bool {
        self.0.iter().all(|(role, value)| *role == Role::Slowed || value == self.first())
    }

    /// Whether two replays differ, slowed ones included.
    pub fn vary(&self) -> bool {
        self.replays().any(|value| value != self.first())
    }

    /// The recorded and the replayed value, if they differ.
    pub fn changed(&self) -> Option<(&T, &T)> {
        self.recorded().map(|recorded| (recorded, self.first())).filter(|(a, b)| a != b)
    }

    /// Drops the replays that repeat an earlier one, and so add no evidence.
    pub fn distinct(self) -> Self {
        let mut kept: Vec<(Role, T)> = Vec::new();
        for side in self.0 {
            if !kept.iter().any(|earlier| earlier.0 != Role::Recorded && earlier.1 == side.1) {
                kept.push(side);
            }
        }
        Self(kept)
    }
}
