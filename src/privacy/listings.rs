//! Takes the names that a run had no use for out of the listings of folders that are the person's, not the project's.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};

use super::mentions::{Mentions, Names};
use super::{Secrets, forms};
use crate::error::Result;
use crate::model::{Listed, Run, World, path};

const SHARED_FOLDERS: [&str; 5] = ["/tmp", "/var/tmp", "/dev/shm", "/home", "/Users"];
const LONGEST_ENDING: usize = 7;

impl Secrets {
    /// Each such name gives way to a placeholder with the same ending, so a count or a `*.csv` finds as much as before.
    pub(super) fn cut_listings(&self, world: &mut World, runs: &[Run], mentions: Mentions) -> Result<()> {
        let mut unused: BTreeMap<BString, Vec<usize>> = BTreeMap::new();
        let mut names = Names::new();
        for dir in private_folders(world).into_iter().filter(|dir| !self.is_revealed(dir)) {
            let order = world.files.get(&dir).and_then(|entry| entry.order.as_ref());
            let Some(order) = order.filter(|_| self.recorded.as_ref().is_none_or(|it| !it.has_listing(&dir))) else {
                continue;
            };
            for (index, Listed(name, _)) in order.iter().enumerate() {
                let file = path::join(&dir, name);
                if !world.files.contains_key(&file) && !runs.iter().any(|run| run.outputs.contains_key(&file)) {
                    unused.entry(dir.clone()).or_default().push(index);
                    names.extend(spellings(name));
                }
            }
        }
        let mut spelt_out = mentions.in_outputs(&names, runs)?;
        spelt_out.extend(mentions.in_command(&names, world)?.into_iter().chain(mentions.in_own_files(&names, world)?));
        for (dir, indexes) in unused {
            let Some(order) = world.files.get_mut(&dir).and_then(|entry| entry.order.as_mut()) else { continue };
            for index in indexes {
                let name = &mut order[index].0;
                if !spellings(name).any(|spelling| spelt_out.contains(&spelling)) {
                    *name = placeholder(name, index);
                }
            }
        }
        Ok(())
    }
}

fn private_folders(world: &World) -> Names {
    let variable =
        |name| world.process.variable(name).filter(|dir| dir.starts_with(b"/")).and_then(|dir| world.resolve(dir));
    let (home, temporary) = (variable("HOME"), variable("TMPDIR"));
    let above = home.iter().chain([&world.project]).flat_map(|dir| path::ancestors(dir)).map(BString::from);
    above.chain(home.clone()).chain(temporary).chain(SHARED_FOLDERS.map(BString::from)).collect()
}

fn spellings(name: &[u8]) -> impl Iterator<Item = BString> {
    ["", ":json", ":json-ascii", ":url"].into_iter().filter_map(|form| forms::spell(name, form)).map(BString::from)
}

fn placeholder(name: &[u8], index: usize) -> BString {
    let ending = path::extension(name);
    let is_common = (1..=LONGEST_ENDING).contains(&ending.len())
        && ending.iter().all(u8::is_ascii_alphanumeric)
        && (ending.len() <= 4 || ["ipynb", "jsonl", "fasta", "fastq", "parquet"].iter().any(|known| ending == *known));
    let hidden = if name.starts_with(b".") { "." } else { "" };
    let ending = if is_common { format!(".{}", ending.to_str_lossy()) } else { String::new() };
    format!("{hidden}withheld-{index}{ending}").into()
}
