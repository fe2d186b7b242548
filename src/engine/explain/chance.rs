//! The chance of the hybrids, where the two worlds repeat only with what was recorded of it.

use crate::model::chance::{Chance, Pinning};
use crate::model::component::Key;
use crate::model::hybrid::Swap;
use crate::model::judgement::Difference;
use crate::model::{Bundle, Kind, Layer};

/// That of the first bundle, and of the second.
#[derive(Clone, PartialEq)]
pub struct Chances([Chance; 2]);

impl Chances {
    /// With more and more readings of the clock. None unless both bundles have recorded theirs.
    pub fn to_try(bundles: [&Bundle; 2]) -> Vec<(Pinning, Self)> {
        let [Some(a), Some(b)] =
            bundles.map(|it| it.world.as_ref().map(|world| &world.chance).filter(|it| !it.is_empty()))
        else {
            return Vec::new();
        };
        // A replay was served its recording's own, and keeps the readings that it needed.
        let mut both = [a, b];
        if let Some(replay) = bundles.iter().position(|it| it.kind == Kind::Replay).filter(|_| a.entropy == b.entropy) {
            both = [both[replay]; 2];
        }
        let with = |which| (which, Self(both.map(|chance| chance.pinning(which))));
        let mut all = Vec::from([Pinning::Seeds, Pinning::WallClock, Pinning::All].map(with));
        all.dedup_by(|later, earlier| later.1 == earlier.1);
        all
    }

    pub fn swaps(&self) -> impl Iterator<Item = Swap> {
        let [a, b] = &self.0;
        let differing = [(Key::Entropy, a.entropy != b.entropy), (Key::Clock, a.clock != b.clock)];
        differing.into_iter().filter_map(|(key, differs)| differs.then(|| key.into()))
    }

    pub fn mixed(&self, is_taken: impl Fn(&Swap) -> bool) -> Chance {
        let side = |key: Key| &self.0[usize::from(is_taken(&key.into()))];
        side(Key::Entropy).with_pins(side(Key::Clock).clock.clone())
    }

    pub fn difference(&self, swap: &Swap) -> Option<Difference> {
        let key = swap.key().filter(|key| key.is_chance())?;
        let [a, b] = self.0.each_ref().map(|chance| chance.components().remove(key).map(|it| it.summary));
        Some(Difference { component: key.to_string(), layer: Layer::Instance, a, b })
    }
}
