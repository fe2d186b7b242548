//! A file of results, as the output of a run.

use std::io::{Cursor, Read};

use crate::error::Result;
use crate::judge::outputs::{Case, Replayed, Side, judge};
use crate::model::{Blob, Entry, Exit, Node, Rules, Run, Usage, World};

/// Compares the file with itself, so that it is read to its end, and then with a copy in which a byte is changed.
pub fn compared(file: &[u8]) -> bool {
    let mut changed = file.to_vec();
    if let Some(byte) = changed.get_mut(file.len() * 7 / 8) {
        *byte ^= 1;
    }
    are_judged([file, file]) && are_judged([file, &changed])
}

fn are_judged(files: [&[u8]; 2]) -> bool {
    // Outputs with one digest would not be opened.
    let blobs = ["recorded", "replayed"].map(Blob::of);
    let runs = blobs.map(|blob| {
        let (exit, usage, nothing) = (Exit::Code(0), Usage::default(), Blob::of(""));
        let outputs = [("/lab/out".into(), Entry::new(Node::File(blob), 0o644, 0))].into_iter().collect();
        Run { cell: None, started: 0, exit, usage, stdout: nothing, stderr: nothing, outputs }
    });
    let world = World { project: "/lab".into(), ..World::default() };
    let [recorded, replayed] = runs.each_ref().map(|run| Side { run, world: &world });
    let open = |blob| -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(Cursor::new(files[usize::from(blob == blobs[1])].to_vec())))
    };
    let replays = [Replayed { side: replayed, slowed: false, pids: &[] }];
    judge(&Case { recorded, replays: &replays, rules: &Rules::default(), world_changed: false, open: &open }).is_ok()
}
