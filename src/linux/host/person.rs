//! What the privacy code asks of the machine on which a run is recorded.

use std::process::Command;

use bstr::ByteSlice;

use super::{git, inquire};
use crate::error::Result;
use crate::model::path;
use crate::privacy::Host;

pub struct ThisMachine;

impl Host for ThisMachine {
    fn git(&self, git_dir: &[u8], args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        inquire::output_for(git::without_work_tree(path::as_path(git_dir)).args(args), input)
    }

    /// evarc is linked statically, so it cannot load the modules that ask LDAP or SSSD.
    fn account(&self, database: &str, id: u32) -> Option<Vec<u8>> {
        let printed = inquire::output(Command::new("getent").args([database, &id.to_string()])).ok()?;
        printed.lines().next().map(<[u8]>::to_vec)
    }
}
