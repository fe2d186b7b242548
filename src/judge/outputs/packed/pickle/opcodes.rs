//! Follows the opcodes of protocols 2 to 5, and notes each call that they ask for in place of making it.

use std::collections::HashMap;

use bstr::ByteSlice;
use bytes::Bytes;

use super::super::rows;
use super::graph::{Graph, Id, Node, Object};
use super::numpy::{self, Payload};

/// A list of ten million numbers fits.
const MAX_OPCODES: u64 = 16_000_000;
/// The bytes and references that may be copied. A short opcode can ask for a long copy again and again.
const MAX_COPIED: u64 = 1 << 30;
/// joblib puts a pickle within a pickle for an array of objects.
const MAX_NESTING: usize = 4;

pub struct Reader {
    rest: Bytes,
    pub graph: Graph,
    opcodes: u64,
    copied: u64,
}

#[derive(Default)]
struct Machine {
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
    nesting: usize,
}

impl Machine {
    fn top(&self) -> Option<Id> {
        self.stack.last().copied()
    }

    fn pop_many(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Id>> {
        let mark = self.marks.pop()?;
        self.pop_many(self.stack.len().checked_sub(mark)?)
    }
}

impl Reader {
    pub fn new(file: Bytes) -> Self {
        Self { rest: file, graph: Graph::default(), opcodes: 0, copied: 0 }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self, count: u64) -> Option<Bytes> {
        (count <= self.rest.len() as u64).then(|| self.rest.split_to(count as usize))
    }

