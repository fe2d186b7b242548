//! Tells the cause in a group of differences from what leads to it, and from what it needs to run.

use super::items::Items;
use crate::model::component::Key;
use crate::model::judgement::{Cause, Difference, Evidence};
use crate::search::{Group, Set};

/// More candidates than this are not named.
pub const MOST_SUSPECTS: usize = 8;

/// `files` are those to which its packages were narrowed. A route that leads to several things adds them as suspects.
pub fn of_group(outcome: &str, group: &Group, files: &[usize], items: &Items) -> Vec<Cause> {
    let describe = |set: &Set| Vec::from_iter(set.iter().map(|item| items.describe(*item)));
    let names = |all: &[Difference]| Vec::from_iter(all.iter().map(|it| it.component.clone()));
    let routes: Set = group.members.iter().copied().filter(|item| items.is_route(*item)).collect();
    let needs = describe(&(&group.needs - &routes));
    let (mut own, mut route) = (describe(&(&(&group.members - &group.needs) - &routes)), describe(&routes));
    let mut suspects = Vec::new();
    if own.is_empty() {
        for destination in routes.iter().flat_map(|route| items.destinations(*route)) {
            if !suspects.contains(&destination) {
                suspects.push(destination);
            }
        }
        own = std::mem::take(if suspects.len() == 1 { &mut suspects } else { &mut route });
    }
    let evidence = if group.is_proven { Evidence::Proven } else { Evidence::Suspected };
    let mut cause = Cause {
        files: files.iter().map(|file| Key::named(&items.describe(*file).component).bare()).collect(),
        needs: names(&needs),
        route: names(&route),
        share: group.share,
        factor: group.factor,
        ..Cause::new(outcome, evidence, own)
    };
    cause.differences.extend(route.into_iter().chain(needs));
    let is_short = (1..=MOST_SUSPECTS).contains(&suspects.len());
    [cause].into_iter().chain(is_short.then(|| Cause::new(outcome, Evidence::Suspected, suspects))).collect()
}
