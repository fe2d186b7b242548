//! Every secret here is made up.

mod detection;
mod replaying;
mod sealing;

use bstr::{BString, ByteSlice};
use tempfile::TempDir;

use super::{Overrules, Secrets};
use crate::model::{Blob, Entry, Exit, Node, Run, Stream, StreamKind, Tree, Usage, World, path};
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
        Self {
            secrets: Secrets::new(&Overrules { withhold: list(withhold), reveal: list(reveal) }, PROJECT).unwrap(),
            world: World { project: PROJECT.into(), ..World::default() },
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
        let is_withheld = self.secrets.screen_file(&file, |limit| Some(content.bytes().take(limit).collect()));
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
        self.secrets.seal(&mut self.world, &mut [], &mut [], &self.staging).unwrap()
    }

    /// What is stored if the run prints this.
    fn printed(&self, stdout: &str) -> String {
        let mut run = self.run(stdout, &[]);
        self.secrets.seal_run(&mut run, &self.staging).unwrap();
        self.text(run.stdout)
    }

    /// Seals, and goes on as a reviewer with these `--env` and `--with`.
    fn replay(&mut self, env: &[(&str, &str)], with: &[(&str, &str)]) {
        let withheld = self.seal();
        self.secrets = Secrets::for_replay(&withheld, &self.world);
        for (name, value) in env {
            self.secrets.supply_variable(name.as_bytes(), value.as_bytes());
            self.world.process.set_variable(*name, *value);
        }
        for (name, content) in with {
            self.secrets.supply_file(&path::absolute(PROJECT, name.as_bytes()), content.as_bytes());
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
