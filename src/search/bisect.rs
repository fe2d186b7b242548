//! From many differences that move an outcome to a few that do.

use super::{Gauge, Set, Stopped, joined};

/// Above this size a group is not tried without each pair of its members.
const MOST_FOR_PAIRS: usize = 12;

#[derive(Default)]
pub struct Bisection {
    /// Where to make the first cut, if not in the middle.
    pub likely: usize,
    /// It gives up on a set larger than this.
    pub most: usize,
    /// The range that is being halved, and what is known to be needed.
    pub open: Vec<usize>,
}

impl Bisection {
    /// A small set of `candidates` that moves the outcome from that of `context`, given that all of them together do.
    /// `None` if it is too large, or where noise has misled the search.
    ///
    /// It finds the shortest beginning of the list that does so. The last of those is needed, be it as a cause, as
    /// the partner of one, or to keep the world from crashing. The others are then searched in the same way.
    pub fn isolate(
        &mut self,
        gauge: &mut impl Gauge,
        context: &Set,
        mut candidates: &[usize],
    ) -> Result<Option<Set>, Stopped> {
        let goal = joined(context, candidates);
        let mut needed = Set::new();
        while needed.len() < self.most {
            let base = joined(context, &needed);
            let (mut too_few, mut enough) = (0, candidates.len());
            while enough - too_few > 1 {
                self.open = needed.iter().chain(&candidates[too_few..enough]).copied().collect();
                let guess = std::mem::take(&mut self.likely);
                let middle = if (1..enough).contains(&guess) { guess } else { usize::midpoint(too_few, enough) };
                let moves = gauge.leaves(context, &goal, &joined(&base, &candidates[..middle]))?;
                *(if moves { &mut enough } else { &mut too_few }) = middle;
            }
            needed.insert(candidates[too_few]);
            self.open = needed.iter().copied().collect();
            candidates = &candidates[..too_few];
            let base = joined(context, &needed);
            if gauge.leaves(context, &goal, &base)? {
                return trim(gauge, context, needed).map(Some);
            }
            if candidates.is_empty() || !gauge.leaves(context, &goal, &joined(&base, candidates))? {
                break;
            }
        }
        Ok(None)
    }
}

/// Drops what came in only because a split had parted it from its companion, or by chance.
fn trim(gauge: &mut impl Gauge, context: &Set, mut members: Set) -> Result<Set, Stopped> {
    'smaller: while members.len() > 1 {
        let whole = joined(context, &members);
        let pairs = members.iter().flat_map(|first| members.range(first + 1..).map(|second| [*first, *second]));
        let pairs = pairs.filter(|_| (3..=MOST_FOR_PAIRS).contains(&members.len()));
        for dropped in members.iter().map(|only| [*only; 2]).chain(pairs).collect::<Vec<_>>() {
            let kept = &members - &Set::from(dropped);
            let world = joined(context, &kept);
            if gauge.works(&world)? && (gauge.leaves(context, &whole, &world)? || !gauge.differs(&world, &whole)?) {
                members = kept;
                continue 'smaller;
            }
        }
        break;
    }
    Ok(members)
}
