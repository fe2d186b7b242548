//! Every secret here is made up.

mod chance;
mod detection;
mod packed;
mod person;
mod replaying;
mod sealing;
mod texts;

use bstr::{BString, ByteSlice};
use tempfile::TempDir;

use super::{Overrules, Secrets};
use crate::model::{
    Blob, Bundle, Entry, Exit, Gap, Kind, Node, Rules, Run, Stream, StreamKind, Tree, Usage, World, path,
};
use crate::session::workspace::new_bundle;
use crate::store::{Staging, Store};

const PROJECT: &[u8] = b"/work/lab";
const SECRET: &str = "plum-Orchard-73";

/// Put together here, so that no scanner takes this file for a leak.
fn hub_token() -> String {
    format!("hf_{}", "MadeUpForTests".repeat(2))
}

/// Goes through the steps of a recording.
struct Lab {
    secrets: Secrets,
    world: World,
    staging: Staging,
    _folder: TempDir,
}

impl Lab {
    fn new() -> Self {
        Self::overruled(&[], &[])
    }

    fn overruled(withhold: &[&str], reveal: &[&str]) -> Self {
        let list = |patterns: &[&str]| patterns.iter().map(|pattern| pattern.to_string()).collect();
        let folder = tempfile::tempdir().unwrap();
        let overrules = Overrules { withhold: list(withhold), reveal: list(reveal) };
        let world = World { project: PROJECT.into(), ..World::default() };
        Self {
            secrets: Secrets::for_recording(&overrules, &world, None).unwrap(),
            world,
            staging: Store::open(folder.path()).unwrap().stage().unwrap(),
            _folder: folder,
        }
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.world.process.set_variable(name, value);
        self
    }

    fn args(mut self, args: &[&str]) -> Self {
        self.world.process.args = args.iter().map(|arg| BString::from(*arg)).collect();
        self
    }

    fn stdin(mut self, text: &str) -> Self {
        self.world.process.streams =
            vec![Stream { fd: 0, kind: StreamKind::Pipe, input: Some(self.put(text)), closed_after: None }];
        self
    }

    fn file(mut self, name: &str, content: &str) -> Self {
        let file = path::absolute(PROJECT, name.as_bytes());
        let is_withheld = self.secrets.screen_file(&file, || Some(content.as_bytes()));
        let node = if is_withheld { Node::Withheld } else { Node::File(self.put(content)) };
        self.entry(name, node);
        self
    }

    fn entry(&mut self, name: &str, node: Node) -> &mut Entry {
        let file = path::absolute(PROJECT, name.as_bytes());
        for dir in path::ancestors(&file) {
            self.world.files.entry(dir.into()).or_insert(Entry::new(Node::Dir, 0o755, 0));
        }
        self.world.files.entry(file).insert_entry(Entry::new(node, 0o644, 0)).into_mut()
    }

    fn put(&self, text: &str) -> Blob {
        self.staging.put_bytes(text.as_bytes()).unwrap()
    }

    fn text(&self, blob: Blob) -> String {
        self.staging.read(blob).unwrap().to_str_lossy().into_owned()
    }

    fn content(&self, tree: &Tree, name: &str) -> String {
        self.text(tree[&path::absolute(PROJECT, name.as_bytes())].content().unwrap())
    }

    fn run(&self, stdout: &str, outputs: &[(&str, &str)]) -> Run {
        let output = |(name, text): &(&str, &str)| {
            (path::absolute(PROJECT, name.as_bytes()), Entry::new(Node::File(self.put(text)), 0o644, 0))
        };
        Run {
            cell: None,
            started: 0,
            exit: Exit::Code(0),
            usage: Usage::default(),
            stdout: self.put(stdout),
            stderr: self.put(""),
            outputs: outputs.iter().map(output).collect(),
        }
    }

    fn seal(&mut self) -> Vec<String> {
        self.seal_with(Vec::new(), Vec::new()).withheld
    }

    fn seal_with(&mut self, runs: Vec<Run>, gaps: Vec<Gap>) -> Bundle {
        let empty = new_bundle(String::new(), Kind::Record, self.world.clone(), Rules::default());
        let sealed = self.secrets.seal(Bundle { runs, gaps, ..empty }, &self.staging).unwrap().into_inner();
        self.world = sealed.world.clone().unwrap();
        sealed
    }

    fn mask(&self, run: &mut Run) {
        self.secrets.mask_run(run, &self.world.process, &self.staging).unwrap();
    }

    /// What is stored if the run prints this.
    fn printed(&self, stdout: &str) -> String {
        let mut run = self.run(stdout, &[]);
        self.mask(&mut run);
        self.text(run.stdout)
    }

    /// Seals, and goes on as a reviewer with these `--env` and `--with`.
    fn replay(&mut self, env: &[(&str, &str)], with: &[(&str, &str)]) {
        self.secrets = Secrets::for_replay(&self.seal_with(Vec::new(), Vec::new()));
        for (name, value) in env {
            self.secrets.supply_variable(name.as_bytes(), value.as_bytes());
            self.world.process.set_variable(*name, *value);
        }
        for (name, content) in with {
            self.secrets
                .supply_file(&path::absolute(PROJECT, name.as_bytes()), self.put(content), &self.staging)
                .unwrap();
        }
        self.secrets.unseal(&mut self.world, &self.staging).unwrap();
    }
}

fn private_key() -> String {
    let kind = "OPENSSH PRIVATE KEY";
    format!(
        "-----BEGIN {kind}-----\n{}\n{}\n-----END {kind}-----\n",
        "bWFkZSB1cCBv".repeat(5),
        "bm90IGEga2V5".repeat(5)
    )
}
