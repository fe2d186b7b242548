//! Adds and removes bundles. The file is written anew, since an update would leave the old bundle in its bytes.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};

use lopdf::xref::XrefType;
use lopdf::{Dictionary, Object, ObjectId, Stream, dictionary, text_string};

use super::{Attachment, MAX_SIZE, Pdf, damaged, too_large};
use crate::error::Result;

/// The entries of the document's list of embedded files, in the order that a name tree needs.
type Listed = BTreeMap<Vec<u8>, Object>;

impl Pdf {
    /// Embeds a bundle file, in the place of the bundles in `replaced`.
    pub fn attach(&mut self, name: &str, description: &str, mut file: File, replaced: &[Attachment]) -> Result<()> {
        if file.metadata()?.len() > MAX_SIZE {
            return Err(too_large("the bundle"));
        }
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let doomed: HashSet<ObjectId> = replaced.iter().map(|bundle| bundle.stream).collect();
        let mut listed = self.listed(&doomed)?;
        self.unlink(&doomed);

        let size = content.len() as i64;
        let kind = Object::Name(b"application/zstd".to_vec());
        // An associated file must have a date.
        let date = Object::string_literal(jiff::Timestamp::now().strftime("D:%Y%m%d%H%M%SZ").to_string());
        let header = dictionary! { "Type" => "EmbeddedFile", "Subtype" => kind, "Params" => dictionary! { "Size" => size, "ModDate" => date } };
        let stream = self.document.add_object(Stream::new(header, content));
        let ascii_name = name.replace(|letter: char| !letter.is_ascii(), "_");
        let specification = self.document.add_object(dictionary! {
            "Type" => "Filespec",
            "F" => Object::string_literal(ascii_name.as_str()),
            "UF" => text_string(name),
            "Desc" => text_string(description),
            "AFRelationship" => "Supplement",
            "EF" => dictionary! { "F" => stream, "UF" => stream },
        });
        insert(&mut listed, ascii_name.into_bytes(), specification.into());

        let pairs = listed.into_iter().flat_map(|(key, value)| [Object::string_literal(key), value]);
        let tree = self.document.add_object(dictionary! { "Names" => pairs.collect::<Vec<_>>() });
        let mut names = self.in_catalog(b"Names").and_then(|it| it.as_dict().ok()).cloned().unwrap_or_default();
        names.set("EmbeddedFiles", tree);
        let mut associated = self.in_catalog(b"AF").and_then(|it| it.as_array().ok()).cloned().unwrap_or_default();
        associated.push(specification.into());
        let catalog = self.document.catalog_mut().map_err(damaged)?;
        catalog.set("Names", names);
        catalog.set("AF", associated);
        Ok(())
    }

    pub fn write(mut self, output: &mut impl Write) -> Result<()> {
        let document = &mut self.document;
        // The other keys describe the layout of the file as it was.
        document.trailer.as_hashmap_mut().retain(|key, _| matches!(&key[..], b"Root" | b"Info" | b"ID"));
        document.prune_objects();
        let streams = document.objects.values().filter_map(|object| object.as_stream().ok());
        if streams.map(|stream| stream.content.len() as u64).sum::<u64>() > MAX_SIZE {
            return Err(too_large("the paper with its bundle"));
        }
        match document.reference_table.cross_reference_type {
            XrefType::CrossReferenceStream => Ok(document.save_modern(output)?),
            XrefType::CrossReferenceTable => Ok(document.save_to(output)?),
        }
    }

    fn in_catalog(&self, key: &[u8]) -> Option<&Object> {
        self.document.catalog().ok()?.get_deref(key, &self.document).ok()
    }

    /// The name tree made flat, without the doomed files.
    fn listed(&self, doomed: &HashSet<ObjectId>) -> Result<Listed> {
        let root = self.in_catalog(b"Names").and_then(|names| names.as_dict().ok()?.get(b"EmbeddedFiles").ok());
        let (mut listed, mut seen, mut waiting) = (Listed::new(), HashSet::new(), Vec::from_iter(root));
        let faulty = || damaged("its list of attachments is not valid");
        while let Some(node) = waiting.pop() {
            if node.as_reference().is_ok_and(|id| !seen.insert(id)) {
                return Err(faulty());
            }
            let Some(node) = self.dictionary(node) else { continue };
            waiting.extend(self.array(node, b"Kids"));
            for pair in self.array(node, b"Names").chunks(2) {
                let [key, value] = pair else { return Err(faulty()) };
                let key = self.document.dereference(key).and_then(|(_, key)| key.as_str()).map_err(|_| faulty())?;
                if !self.holds(value, doomed) {
                    insert(&mut listed, key.to_vec(), value.clone());
                }
            }
        }
        Ok(listed)
    }

    fn array<'a>(&'a self, dictionary: &'a Dictionary, key: &[u8]) -> &'a [Object] {
        dictionary.get_deref(key, &self.document).and_then(Object::as_array).map_or(&[], Vec::as_slice)
    }

    /// Whether it is the specification of a doomed file, or an annotation with one.
    fn holds(&self, object: &Object, doomed: &HashSet<ObjectId>) -> bool {
        let annotated = self.dictionary(object).and_then(|annotation| annotation.get(b"FS").ok());
        self.bundle_in(annotated.unwrap_or(object)).is_some_and(|bundle| doomed.contains(&bundle.stream))
    }

    /// Takes the doomed files out of every array, such as a page's annotations, and out of the document.
    fn unlink(&mut self, doomed: &HashSet<ObjectId>) {
        let holders = self.document.objects.iter().filter(|(_, object)| self.holds(object, doomed));
        let gone: HashSet<ObjectId> = holders.map(|(id, _)| *id).chain(doomed.iter().copied()).collect();
        self.document.traverse_objects(|object| {
            if let Object::Array(items) = object {
                items.retain(|item| !item.as_reference().is_ok_and(|id| gone.contains(&id)));
            }
        });
        self.document.objects.retain(|id, _| !gone.contains(id));
    }
}

/// Keys have to differ. Viewers show the name in the file's specification, and not its key.
fn insert(listed: &mut Listed, mut key: Vec<u8>, value: Object) {
    while listed.contains_key(&key) {
        key.extend(format!("{:06}", listed.len()).bytes());
    }
    listed.insert(key, value);
}
