//! How much of a difference each cause carries: its Shapley value.

use std::collections::BTreeMap;

use super::{Ending, Gauge, Group, Set, Stopped};

/// Up to this many groups every combination is run. Beyond, they are swapped in one order and in its reverse,
/// which is exact where their effects add up, or interact only in pairs.
const MOST_EXACT: usize = 6;
const MOST_NOISY: usize = 3;

/// A coalition of groups, by their places.
type Coalition = Set;

pub fn assign<G: Gauge>(gauge: &mut G, groups: &mut [Group], all: &Set, ending: Ending) -> Result<(), Stopped> {
    if groups.is_empty() || groups.iter().any(|group| !group.is_proven) {
        return Ok(());
    }
    let steps = steps(groups.len(), if G::IS_EXACT { MOST_EXACT } else { MOST_NOISY });
    let mut worlds = BTreeMap::new();
    for coalition in steps.iter().flat_map(|step| [&step.before, &step.after]) {
        if !worlds.contains_key(coalition) {
            worlds.insert(coalition.clone(), runnable(gauge, groups, coalition.clone())?);
        }
    }
    let (mut numbers, mut carries) = (BTreeMap::new(), BTreeMap::new());
    for (coalition, world) in &worlds {
        numbers.extend(gauge.number(world)?.map(|number| (coalition, number)));
        carries.insert(coalition, G::IS_EXACT && !gauge.differs(world, all)?);
    }
    let is_whole = ending == Ending::Complete || carries.values().any(|carries| *carries);
    let ends = if is_whole { None } else { gauge.number(&Set::new())?.zip(gauge.number(all)?) };
    let is_numeric = numbers.len() == worlds.len() && (is_whole || ends.is_some());
    let is_positive = is_numeric && numbers.values().chain(ends.iter().map(|ends| &ends.1)).all(|number| *number > 0.0);
    let scale = |number: f64| if is_positive { number.ln() } else { number };

    let least = || {
        let carrying = || carries.iter().filter(|(_, carries)| **carries).map(|(coalition, _)| *coalition);
        carrying().filter(move |one| !carrying().any(|other| other != *one && other.is_subset(one)))
    };
    let needed: Set = least().flatten().copied().collect();
    let worth = |coalition: &Coalition| match is_numeric {
        true => scale(numbers[coalition]),
        false => f64::from(least().any(|carrying| carrying.is_subset(coalition))),
    };
    let mut values = vec![0.0; groups.len()];
    steps.iter().for_each(|step| values[step.group] += step.weight * (worth(&step.after) - worth(&step.before)));
    let total = ends.map_or(values.iter().sum(), |(a, b)| scale(b) - scale(a));
    for (place, (group, value)) in groups.iter_mut().zip(values).enumerate() {
        group.cancels = !needed.is_empty() && !needed.contains(&place);
        group.share = Some(value / total).filter(|share| share.is_finite() && (is_numeric || !group.cancels));
        group.factor = is_positive.then(|| value.exp());
    }
    Ok(())
}

/// A group that was found later may need an earlier one. Without that, it counts as not swapped.
fn runnable(gauge: &mut impl Gauge, groups: &[Group], mut coalition: Coalition) -> Result<Set, Stopped> {
    loop {
        let world = coalition.iter().flat_map(|place| &groups[*place].members).copied().collect();
        if gauge.works(&world)? || coalition.pop_last().is_none() {
            return Ok(world);
        }
    }
}

/// One group joining a coalition, with the weight of that step in its value.
struct Step {
    group: usize,
    before: Coalition,
    after: Coalition,
    weight: f64,
}

fn steps(count: usize, most: usize) -> Vec<Step> {
    let step =
        |group: usize, before: Coalition, weight| Step { group, after: &before | &Set::from([group]), before, weight };
    if count > most {
        let both = |group| [step(group, (0..group).collect(), 0.5), step(group, (group + 1..count).collect(), 0.5)];
        return (0..count).flat_map(both).collect();
    }
    let factorial = |number: usize| (1..=number).product::<usize>() as f64;
    let coalitions =
        (0..1usize << count).map(|bits| (0..count).filter(|place| bits >> place & 1 == 1).collect::<Set>());
    let joining = |before: Coalition| {
        let weight = factorial(before.len()) * factorial(count.saturating_sub(before.len() + 1)) / factorial(count);
        (0..count)
            .filter(|group| !before.contains(group))
            .map(|group| step(group, before.clone(), weight))
            .collect::<Vec<_>>()
    };
    coalitions.flat_map(joining).collect()
}
