//! What a task has on its node.

use std::path::PathBuf;

use crate::linux::process::remove_tree;
use crate::linux::sandbox::scratch::{self, Scratch};
use crate::model::component::is_given_by_job;
use crate::model::{Variable, path};

/// A place for a store that only this task uses, and that goes with it.
pub struct NodeFolder(Scratch);

impl NodeFolder {
    pub fn new() -> crate::Result<Self> {
        // Tasks that were killed cannot have cleaned up.
        scratch::sweep();
        Scratch::new().map(Self)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("store")
    }
}

impl Drop for NodeFolder {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path());
    }
}

/// Those that tell a program which job it is in, and which devices are its own.
pub fn job_variables() -> Vec<Variable> {
    let all = std::env::vars_os().map(|(name, value)| Variable(path::of(&name).into(), path::of(&value).into()));
    all.filter(|variable| is_given_by_job(&variable.0)).collect()
}
