//! What a pickle describes: values, and the calls that would make its objects.

use bytes::Bytes;

/// A place in the graph.
pub type Id = usize;

pub enum Node {
    None,
    Bool(bool),
    Integer(i64),
    /// In two's complement, the lowest byte first.
    BigInteger(Bytes),
    Float(f64),
    Text(Bytes),
    Bytes(Bytes),
    /// A class or a function, such as `numpy.dtype`.
    Global(String),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    Set(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    Object(Box<Object>),
    /// A reference to data that is kept outside the pickle.
    Persistent(Id),
}

#[derive(Default)]
pub struct Object {
    pub callable: Id,
    pub arguments: Vec<Id>,
    pub state: Vec<Id>,
    pub items: Vec<Id>,
    /// Keys and values in turn.
    pub entries: Vec<Id>,
    /// The elements of an array, which joblib writes between the opcodes.
    pub payload: Option<Id>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
}

impl Graph {
    pub fn text(&self, id: Id) -> Option<&[u8]> {
        if let Node::Text(text) = &self.nodes[id] { Some(text) } else { None }
    }

    /// Python 2 has one type for both bytes and text.
    pub fn bytes(&self, id: Id) -> Option<&Bytes> {
        if let Node::Bytes(bytes) | Node::Text(bytes) = &self.nodes[id] { Some(bytes) } else { None }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        if let Node::Integer(number) = self.nodes[id] { number.try_into().ok() } else { None }
    }

    pub fn global(&self, id: Id) -> Option<&str> {
        if let Node::Global(name) = &self.nodes[id] { Some(name) } else { None }
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Node::Tuple(items) | Node::List(items) = &self.nodes[id] { Some(items) } else { None }
    }

    /// The object, with the name of the class or function that makes it.
    pub fn object(&self, id: Id) -> Option<(&str, &Object)> {
        let Node::Object(object) = &self.nodes[id] else { return None };
        Some((self.global(object.callable)?, object))
    }

    pub fn entry(&self, dict: Id, key: &[u8]) -> Option<Id> {
        let Node::Dict(entries) = &self.nodes[dict] else { return None };
        entries.as_chunks().0.iter().find(|[name, _]| self.text(*name) == Some(key)).map(|[_, value]| *value)
    }
}
