//! Unoptimised, evarc takes a second to index this machine's packages for a new store. So the labs share one index.

use std::ffi::OsString;
use std::fs;
use std::sync::LazyLock;

use super::{Lab, finish};

const FOLDER: &str = "../store/cache/packages";

static FILES: LazyLock<Vec<(OsString, Vec<u8>)>> = LazyLock::new(|| {
    let lab = Lab::new();
    finish(lab.command("evarc").args(["record", "--", "true"])).succeeded();
    let files = fs::read_dir(lab.path(FOLDER)).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name(), fs::read(file.path()).unwrap())).collect()
});

impl Lab {
    /// Before its first recording. A benchmark is optimised, and has to pay for the index.
    pub(super) fn share_package_index(&self) {
        if cfg!(debug_assertions) && !self.beside("store").exists() && self.env.iter().all(|it| it.0 != "EVARC_STORE") {
            finish(self.command(self.beside("bin/evarc")).arg("log")).succeeded();
            FILES.iter().for_each(|(name, index)| self.write(format!("{FOLDER}/{}", name.display()), index));
        }
    }
}
