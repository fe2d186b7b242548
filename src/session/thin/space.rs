//! What takes the space in a bundle file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use crate::model::component::Key;
use crate::model::{Blob, Bundle, Layer, layer, path};

const LARGEST: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Packages,
    /// What no package owns.
    Software,
    Code,
    Data,
    Outputs,
}

/// In bytes before compression. Content that has several names counts once.
#[derive(Debug, Serialize)]
pub struct Space {
    pub totals: BTreeMap<Kind, u64>,
    pub largest: Vec<Item>,
}

#[derive(Debug, Serialize)]
pub struct Item {
    /// That of a component or an outcome.
    pub name: String,
    pub kind: Kind,
    pub size: u64,
}

impl Space {
    pub fn of(bundle: &Bundle, left_out: &HashSet<Blob>) -> Self {
        let (mut counted, mut sizes) = (left_out.clone(), BTreeMap::<(Kind, String), u64>::new());
        let mut add = |kind, name: String, blob: Blob| {
            if blob.size > 0 && counted.insert(blob) {
                let size = sizes.entry((kind, name)).or_default();
                *size = size.saturating_add(blob.size);
            }
        };
        let project = bundle.world.as_ref().map(|world| world.project.as_slice()).unwrap_or_default();
        let name_of = |file: &[u8]| path::component_name(file, project);
        for (file, entry) in bundle.world.iter().flat_map(|world| &world.files) {
            let Some(blob) = entry.held_content() else { continue };
            match (&entry.package, layer::of_file(file, entry, project)) {
                (Some(package), _) => add(Kind::Packages, Key::Package(package.clone()).to_string(), blob),
                (None, Layer::Instance) => add(Kind::Data, name_of(file), blob),
                (None, Layer::Implementation) => add(Kind::Code, name_of(file), blob),
                (None, _) => add(Kind::Software, name_of(file), blob),
            }
        }
        for stream in bundle.world.iter().flat_map(|world| &world.process.streams) {
            if let Some(blob) = stream.input {
                add(Kind::Data, stream.name(), blob);
            }
        }
        for exchange in bundle.traffic().iter().flat_map(|traffic| traffic.exchanges.iter()) {
            let bodies = exchange.answer().map(|(_, body)| body).into_iter().chain([exchange.request.body]);
            bodies.for_each(|body| add(Kind::Data, exchange.request.key().to_string(), body));
        }
        bundle.named_results().into_iter().for_each(|(name, blob)| add(Kind::Outputs, name, blob));

        let mut totals = BTreeMap::<Kind, u64>::new();
        for ((kind, _), size) in &sizes {
            totals.entry(*kind).and_modify(|total| *total = total.saturating_add(*size)).or_insert(*size);
        }
        let mut largest: Vec<_> = sizes.into_iter().map(|((kind, name), size)| Item { name, kind, size }).collect();
        largest.sort_by_key(|item| Reverse(item.size));
        largest.truncate(LARGEST);
        Self { totals, largest }
    }
}
