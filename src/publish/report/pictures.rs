//! The PNG outputs whose pixels differ: as recorded, as replayed, and where they differ.

use std::io::Read;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use maud::{Markup, html};

use super::parts::left_out;
use crate::error::Result;
use crate::judge::outputs::pictures::Picture;
use crate::model::{Blob, Bundle, Node, path};

const MOST_SHOWN: usize = 8;
/// Pictures are part of the page, which has to stay small enough to send.
const MAX_FILE: u64 = 4 << 20;

#[derive(Default)]
pub struct Pictures {
    changed: Vec<Changed>,
    /// Those with other bytes that are too many or too large to show, or that the store lacks.
    left_out: usize,
}

struct Changed {
    name: String,
    recorded: Vec<u8>,
    replayed: Vec<u8>,
    /// `None` if their sizes differ.
    difference: Option<Vec<u8>>,
}

impl Pictures {
    pub fn gather(original: &Bundle, replay: &Bundle, open: impl Fn(Blob) -> Result<Box<dyn Read + Send>>) -> Self {
        let load = |blob: Blob| {
            let mut file = Vec::new();
            open(Some(blob).filter(|blob| blob.size <= MAX_FILE)?).ok()?.read_to_end(&mut file).ok()?;
            Picture::decode(&file).map(|picture| (file, picture))
        };
        let mut pictures = Self::default();
        for (name, blobs) in with_other_bytes(original, replay) {
            let has_room = pictures.changed.len() < MOST_SHOWN;
            let Some([Some((recorded, before)), Some((replayed, after))]) = has_room.then(|| blobs.map(load)) else {
                pictures.left_out += 1;
                continue;
            };
            let difference = before.difference(&after);
            if difference.is_some() || before.size() != after.size() {
                pictures.changed.push(Changed { name, recorded, replayed, difference });
            }
        }
        pictures
    }

    pub fn section(&self) -> Markup {
        html! {
            @if !self.changed.is_empty() || self.left_out > 0 { h3 { "Pictures" } }
            @for Changed { name, recorded, replayed, difference } in &self.changed {
                p { code { (name) } @if difference.is_none() { " has another size." } }
                div.panels {
                    (figure("Recorded", name, recorded))
                    (figure("Replayed", name, replayed))
                    @if let Some(difference) = difference { (figure("Pixels that differ, in red", name, difference)) }
                }
            }
            (left_out(self.left_out, "picture"))
        }
    }
}

/// The PNG files that both wrote under one name.
fn with_other_bytes(original: &Bundle, replay: &Bundle) -> Vec<(String, [Blob; 2])> {
    let (Some(before), Some(after)) = (&original.world, &replay.world) else { return Vec::new() };
    let mut found = Vec::new();
    for (recorded, replayed) in original.runs.iter().zip(&replay.runs).filter(|(a, b)| a.cell == b.cell) {
        for (file, entry) in recorded.outputs.iter() {
            let name = path::portable(file, &before.project);
            let again = replayed.outputs.get(&path::absolute(&after.project, name)).map(|entry| &entry.node);
            if let (Node::File(a), Some(Node::File(b))) = (&entry.node, again)
                && a != b
                && path::extension(name).eq_ignore_ascii_case(b"png")
            {
                found.push((path::text(name), [*a, *b]));
            }
        }
    }
    found
}

fn figure(caption: &str, name: &str, png: &[u8]) -> Markup {
    html! {
        figure {
            figcaption { (caption) }
            img alt={ (name) ": " (caption) } src={ "data:image/png;base64," (STANDARD.encode(png)) };
        }
    }
}
