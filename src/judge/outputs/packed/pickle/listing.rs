//! Lists what a pickle holds as a table of paths and values, such as `history.loss[3]` and `0.25`.
//!
//! A path also names each array, and makes the list independent of the protocol and of which strings are shared.

use std::collections::HashMap;
use std::io::Cursor;

use bstr::ByteSlice;

use super::super::{MAX_HELD, MEMBER_COST, Member, rows};
use super::graph::{Graph, Id, Node, Object};
use super::numpy;
use super::torch::Storages;

/// Python's own limit on recursion keeps real pickles below this.
const MAX_DEPTH: usize = 400;
/// A longer key is listed as a value, and longer bytes become a member.
const MAX_INLINE: usize = 100;
/// A tuple of up to this many plain values, such as a shape, takes one line.
const MAX_SHORT_TUPLE: usize = 8;

pub(super) struct Listing<'a> {
    graph: &'a Graph,
    pub table: Vec<u8>,
    pub members: Vec<Member<'static>>,
    pub storages: Storages,
    /// The path at which each container was listed.
    listed: HashMap<Id, String>,
    size: u64,
    depth: usize,
}

impl<'a> Listing<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let (table, storages) = (rows::line(["path", "value"]), Storages::default());
        Self { graph, table, members: Vec::new(), storages, listed: HashMap::new(), size: 0, depth: 0 }
    }

    /// `None` if the value is too deep or too large.
    pub fn add(&mut self, path: &str, id: Id) -> Option<()> {
        if let Some(cell) = self.plain(id).or_else(|| self.short_tuple(id)) {
            return self.line(path, &cell);
        }
        if let Some(first) = self.listed.get(&id) {
            return self.line(path, &format!("the same as {first}"));
        }
        self.listed.insert(id, path.into());
        self.depth = Some(self.depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        self.add_container(path, id)?;
        self.depth -= 1;
        self.grow(path.len() as u64)
    }

    fn add_container(&mut self, path: &str, id: Id) -> Option<()> {
        let graph = self.graph;
        match &graph.nodes[id] {
            Node::Tuple(items) | Node::List(items) if items.is_empty() => self.line(path, "[]"),
            Node::Tuple(items) | Node::List(items) => self.add_items(path, items),
            Node::Set(items) => self.add_set(path, items),
            Node::Dict(entries) if entries.is_empty() => self.line(path, "{}"),
            Node::Dict(entries) => self.add_entries(path, entries),
            Node::Persistent(reference) => match self.storages.note(graph, *reference, name_of(path)) {
                Some(storage) => self.line(path, &storage),
                None => self.add(path, *reference),
            },
            Node::Object(object) => match numpy::array(graph, id) {
                Some(array) => self.add_array(path, array),
                None => self.add_object(path, object),
            },
            // It may be a file of its own, as a pickled tensor's storage is.
            _ => self.add_member(path, "bytes", Member::new(name_of(path), Cursor::new(graph.bytes(id)?.clone()))),
        }
    }

    fn add_items(&mut self, path: &str, items: &[Id]) -> Option<()> {
        items.iter().enumerate().try_for_each(|(index, &item)| self.add(&format!("{path}[{index}]"), item))
    }

    /// The order of a set follows the hashes of its strings, which Python draws anew for each process.
    fn add_set(&mut self, path: &str, items: &[Id]) -> Option<()> {
        let mut sorted = Vec::new();
        for &item in items {
            let cell = self.plain(item).or_else(|| self.short_tuple(item));
            self.grow(cell.as_ref().map_or(0, String::len) as u64)?;
            sorted.push((cell, item));
        }
        sorted.sort();
        self.line(path, "set")?;
        self.add_items(path, &sorted.into_iter().map(|(_, item)| item).collect::<Vec<_>>())
    }

    fn add_entries(&mut self, path: &str, entries: &[Id]) -> Option<()> {
        for (index, &[key, value]) in entries.as_chunks().0.iter().enumerate() {
            let name = self.plain(key).or_else(|| self.short_tuple(key)).filter(|name| name.len() <= MAX_INLINE);
            let path = match name {
                Some(name) if path.is_empty() => name,
                Some(name) => format!("{path}.{name}"),
                None => {
                    self.add(&format!("{path}[key {index}]"), key)?;
                    format!("{path}[value {index}]")
                }
            };
            self.add(&path, value)?;
        }
        Some(())
    }

    fn add_object(&mut self, path: &str, object: &Object) -> Option<()> {
        self.add(path, object.callable)?;
        for (index, &argument) in object.arguments.iter().enumerate() {
            self.add(&format!("{path}({index})"), argument)?;
        }
        self.add_items(path, &object.items)?;
        self.add_entries(path, &object.entries)?;
        object.state.iter().chain(&object.payload).try_for_each(|&part| self.add(path, part))
    }

    fn add_array(&mut self, path: &str, array: numpy::Array) -> Option<()> {
        if numpy::has_unit(self.graph, array.dtype) {
            self.add(&format!("{path}.dtype"), array.dtype)?;
        }
        self.grow(array.datatype.size().min(MAX_HELD as usize) as u64)?;
        let member = array.datatype.member(name_of(path), &array.shape, &array.order, Cursor::new(array.elements));
        self.add_member(path, "array", member)
    }

    fn add_member(&mut self, path: &str, what: &str, member: Member<'static>) -> Option<()> {
        self.members.push(member);
        self.grow(MEMBER_COST)?;
        self.line(path, what)
    }

    fn line(&mut self, path: &str, cell: &str) -> Option<()> {
        let line = rows::line([if path.is_empty() { "." } else { path }, cell]);
        self.table.extend(&line);
        self.grow(line.len() as u64)
    }

    fn grow(&mut self, bytes: u64) -> Option<()> {
        self.size += bytes;
        (self.size <= MAX_HELD).then_some(())
    }

    /// The cell of a value that holds no others.
    fn plain(&self, id: Id) -> Option<String> {
        Some(match &self.graph.nodes[id] {
            Node::None => "None".into(),
            Node::Bool(value) => if *value { "True" } else { "False" }.into(),
            Node::Integer(value) => value.to_string(),
            Node::BigInteger(bytes) => big_integer(bytes),
            Node::Float(value) => format!("{value:?}"),
            Node::Text(text) => rows::text(text),
            Node::Bytes(bytes) if bytes.len() <= MAX_INLINE => format!("b'{}'", rows::text(bytes)),
            Node::Global(name) => name.clone(),
            Node::Object(_) => numpy::scalar(self.graph, id).or_else(|| self.date(id))?,
            _ => return None,
        })
    }

    fn short_tuple(&self, id: Id) -> Option<String> {
        let Node::Tuple(items) = &self.graph.nodes[id] else { return None };
        let items = items.get(..).filter(|items| items.len() <= MAX_SHORT_TUPLE)?;
        let cell = |&item: &Id| self.plain(item).filter(|cell| cell.len() <= MAX_INLINE && !cell.contains(", "));
        Some(format!("({})", items.iter().map(cell).collect::<Option<Vec<_>>>()?.join(", ")))
    }

    /// Written out, a date can be known as the run's own.
    fn date(&self, id: Id) -> Option<String> {
        let (class, object) = self.graph.object(id)?;
        let packed = self.graph.bytes(*object.arguments.first()?)?.as_bytes();
        let (&[high, low, month, day], time) = packed.split_first_chunk()?;
        let date = format!("{}-{:02}-{day:02}", u16::from_be_bytes([high, low]), month & 0x7f);
        match (class, time) {
            ("datetime.date", []) => Some(date),
            ("datetime.datetime", &[hour, minute, second, a, b, c]) => {
                Some(format!("{date} {hour:02}:{minute:02}:{second:02}.{:06}", u32::from_be_bytes([0, a, b, c])))
            }
            _ => None,
        }
    }
}

/// A tensor's storage is the first argument of the call that makes it, and goes by the tensor's name.
fn name_of(path: &str) -> &str {
    path.trim_end_matches("(0)")
}

/// A UUID is such a number. It has all its 32 digits, so that it looks the same in every run.
fn big_integer(bytes: &[u8]) -> String {
    let is_negative = bytes.last().is_some_and(|highest| *highest >= 0x80);
    let digits = hex::encode(bytes.iter().rev().copied().skip_while(|byte| *byte == 0).collect::<Vec<_>>());
    format!("{}{digits:0>32}", if is_negative { "complement " } else { "" })
}
