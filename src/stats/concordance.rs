//! Agreement between rankings.

use std::cmp::Ordering;

/// How far several views agree on the order of the same things, from -1 to 1: of all the times that two views both
/// order a pair, the share that agree less the share that do not. For two views without ties it is Kendall's tau.
pub fn concordance(views: &[Vec<Option<f64>>]) -> Option<f64> {
    let things = views.first()?.len();
    let (mut agreeing, mut opposed) = (0.0, 0.0);
    for (one, other) in (0..things).flat_map(|one| (0..one).map(move |other| (one, other))) {
        let orders = views.iter().filter_map(|view| view[one]?.partial_cmp(&view[other]?));
        let [below, above] =
            [Ordering::Less, Ordering::Greater].map(|way| orders.clone().filter(|order| *order == way).count() as f64);
        agreeing += (below * (below - 1.0) + above * (above - 1.0)) / 2.0;
        opposed += below * above;
    }
    (agreeing + opposed > 0.0).then(|| (agreeing - opposed) / (agreeing + opposed))
}