    pub fn number(&mut self, size: u64) -> Option<u64> {
        Some(self.take(size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Reads one pickle, and gives its value. `None` if it is damaged or too large.
    pub fn load(&mut self) -> Option<Id> {
        self.run(Machine::default())
    }

    fn run(&mut self, mut machine: Machine) -> Option<Id> {
        loop {
            self.opcodes = Some(self.opcodes + 1).filter(|count| *count <= MAX_OPCODES)?;
            match self.number(1)? as u8 {
                b'.' => return machine.stack.pop(),
                opcode => self.step(opcode, &mut machine)?,
            }
        }
    }

    /// Takes the opcodes that change what is already there.
    fn step(&mut self, opcode: u8, machine: &mut Machine) -> Option<()> {
        match opcode {
            0x80 /* PROTO */ => drop(self.take(1)?),
            0x95 /* FRAME */ => drop(self.take(8)?),
            0x98 /* READONLY_BUFFER */ => {}
            b'(' /* MARK */ => machine.marks.push(machine.stack.len()),
            b'0' /* POP */ => drop(machine.pop_many(1)?),
            b'1' /* POP_MARK */ => drop(machine.pop_to_mark()?),
            b'2' /* DUP */ => machine.stack.push(machine.top()?),
            b'q' | b'r' | 0x94 /* BINPUT, LONG_BINPUT, MEMOIZE */ => {
                let next = machine.memo.len() as u64;
                let index = if opcode == 0x94 { next } else { self.number(if opcode == b'q' { 1 } else { 4 })? };
                machine.memo.insert(index, machine.top()?);
            }
            b'h' | b'j' /* BINGET, LONG_BINGET */ => {
                let index = self.number(if opcode == b'h' { 1 } else { 4 })?;
                machine.stack.push(*machine.memo.get(&index)?);
            }
            b'a' | b'e' | 0x90 /* APPEND, APPENDS, ADDITEMS */ => {
                let added = if opcode == b'a' { machine.pop_many(1)? } else { machine.pop_to_mark()? };
                match &mut self.graph.nodes[machine.top()?] {
                    Node::List(items) | Node::Set(items) => items.extend(added),
                    Node::Object(object) => object.items.extend(added),
                    _ => return None,
                }
            }
            b's' | b'u' /* SETITEM, SETITEMS */ => {
                let added = if opcode == b's' { machine.pop_many(2)? } else { machine.pop_to_mark()? };
                let added = Some(added).filter(|added| added.len().is_multiple_of(2))?;
                match &mut self.graph.nodes[machine.top()?] {
                    Node::Dict(entries) => entries.extend(added),
                    Node::Object(object) => object.entries.extend(added),
                    _ => return None,
                }
            }
            b'b' /* BUILD */ => {
                let (state, id) = (machine.stack.pop()?, machine.top()?);
                let payload = self.joblib_payload(id, state, machine.nesting)?;
                let Node::Object(object) = &mut self.graph.nodes[id] else { return None };
                object.state.push(state);
                object.payload = payload;
            }
            _ => {
                let node = self.literal(opcode).or_else(|| self.compound(opcode, machine))?;
                machine.stack.push(self.add(node));
            }
        }
        Some(())
    }

    fn literal(&mut self, opcode: u8) -> Option<Node> {
        Some(match opcode {
            b'N' /* NONE */ => Node::None,
            0x88 | 0x89 /* NEWTRUE, NEWFALSE */ => Node::Bool(opcode == 0x88),
            b'K' /* BININT1 */ => Node::Integer(self.number(1)? as i64),
            b'M' /* BININT2 */ => Node::Integer(self.number(2)? as i64),
            b'J' /* BININT */ => integer(self.take(4)?),
            0x8a /* LONG1 */ => integer(self.counted(1)?),
            0x8b /* LONG4 */ => integer(self.counted(4)?),
            b'I' /* INT */ => Node::Integer(self.line()?.to_str().ok()?.parse().ok()?),
            b'G' /* BINFLOAT */ => Node::Float(f64::from_bits(self.number(8)?.swap_bytes())),
            0x8c | b'U' /* SHORT_BINUNICODE, SHORT_BINSTRING */ => Node::Text(self.counted(1)?),
            b'X' | b'T' /* BINUNICODE, BINSTRING */ => Node::Text(self.counted(4)?),
            0x8d /* BINUNICODE8 */ => Node::Text(self.counted(8)?),
            b'C' /* SHORT_BINBYTES */ => Node::Bytes(self.counted(1)?),
            b'B' /* BINBYTES */ => Node::Bytes(self.counted(4)?),
            0x8e | 0x96 /* BINBYTES8, BYTEARRAY8 */ => Node::Bytes(self.counted(8)?),
            b'c' /* GLOBAL */ => global(&self.line()?, &self.line()?)?,
            b')' /* EMPTY_TUPLE */ => Node::Tuple(Vec::new()),
            b']' /* EMPTY_LIST */ => Node::List(Vec::new()),
            b'}' /* EMPTY_DICT */ => Node::Dict(Vec::new()),
            0x8f /* EMPTY_SET */ => Node::Set(Vec::new()),
            _ => return None,
        })
    }

    /// Takes the opcodes that make one value of those on the stack.
    fn compound(&mut self, opcode: u8, machine: &mut Machine) -> Option<Node> {
        Some(match opcode {
            0x85..=0x87 /* TUPLE1 to TUPLE3 */ => Node::Tuple(machine.pop_many(usize::from(opcode - 0x84))?),
            b't' /* TUPLE */ => Node::Tuple(machine.pop_to_mark()?),
            b'l' /* LIST */ => Node::List(machine.pop_to_mark()?),
            0x91 /* FROZENSET */ => Node::Set(machine.pop_to_mark()?),
            b'Q' /* BINPERSID */ => Node::Persistent(machine.stack.pop()?),
            0x93 /* STACK_GLOBAL */ => {
                let names = machine.pop_many(2)?;
                global(self.graph.text(names[0])?, self.graph.text(names[1])?)?
            }
            b'R' | 0x81 | 0x92 /* REDUCE, NEWOBJ, NEWOBJ_EX */ => {
                let parts = machine.pop_many(if opcode == 0x92 { 3 } else { 2 })?;
                self.call(parts[0], [self.graph.sequence(parts[1])?, &parts[2..]].concat())?
            }
            _ => return None,
        })
    }

    /// Before protocol 4, bytes and sets have no opcodes of their own and are written as calls.
    fn call(&mut self, callable: Id, arguments: Vec<Id>) -> Option<Node> {
        let graph = &self.graph;
        let (node, copied) = match (graph.global(callable), &arguments[..]) {
            (Some("_codecs.encode"), &[text, encoding]) if graph.text(encoding) == Some(b"latin1") => {
                let text = graph.text(text)?.to_str().ok()?;
                let bytes: Vec<u8> = text.chars().map(|code| code.try_into().ok()).collect::<Option<_>>()?;
                (Node::Bytes(bytes.into()), text.len())
            }
            (Some("builtins.set" | "builtins.frozenset" | "__builtin__.set" | "__builtin__.frozenset"), &[list]) => {
                let items = graph.sequence(list)?;
                (Node::Set(items.to_vec()), size_of_val(items))
            }
            _ => {
                let copied = size_of_val(&arguments[..]) + size_of::<Object>();
                (Node::Object(Box::new(Object { callable, arguments, ..Object::default() })), copied)
            }
        };
        self.copied += copied as u64;
        (self.copied <= MAX_COPIED).then_some(node)
    }

    /// Reads what follows the opcode if the object is one of joblib's arrays.
    fn joblib_payload(&mut self, id: Id, state: Id, nesting: usize) -> Option<Option<Id>> {
        if !self.graph.object(id).is_some_and(|(class, _)| numpy::is_joblib_array(class)) {
            return Some(None);
        }
        match numpy::joblib_payload(&self.graph, state)? {
            Payload::Pickle if nesting == MAX_NESTING => None,
            Payload::Pickle => self.run(Machine { nesting: nesting + 1, ..Machine::default() }).map(Some),
            Payload::Elements { size, is_padded } => {
                if is_padded {
                    self.counted(1)?;
                }
                let elements = self.take(size)?;
                Some(Some(self.add(Node::Bytes(elements))))
            }
        }
    }

    fn add(&mut self, node: Node) -> Id {
        self.graph.nodes.push(node);
        self.graph.nodes.len() - 1
    }

    /// Bytes that follow their count, which has this size.
    fn counted(&mut self, size: u64) -> Option<Bytes> {
        let count = self.number(size)?;
        self.take(count)
    }

    fn line(&mut self) -> Option<Bytes> {
        let line = self.take(self.rest.find_byte(b'\n')? as u64)?;
        self.take(1).map(|_| line)
    }
}

fn integer(bytes: Bytes) -> Node {
    if bytes.len() > 8 {
        return Node::BigInteger(bytes);
    }
    let sign = if bytes.last().is_some_and(|highest| *highest >= 0x80) { -1 } else { 0 };
    Node::Integer(bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i64::from(byte)))
}

fn global(module: &[u8], name: &[u8]) -> Option<Node> {
    const MAX_NAME: usize = 256;
    // NumPy 2 renamed this module, which changes no value.
    let name =
        (module.len() + name.len() <= MAX_NAME).then(|| format!("{}.{}", rows::text(module), rows::text(name)))?;
    Some(Node::Global(name.replace("numpy._core.", "numpy.core.")))
}
