//! Bundle files and manifests.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, Write};

use rustix::fs::{MemfdFlags, memfd_create};

use super::members::{self, Members};
use crate::audit::{Case, FixedInputs};
use crate::engine::show::summarise;
use crate::model::manifest::Manifest;
use crate::model::{Blob, Bundle, Digest, cbor};
use crate::store::{Found, ZSTD_MAGIC, append_member, is_sound_file};

/// The file itself, or its members.
pub fn file(input: &[u8]) -> bool {
    let mut file = File::from(memfd_create("bundle", MemfdFlags::CLOEXEC).unwrap());
    if input.starts_with(&ZSTD_MAGIC) {
        file.write_all(input).unwrap();
    } else {
        let mut tar = tar::Builder::new(Vec::new());
        for (name, content) in Members::of(input).named {
            // The builder refuses some names, and then writes nothing.
            let _ = append_member(&mut tar, &String::from_utf8_lossy(name), content.len() as u64, content);
        }
        file.write_all(&zstd::bulk::compress(&tar.into_inner().unwrap(), -5).unwrap()).unwrap();
    }
    file.rewind().unwrap();
    is_sound_file(&file)
}

/// The manifest and then its parts, whatever their digests, in the order in which they are asked for.
pub fn manifest(mut input: &[u8]) -> bool {
    let mut next = || cbor::encode(&cbor::decode_leniently::<ciborium::Value>(take_document(&mut input))?);
    let bundle = next().and_then(|head| Manifest::decode(&head)?.assemble(&mut |_| next()));
    bundle.map(look_at).is_ok()
}

fn take_document<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let whole = *input;
    let _ = ciborium::from_reader::<serde::de::IgnoredAny, _>(&mut *input);
    &whole[..whole.len() - input.len()]
}

/// What `show` and `audit` work out, and that the bundle can be stored and read again.
pub fn look_at(bundle: Bundle) {
    let mut parts = HashMap::new();
    let manifest = Manifest::of(&bundle, &mut |part| {
        parts.insert(Blob::of(part), part.to_vec());
        Ok(Blob::of(part))
    });
    let stored = manifest.and_then(|manifest| manifest.encode()).unwrap();
    Manifest::decode(&stored).unwrap().assemble(&mut |part| Ok(parts[&part].clone())).unwrap();
    if let Some(Ok(case)) = bundle.evaluation.as_ref().map(|evaluation| Case::new(evaluation, &bundle.samples)) {
        case.findings(&FixedInputs::default());
    }
    if let Ok(summary) = summarise(&Found { id: Digest::of(&stored), bundle }) {
        serde_json::to_string(&summary).unwrap();
    }
}

fn unpacked(file: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut tar = tar::Archive::new(zstd::Decoder::new(file).unwrap());
    let read = |mut member: tar::Entry<_>| {
        let mut content = Vec::new();
        member.read_to_end(&mut content).unwrap();
        (member.path_bytes().into_owned(), content)
    };
    tar.entries().unwrap().map(Result::unwrap).map(read).collect()
}

pub fn as_members(file: &[u8]) -> Vec<u8> {
    unpacked(file).iter().flat_map(|(name, content)| members::written(name, content)).collect()
}

pub fn as_documents(file: &[u8]) -> Vec<u8> {
    let members = unpacked(file);
    let mut documents = members[0].1.clone();
    let mut get = |part: Blob| {
        let (_, content) = members.iter().find(|(_, content)| Blob::of(content) == part).unwrap();
        documents.extend(content);
        Ok(content.clone())
    };
    Manifest::decode(&members[0].1).unwrap().assemble(&mut get).unwrap();
    documents
}
