//! Recognises NumPy's arrays, numbers and types in a pickle, as NumPy and joblib write them.

use bytes::Bytes;

use super::super::datatype::{Datatype, Item};
use super::graph::{Graph, Id, Node};
use crate::model::path;

const MAX_RANK: usize = 64;
const MAX_FIELDS: usize = 4096;
const MAX_CODE: usize = 32;

pub struct Array {
    pub dtype: Id,
    pub datatype: Datatype,
    pub shape: Vec<u64>,
    /// How the axes are stored, if not by rows.
    pub order: String,
    pub elements: Bytes,
}

/// `None` for all else, also for an array of objects: that holds a list, and needs no help.
pub fn array(graph: &Graph, id: Id) -> Option<Array> {
    let (class, object) = graph.object(id)?;
    let order_of = |order| {
        let is_fortran = graph.text(order) == Some(b"F") || matches!(graph.nodes[order], Node::Bool(true));
        String::from(if is_fortran { " by columns" } else { "" })
    };
    let (dtype, shape, order, elements) = match (class, &object.arguments[..], &object.state[..]) {
        ("numpy.core.multiarray._reconstruct", _, &[state]) => {
            let &[_version, shape, dtype, order, elements] = graph.sequence(state)? else { return None };
            (dtype, shape, order_of(order), elements)
        }
        ("numpy.core.numeric._frombuffer", &[elements, dtype, shape, order], []) => {
            (dtype, shape, order_of(order), elements)
        }
        ("numpy.core.numeric._frombuffer", &[elements, dtype, shape, _, axes], []) => {
            (dtype, shape, format!(" with axes {:?}", lengths(graph, axes)?), elements)
        }
        (_, [], &[state]) if is_joblib_array(class) => {
            let entry = |key: &[u8]| graph.entry(state, key);
            (entry(b"dtype")?, entry(b"shape")?, order_of(entry(b"order")?), object.payload?)
        }
        _ => return None,
    };
    let (datatype, shape, elements) = (datatype(graph, dtype)?, lengths(graph, shape)?, graph.bytes(elements)?.clone());
    let is_whole = datatype.bytes_of(&shape).ok()? == elements.len() as u64;
    is_whole.then_some(Array { dtype, datatype, shape, order, elements })
}

/// One of NumPy's numbers or strings, as a cell.
pub fn scalar(graph: &Graph, id: Id) -> Option<String> {
    let ("numpy.core.multiarray.scalar", object) = graph.object(id)? else { return None };
    let &[dtype, bytes] = &object.arguments[..] else { return None };
    let (item, bytes) = (item(graph, dtype)?, graph.bytes(bytes)?);
    (item.size() == bytes.len()).then(|| item.cell(bytes))
}

/// Whether the type is a date or a duration, whose unit is not part of its `Datatype`.
pub fn has_unit(graph: &Graph, dtype: Id) -> bool {
    code_and_state(graph, dtype).is_some_and(|(code, _)| matches!(code, [b'M' | b'm', ..]))
}

pub enum Payload {
    Pickle,
    Elements { size: u64, is_padded: bool },
}

pub fn is_joblib_array(class: &str) -> bool {
    class.ends_with("joblib.numpy_pickle.NumpyArrayWrapper")
}

/// What follows a joblib array with this state.
pub fn joblib_payload(graph: &Graph, state: Id) -> Option<Payload> {
    let dtype = graph.entry(state, b"dtype")?;
    if code_and_state(graph, dtype)?.0.starts_with(b"O") {
        return Some(Payload::Pickle);
    }
    let size = datatype(graph, dtype)?.bytes_of(&lengths(graph, graph.entry(state, b"shape")?)?).ok()?;
    let alignment = graph.entry(state, b"numpy_array_alignment_bytes");
    Some(Payload::Elements { size, is_padded: alignment.and_then(|id| graph.size(id)).is_some() })
}

fn lengths(graph: &Graph, shape: Id) -> Option<Vec<u64>> {
    let lengths = graph.sequence(shape).filter(|lengths| lengths.len() <= MAX_RANK)?;
    lengths.iter().map(|&length| graph.size(length).map(|length| length as u64)).collect()
}

fn code_and_state(graph: &Graph, dtype: Id) -> Option<(&[u8], &[Id])> {
    let ("numpy.dtype", object) = graph.object(dtype)? else { return None };
    let code = graph.text(*object.arguments.first()?).filter(|code| code.len() <= MAX_CODE)?;
    Some((code, graph.sequence(*object.state.first()?)?))
}

fn item(graph: &Graph, dtype: Id) -> Option<Item> {
    let (code, state) = code_and_state(graph, dtype)?;
    Item::of_numpy(&[graph.text(*state.get(1)?)?.get(..1)?, code].concat())
}

fn datatype(graph: &Graph, dtype: Id) -> Option<Datatype> {
    let whole = item(graph, dtype)?;
    let &[_version, _order, _subarray, names, fields, ..] = code_and_state(graph, dtype)?.1 else { return None };
    let (Node::Tuple(_), Node::Dict(fields)) = (&graph.nodes[names], &graph.nodes[fields]) else {
        return Some(Datatype::Plain(whole));
    };
    let fields = fields.get(..).filter(|fields| fields.len() <= 2 * MAX_FIELDS)?;
    let field = |&[name, place]: &[Id; 2]| {
        let &[dtype, offset, ..] = graph.sequence(place)? else { return None };
        let name = graph.text(name)?;
        Some((path::text(&name[..name.len().min(80)]), graph.size(offset)?, Datatype::Plain(item(graph, dtype)?)))
    };
    Datatype::record(whole.size(), fields.as_chunks().0.iter().map(field))
}
