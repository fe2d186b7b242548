//! Lists a folder in its recorded order, however long it is.
//!
//! The tracer writes the records, and the call becomes an `lseek` that leaves their count in the descriptor.

use std::collections::HashMap;

use bstr::BString;
use rustix::fs::{Dir, Mode, OFlags};
use rustix::io::Errno;

use super::edit::Edit;
use super::{After, Outcome, Step, Translator};
use crate::linux::sandbox::reorder::{NAME_OFFSET, ranking};
use crate::linux::tracer::Tracee;
use crate::model::Listed;

/// The listings that are being read, by thread and descriptor, each with its folder.
#[derive(Default)]
pub struct Listings(HashMap<(Tracee, i32), (BString, Vec<Record>)>);

/// In the form of `linux_dirent64`.
type Record = Vec<u8>;

impl Listings {
    pub fn forget(&mut self, tracee: Tracee) {
        self.0.retain(|(reader, _), _| *reader != tracee);
    }
}

impl Translator {
    pub(super) fn list(&mut self, call: &mut Edit) -> Outcome {
        let (tracee, fd) = (call.tracee, call.int(0));
        let Ok(dir) = self.folder(tracee, fd) else { return Ok(Step::Pass) };
        let Some(order) = self.layout.orders.get(&dir).filter(|_| !self.layout.is_shared(&dir)) else {
            return Ok(Step::Pass);
        };
        let position = tracee.fact(format_args!("fdinfo/{fd}"), "pos").ok_or(Errno::BADF)? as usize;
        let begun = self.listings.0.remove(&(tracee, fd)).filter(|(listed, _)| position > 0 && *listed == dir);
        let records = match begun {
            Some((_, records)) => records,
            None => records(&format!("/proc/{}/fd/{fd}", tracee.0), order)?,
        };
        let Some(rest) = records.get(position..).filter(|rest| !rest.is_empty()) else { return Ok(Step::Return(0)) };
        let mut room = call.args[2] as u32 as usize;
        let fitting = rest.iter().take_while(|record| room.checked_sub(record.len()).map(|left| room = left).is_some());
        let given = &rest[..fitting.count()];
        if given.is_empty() {
            return Err(Errno::INVAL);
        }
        let bytes = given.concat();
        call.write(call.args[1], &bytes)?;
        call.replace(libc::SYS_lseek, &[fd as u64, (position + given.len()) as u64, libc::SEEK_SET as u64]);
        self.listings.0.insert((tracee, fd), (dir, records));
        Ok(Step::Run(After::Return(bytes.len() as i64)))
    }
}

fn records(real: &str, order: &[Listed]) -> Outcome<Vec<Record>> {
    let rank = ranking(order);
    let folder = rustix::fs::open(real, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut found = Dir::new(folder)?.collect::<Outcome<Vec<_>>>()?;
    found.sort_by_cached_key(|it| rank(it.file_name().to_bytes()));
    let record = |(found, next): (&rustix::fs::DirEntry, u64)| {
        let name = found.file_name().to_bytes_with_nul();
        let length = (NAME_OFFSET + name.len()).next_multiple_of(8);
        let kind = match found.file_type() {
            rustix::fs::FileType::Unknown => libc::DT_UNKNOWN,
            kind => (kind.as_raw_mode() >> 12) as u8,
        };
        let mut record =
            [&found.ino().to_ne_bytes()[..], &next.to_ne_bytes(), &(length as u16).to_ne_bytes(), &[kind], name]
                .concat();
        record.resize(length, 0);
        record
    };
    Ok(found.iter().zip(1..).map(record).collect())
}
