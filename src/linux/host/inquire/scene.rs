//! A temporary folder that tests fill with files and with real tools.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

pub struct Scene {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scene {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let file = self.root.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
        self
    }

    /// Runs a script in the folder, apart from the user's settings, and returns its trimmed output.
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.root).env_clear();
        shell
            .env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap()))
            .env("HOME", &self.root)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let output = shell.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success(),
            "{script}\n{errors}\nhint: these tests need `apt-get install git git-lfs rpm`"
        );
        String::from_utf8_lossy(&output.stdout).trim().into()
    }
}
