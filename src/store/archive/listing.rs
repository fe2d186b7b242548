//! `index.txt`: the bundle's files as text, for stock tools. It is compared on reading, so it is fixed for format 1.

use std::fmt::Write;

use crate::model::{Blob, Node, Tree};
use crate::store::Found;

pub fn of(Found { id, bundle }: &Found) -> String {
    let mut text = format!("bundle {id}\n");
    if let Some(world) = &bundle.world {
        let process = &world.process;
        text += &format!("cwd {}\n", escaped(&process.cwd));
        text.extend(process.args.iter().map(|arg| format!("arg {}\n", escaped(arg))));
        text.extend(
            process.env.iter().map(|variable| format!("env {}={}\n", escaped(&variable.0), escaped(&variable.1))),
        );
        text.extend(
            process
                .streams
                .iter()
                .filter_map(|stream| Some(stream_line(stream.input?, &format!("streams/{}", stream.fd)))),
        );
        text.extend(tree_lines(&world.files, "root"));
        for (number, exchange) in world.http.iter().flat_map(|traffic| traffic.exchanges.iter().enumerate()) {
            text += &stream_line(exchange.request.body, &format!("http/{number}.request"));
            text.extend(exchange.answer().map(|(_, body)| stream_line(body, &format!("http/{number}.reply"))));
        }
    }
    for (number, run) in bundle.runs.iter().enumerate() {
        text += &stream_line(run.stdout, &format!("run-{number}/stdout"));
        text += &stream_line(run.stderr, &format!("run-{number}/stderr"));
        text.extend(tree_lines(&run.outputs, &format!("run-{number}/outputs")));
    }
    text
}

fn stream_line(blob: Blob, path: &str) -> String {
    format!("file 644 {} {path}\n", blob.digest)
}

/// Set-id bits are left out: whoever follows the guide may be root.
fn tree_lines(tree: &Tree, prefix: &str) -> impl Iterator<Item = String> {
    tree.iter().filter_map(move |(path, entry)| {
        let (kind, what) = match &entry.node {
            Node::Dir => ("dir", "-".into()),
            Node::File(blob) => ("file", blob.digest.to_string()),
            Node::Sparse(sparse) => ("sparse", sparse.data.digest.to_string()),
            Node::Link(target) => ("link", escaped(target)),
            _ => return None,
        };
        Some(format!("{kind} {:03o} {what} {prefix}{}\n", entry.mode & 0o777, escaped(path)))
    })
}

/// As `printf %b` reads it.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        if byte.is_ascii_graphic() && byte != b'\\' {
            text.push(byte.into());
        } else {
            let _ = write!(text, "\\0{byte:03o}");
        }
    }
    text
}
