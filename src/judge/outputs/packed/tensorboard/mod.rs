//! A TensorBoard event file as a table of tags, steps and values, followed by the images and sounds in it.

mod messages;

use std::collections::BTreeMap;
use std::io::{self, Cursor};

use bytes::Bytes;
use prost::Message;

use self::messages::{Event, Histogram, Hyperparameters, Tensor, Value};
use super::super::arrays::Scalar;
use super::{MAX_DOCUMENT, MAX_HELD, MEMBER_COST, Member, damaged, rows, too_large};

const CHECKSUM: usize = 4;

/// A record begins with its length and the checksum of that length.
pub fn begins(head: &[u8]) -> bool {
    head.split_first_chunk().is_some_and(|(length, rest)| rest.starts_with(&masked_crc32c(length).to_le_bytes()))
}

fn masked_crc32c(bytes: &[u8; 8]) -> u32 {
    let add_bit = |crc: u32, _| (crc >> 1) ^ (0x82f6_3b78 * (crc & 1));
    let crc = !bytes.iter().fold(u32::MAX, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), add_bit));
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

pub(super) fn open(file: Bytes) -> io::Result<std::vec::IntoIter<Member<'static>>> {
    let (mut log, mut stamps, mut last_time) = (Log::default(), Vec::new(), 0.0);
    let mut rest = &file[..];
    while !rest.is_empty() {
        let event = Event::decode(file.slice_ref(next_record(&mut rest).ok_or_else(damaged)?))?;
        if stamps.is_empty() {
            stamps = vec![("first time", event.wall_time.to_string()), ("version", event.file_version().into())];
        }
        last_time = event.wall_time;
        for node in event.graph_def.into_iter().flat_map(|graph| graph.node) {
            log.add("graph", event.step, &rows::text(format!("{} {}", node.op, node.name)))?;
        }
        for value in event.summary.into_iter().flat_map(|summary| summary.value) {
            log.add_value(Value::decode(value)?, event.step)?;
        }
    }
    stamps.push(("last time", last_time.to_string()));

    let mut tags = log.lines.into_values();
    let table = Member { stamps, ..Member::table("", rows::table(["tag", "step", "value"], move || Ok(tags.next()))) };
    log.files.sort_by(|a, b| a.name.cmp(&b.name));
    log.files.insert(0, table);
    Ok(log.files.into_iter())
}

fn next_record<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, after) = rest.split_first_chunk().filter(|_| begins(rest))?;
    let length = Some(u64::from_le_bytes(*length)).filter(|length| *length <= MAX_DOCUMENT)?;
    let (record, after) = after.get(CHECKSUM..)?.split_at_checked(length as usize)?;
    *rest = after.get(CHECKSUM..)?;
    Some(record)
}

#[derive(Default)]
struct Log {
    /// By tag, since threads may write their tags in any order.
    lines: BTreeMap<String, Vec<u8>>,
    files: Vec<Member<'static>>,
    size: u64,
}

impl Log {
    fn grow(&mut self, bytes: u64) -> io::Result<()> {
        self.size += bytes;
        if self.size > MAX_HELD { Err(too_large()) } else { Ok(()) }
    }

    fn add(&mut self, tag: &str, step: i64, value: &str) -> io::Result<()> {
        let line = rows::line([&rows::text(tag), &step.to_string(), value]);
        self.grow(line.len() as u64)?;
        self.lines.entry(tag.to_owned()).or_default().extend(line);
        Ok(())
    }

    fn add_file(&mut self, tag: &str, step: i64, file: Bytes) -> io::Result<()> {
        self.files.push(Member::new(format!("{tag} at step {step}"), Cursor::new(file)));
        self.grow(MEMBER_COST + tag.len() as u64)
    }

    fn add_value(&mut self, value: Value, step: i64) -> io::Result<()> {
        let tag = &value.tag;
        if let Some(number) = value.simple_value {
            self.add(tag, step, &format!("{number:?}"))?;
        }
        if let Some(Histogram { min, max, num, sum, sum_squares, bucket }) = value.histo {
            let summary = format!("min {min:?} max {max:?} count {num} sum {sum:?} squares {sum_squares:?}");
            self.add(tag, step, &format!("{summary} buckets {bucket:?}"))?;
        }
        for media in value.image.into_iter().chain(value.audio) {
            self.add_file(tag, step, media.encoded)?;
        }
        if let Some(tensor) = value.tensor {
            self.add_tensor(tag, step, tensor)?;
        }
        let plugin = value.metadata.and_then(|metadata| metadata.plugin_data);
        if let Some(plugin) = plugin.filter(|plugin| plugin.plugin_name == "hparams") {
            let start = Hyperparameters::decode(plugin.content)?.session_start_info;
            for (name, setting) in start.into_iter().flat_map(|start| start.hparams) {
                let number = setting.number_value.map(|number| format!("{number:?}"));
                let text = number.or(setting.bool_value.map(|flag| flag.to_string())).or(setting.string_value);
                self.add(&format!("hparams/{name}"), step, &rows::text(text.unwrap_or_default()))?;
            }
        }
        Ok(())
    }

    /// TensorFlow 2 writes every kind of summary as a tensor.
    fn add_tensor(&mut self, tag: &str, step: i64, tensor: Tensor) -> io::Result<()> {
        let mut cells = Vec::new();
        match scalar(tensor.dtype).map(Scalar::little_endian) {
            Some(element) => cells.extend(element.values(&tensor.tensor_content).map(|value| value.to_string())),
            None if tensor.tensor_content.is_empty() => {}
            None => cells.push(rows::binary(&tensor.tensor_content)),
        }
        cells.extend(tensor.float_val.iter().map(|number| format!("{number:?}")));
        cells.extend(tensor.double_val.iter().map(|number| format!("{number:?}")));
        let integers = [tensor.int_val, tensor.int64_val, tensor.bool_val, tensor.half_val];
        cells.extend(integers.iter().flatten().map(i64::to_string));
        for string in tensor.string_val {
            match str::from_utf8(&string) {
                Ok(text) => cells.push(rows::text(text)),
                Err(_) => self.add_file(tag, step, string)?,
            }
        }
        self.add(tag, step, &cells.join(" "))
    }
}

/// Takes one of TensorFlow's `DataType`s.
fn scalar(dtype: i32) -> Option<Scalar> {
    match dtype {
        1 => Some(Scalar::F32),
        2 => Some(Scalar::F64),
        3 => Scalar::integer(4, true),
        9 => Scalar::integer(8, true),
        14 => Some(Scalar::BF16),
        19 => Some(Scalar::F16),
        _ => None,
    }
}
