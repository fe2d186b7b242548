//! Small bundles for tests.

use super::*;

/// A record of `./run` that read these files and printed nothing.
pub fn bundle<P: AsRef<[u8]>>(name: &str, files: impl IntoIterator<Item = (P, Blob)>) -> Bundle {
    let mut world = World { project: "/".into(), ..World::default() };
    world.process.cwd = "/".into();
    world.process.args = vec!["./run".into()];
    for (file, blob) in files {
        insert(&mut world.files, file, Node::File(blob));
    }
    let layer = Digest::of("");
    Bundle {
        name: name.into(),
        kind: Kind::Record,
        created: 2,
        tool: "evarc".into(),
        parents: Vec::new(),
        world: Some(world),
        condition: Condition {
            problem: layer,
            instance: layer,
            algorithm: layer,
            implementation: layer,
            support: layer,
        },
        rules: Rules::default(),
        runs: vec![run()],
        evaluation: None,
        samples: Vec::new(),
        withheld: Vec::new(),
        gaps: Vec::new(),
        judgement: None,
    }
}

/// One that ended well, and printed and wrote nothing.
pub fn run() -> Run {
    Run {
        cell: None,
        started: 1,
        exit: Exit::Code(0),
        usage: Usage { time: 1.5, cpu_time: 0.1, memory: 4096 },
        stdout: Blob::of(""),
        stderr: Blob::of(""),
        outputs: Tree::new(),
    }
}

/// Adds an entry, and a folder for each ancestor that the tree lacks.
pub fn insert(tree: &mut Tree, path: impl AsRef<[u8]>, node: Node) -> &mut Entry {
    for dir in path::ancestors(path.as_ref()) {
        tree.entry(dir.into()).or_insert(Entry::new(Node::Dir, 0o755, 3));
    }
    tree.entry(path.as_ref().into()).and_modify(|entry| entry.node = node.clone()).or_insert(Entry::new(node, 0o644, 3))
}

pub fn world(bundle: &mut Bundle) -> &mut World {
    bundle.world.as_mut().unwrap()
}
