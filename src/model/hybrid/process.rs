//! How a hybrid's command is started.

use std::collections::BTreeSet;

use super::{Swap, Swaps};
use crate::model::component::{Files, Key};
use crate::model::{Process, Stream, StreamKind, Variable};

pub fn mix(sides: &[Files; 2], swaps: &Swaps, project: &[u8]) -> Process {
    let [a, b] = sides.each_ref().map(|side| moved(side, project));
    let side = |swap: Swap| if swaps.contains(&swap) { &b } else { &a };
    let of = |key: Key| side(key.into());
    let args = (0..a.args.len().max(b.args.len())).filter_map(|index| of(Key::Arg(index)).args.get(index).cloned());
    let variable = |Variable(name, _): &Variable| {
        Some(Variable(name.clone(), of(Key::Env(name.clone())).variable(name)?.to_owned()))
    };
    let added = b.env.iter().filter(|variable| a.variable(&variable.0).is_none());
    let limit = |name: &String| Some((name.clone(), *of(Key::Limit(name.clone())).limits.get(name)?));
    let descriptors: BTreeSet<i32> = a.streams.iter().chain(&b.streams).map(|stream| stream.fd).collect();
    let stream = |fd: i32| {
        let [content, terminal, wiring] =
            [of(Key::Stream(fd)), of(Key::Tty), side(Swap::Streams)].map(|it| find(it, fd));
        let mut stream = wiring.or(content).cloned()?;
        stream.input = content.and_then(|content| content.input);
        let is_terminal = |stream: &&Stream| matches!(stream.kind, StreamKind::Terminal { .. });
        let plain = [wiring, content, terminal].into_iter().flatten().find(|stream| !is_terminal(stream));
        let offset = match content.map(|content| content.kind) {
            Some(StreamKind::File { offset }) => offset,
            _ => 0,
        };
        stream.kind = match terminal.filter(is_terminal).or(plain).map_or(StreamKind::Pipe, |stream| stream.kind) {
            kind @ StreamKind::Terminal { .. } => kind,
            kind if stream.input.is_none() => kind,
            kind if offset > 0 || matches!(kind, StreamKind::File { .. }) => StreamKind::File { offset },
            _ => StreamKind::Pipe,
        };
        Some(stream)
    };
    Process {
        args: args.collect(),
        cwd: of(Key::Cwd).cwd.clone(),
        env: a.env.iter().chain(added).filter_map(variable).collect(),
        limits: a.limits.keys().chain(b.limits.keys()).filter_map(limit).collect(),
        umask: of(Key::Umask).umask,
        uid: of(Key::User).uid,
        gid: of(Key::User).gid,
        hostname: of(Key::Hostname).hostname.clone(),
        ignored_signals: of(Key::Signals).ignored_signals.clone(),
        streams: descriptors.into_iter().filter_map(stream).collect(),
        interrupt: side(Swap::Streams).interrupt,
        fakes_root: of(Key::User).fakes_root,
        uses_own_address: a.uses_own_address || b.uses_own_address,
    }
}

pub fn wiring_differs(a: &Process, b: &Process) -> bool {
    let wiring = |process: &Process| -> Vec<_> {
        process.streams.iter().map(|it| (it.fd, std::mem::discriminant(&it.kind), it.closed_after)).collect()
    };
    a.interrupt != b.interrupt || wiring(a) != wiring(b)
}

fn find(process: &Process, fd: i32) -> Option<&Stream> {
    process.streams.iter().find(|stream| stream.fd == fd)
}

/// As it would have been with its project at `project`.
fn moved(side: &Files, project: &[u8]) -> Process {
    let mut process = side.world.process.clone();
    let values = process.env.iter_mut().map(|variable| &mut variable.1);
    for text in process.args.iter_mut().chain(values).chain([&mut process.cwd]) {
        *text = side.moved(text, project);
    }
    process
}
