//! The members of a tar archive.

use std::io;

use bstr::ByteSlice;

use super::{Input, Member, Members, executable};
use crate::model::path;

impl Members for tar::Entries<'_, Input<'_>> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        let Some(mut entry) = Iterator::next(self).transpose()? else { return Ok(None) };
        let header = entry.header();
        let target = entry.link_name_bytes().unwrap_or_default();
        let facts = format!("{:?}, {} {}", header.entry_type(), executable(header.mode()?), target.as_bstr());
        let owner = |name: Option<&[u8]>, id: io::Result<u64>| {
            format!("{} ({})", path::text(name.unwrap_or_default()), id.unwrap_or_default())
        };
        let mut stamps = vec![
            ("time", header.mtime()?.to_string()),
            ("owner", owner(header.username_bytes(), header.uid())),
            ("group", owner(header.groupname_bytes(), header.gid())),
        ];
        if !header.entry_type().is_pax_global_extensions() {
            let extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
            let times = extensions.filter(|extension| extension.key_bytes().ends_with(b"time"));
            stamps.extend(times.map(|extension| ("exact time", path::text(extension.value_bytes()))));
        }
        let name = entry.path_bytes().into_owned();
        Ok(Some(Member { facts: facts.into(), stamps, ..Member::new(name, entry) }))
    }
}
