//! The rows of a Parquet file, however they are grouped, encoded and compressed.

mod nesting;

use std::io::{self, Cursor};

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;

use super::guard::guarded;
use super::{Member, damaged, rows};

/// The signature, and the first byte of a page's header. The four letters alone could begin a text.
pub const MAGIC: &[u8] = b"PAR1\x15";
/// These repeat the schema, along with the versions of the libraries that wrote it.
const WRITERS_KEYS: [&str; 2] = ["ARROW:schema", "pandas"];

pub(super) fn open(file: Bytes) -> io::Result<std::vec::IntoIter<Member<'static>>> {
    if !nesting::is_shallow(&file) {
        return Err(damaged());
    }
    let reader = guarded(|| SerializedFileReader::new(file).map_err(io::Error::other))?;
    let about = reader.metadata().file_metadata();
    let mut stamps = vec![("writer", about.created_by().unwrap_or_default().to_owned())];
    let mut pairs: Vec<_> = about.key_value_metadata().into_iter().flatten().collect();
    pairs.sort_by_key(|pair| &pair.key);
    let mut metadata = rows::line(["key", "value"]);
    for pair in pairs {
        let value = pair.value.as_deref().unwrap_or_default();
        match WRITERS_KEYS.into_iter().find(|key| *key == pair.key) {
            Some(key) => stamps.push((key, value.to_owned())),
            None => metadata.extend(rows::line([&pair.key, value].map(rows::text))),
        }
    }

    let headings: Vec<_> =
        guarded(|| Ok(about.schema().get_fields().iter().map(|field| field.name().to_owned()).collect()))?;
    let mut records = guarded(|| Ok(RowIter::from_file_into(Box::new(reader))))?;
    let next_row = move || {
        guarded(|| {
            let record = records.next().transpose().map_err(io::Error::other)?;
            Ok(record.map(|record| rows::line(record.get_column_iter().map(|(_, field)| cell(field)))))
        })
    };
    let table = Member { stamps, ..Member::table("", rows::table(headings, next_row)) };
    Ok(vec![table, Member::table("metadata", Cursor::new(metadata))].into_iter())
}

fn cell(field: &Field) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    let entry = |key: String, value| format!("{key}: {}", cell(value));
    match field {
        Field::Float(number) => format!("{number:?}"),
        Field::Double(number) => format!("{number:?}"),
        Field::Str(text) => rows::text(text),
        Field::Bytes(bytes) => rows::binary(bytes.data()),
        Field::ListInternal(list) => format!("[{}]", joined(list.elements().iter().map(cell).collect())),
        Field::Group(group) => {
            format!(
                "{{{}}}",
                joined(group.get_column_iter().map(|(name, field)| entry(rows::text(name), field)).collect())
            )
        }
        Field::MapInternal(map) => {
            format!("{{{}}}", joined(map.entries().iter().map(|(key, field)| entry(cell(key), field)).collect()))
        }
        other => other.to_string(),
    }
}
