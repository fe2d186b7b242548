//! A project folder and a store for one test, with evarc run in them as a user would run it.
//!
//! The environment is cleared. Where the tests run as root, commands run as an ordinary user, since
//! root hides most faults of permissions.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod gate;
pub mod hosted;
pub mod images;
pub mod leaks;
mod machine;
pub mod oversized;
mod package_index;
mod terminal;
pub mod unseeded;
pub mod workloads;

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

pub use machine::Machine;
use serde_json::Value;
use tempfile::TempDir;

const ORDINARY_USER: u32 = 65534;

pub struct Lab {
    home: TempDir,
    user: Option<u32>,
    env: Vec<(String, String)>,
    machine: Machine,
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Done {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// The JSON of a replay.
#[derive(Debug)]
pub struct Replay(pub Value);

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Lab {
    pub fn new() -> Self {
        Self::of_user(is_root().then_some(ORDINARY_USER))
    }

    /// As whoever runs the tests, which in CI is root.
    pub fn as_is() -> Self {
        Self::of_user(None)
    }

    /// With a copy of this folder of the repository as its project.
    pub fn holding(folder: &str) -> Self {
        let (lab, source) = (Self::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
        let mut ahead = vec![source.clone()];
        while let Some(path) = ahead.pop() {
            match fs::read_dir(&path) {
                Ok(names) => ahead.extend(names.map(|name| name.unwrap().path())),
                Err(_) => lab.write(path.strip_prefix(&source).unwrap(), fs::read(&path).unwrap()),
            }
        }
        lab
    }

    fn of_user(user: Option<u32>) -> Self {
        let open_to_all = fs::Permissions::from_mode(0o755);
        let home = tempfile::Builder::new().prefix("lab").permissions(open_to_all).tempdir_in("/var/tmp").unwrap();
        let lab = Self { home, user, env: Vec::new(), machine: Machine::Open };
        for folder in ["project", "bin", "home", "tmp"] {
            fs::create_dir(lab.beside(folder)).unwrap();
            lab.give_away(&lab.beside(folder));
        }
        lab.give_away(lab.home.path());
        // The build folder may lie where an ordinary user cannot go.
        let (built, installed) = (env!("CARGO_BIN_EXE_evarc"), lab.beside("bin/evarc"));
        if fs::hard_link(built, &installed).is_err() {
            // In a process of its own, or another test's fork could hold the copy open for writing.
            assert!(Command::new("cp").arg(built).arg(&installed).status().unwrap().success());
        }
        lab
    }

    pub fn give_away(&self, path: &Path) {
        lchown(path, self.user, self.user).unwrap();
    }

    /// A path in the project.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.beside("project").join(name)
    }

    /// A path outside the project: `store`, `home` and `tmp` are among them.
    pub fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn with_file(self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    /// From now on, its commands run as on this machine.
    pub fn on(mut self, machine: Machine) -> Self {
        self.machine = machine;
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.set_env(name, value);
        self
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn clear_env(&mut self) {
        self.env.clear();
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        let new_folders: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        new_folders.into_iter().chain([path.as_path()]).for_each(|made| self.give_away(made));
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    /// Any program, in the project, with evarc on its PATH.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.beside("bin").display()));
        command
            .env("HOME", self.beside("home"))
            .env("TMPDIR", self.beside("tmp"))
            .env("EVARC_STORE", self.beside("store"));
        // With this, any test can be run in the other mode.
        command.envs(std::env::var_os("EVARC_ISOLATION").map(|mode| ("EVARC_ISOLATION", mode)));
        self.machine.impose_on(&mut command);
        command.env("LANG", "C.UTF-8").envs(self.env.iter().cloned());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        // Tests that were started with `&` or nohup ignore these, and so would all that they start.
        let heed = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: it is one of the calls that are allowed between fork and exec.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: the closure neither allocates nor locks.
        unsafe { command.pre_exec(heed) };
        command
    }

    pub fn evarc(&self, args: &[&str]) -> Done {
        if args.first() == Some(&"record") {
            self.share_package_index();
        }
        finish(self.command("evarc").args(args))
    }

    /// A bash line, which may fail.
    pub fn try_sh(&self, line: &str) -> Done {
        if line.starts_with("evarc record") {
            self.share_package_index();
        }
        finish(self.command("bash").args(["-c", line]))
    }

    /// A bash line that has to succeed.
    pub fn sh(&self, line: &str) -> Done {
        self.try_sh(line).succeeded()
    }

    /// Records a shell line that has to succeed.
    pub fn record(&self, line: &str) -> Done {
        self.evarc(&["record", "--", "sh", "-c", line]).succeeded()
    }

    /// Records this evarc.toml, which may fail.
    pub fn try_spec(&self, spec: &str) -> Done {
        self.write("evarc.toml", spec);
        self.evarc(&["record"])
    }

    /// Records a Python program that has to succeed.
    pub fn record_python(&self, program: &str) -> Done {
        needs("python3", "python3");
        self.write("main.py", program);
        self.evarc(&["record", "--", "python3", "main.py"]).succeeded()
    }

    pub fn compile(&self, name: &str, source: &str, flags: &str) {
        needs("gcc", "gcc");
        self.write(format!("{name}.c"), source);
        self.sh(&format!("gcc -O1 -D_GNU_SOURCE -o {name} {name}.c {flags}"));
    }

    pub fn json(&self, args: &[&str]) -> Value {
        self.evarc(&[&["--json"], args].concat()).json()
    }

    pub fn show(&self) -> Value {
        self.json(&["show", "latest"])
    }

    #[track_caller]
    pub fn id_of(&self, bundle: &str) -> String {
        self.evarc(&["show", bundle, "--json"]).succeeded().json()["id"].as_str().unwrap().into()
    }

    /// Of the latest recording, with these flags. The exit code has to fit the verdict.
    pub fn replay(&self, flags: &[&str]) -> Replay {
        self.replay_of("latest", flags)
    }

    pub fn replay_of(&self, bundle: &str, flags: &[&str]) -> Replay {
        let done = self.evarc(&[&["replay", bundle, "--json"], flags].concat());
        let replay = Replay(done.json());
        let code = match replay.0["verdict"].as_str() {
            Some("identical" | "reproduced" | "consistent") => 0,
            Some("diverged") => 1,
            Some("inconclusive") => 3,
            _ => panic!("no verdict: {done:?}"),
        };
        assert_eq!(done.code(), code, "{done:?}");
        replay
    }

    /// Leaves nothing but the latest bundle's file, and returns its path.
    pub fn keep_only_the_bundle(&self) -> String {
        let file = self.beside("only.evarc").display().to_string();
        self.evarc(&["export", "latest", "-o", &file]).succeeded();
        self.sh("chmod -R u+rwx . ../store; find . -mindepth 1 -delete; rm -r ../store");
        file
    }

    /// The latest recording replays identically from its file alone.
    #[track_caller]
    pub fn assert_replays(&self) {
        self.replay_of(&self.keep_only_the_bundle(), &[]).is("identical");
    }

    pub fn components(&self) -> Vec<String> {
        strings(&self.show()["components"], "name")
    }

    /// Each as `kind: detail`.
    pub fn gaps(&self) -> Vec<String> {
        let gaps = &self.show()["gaps"];
        strings(gaps, "kind")
            .iter()
            .zip(strings(gaps, "detail"))
            .map(|(kind, detail)| format!("{kind}: {detail}"))
            .collect()
    }

    pub fn wait_for(&self, name: &str) {
        wait_until(name, || self.path(name).exists());
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = Command::new("chmod").arg("-R").arg("u+rwx").arg(self.home.path()).stderr(Stdio::null()).status();
    }
}

pub fn finish(command: &mut Command) -> Done {
    Done::of(command.output().unwrap())
}

pub fn finish_with_input(command: &mut Command, input: &[u8]) -> Done {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    Done::of(child.wait_with_output().unwrap())
}

impl Done {
    pub fn of(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| panic!("ended by a signal: {self:?}"))
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// It exited with this code, and its message holds this text.
    #[track_caller]
    pub fn refused(&self, code: i32, text: &str) {
        assert!(
            self.status.code() == Some(code) && self.stderr.contains(text),
            "expected {code} and {text:?}: {self:?}"
        );
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

impl Replay {
    #[track_caller]
    pub fn is(&self, verdict: &str) -> &Self {
        assert_eq!(self.0["verdict"], verdict, "{:#}", self.0);
        self
    }

    #[track_caller]
    pub fn outcome(&self, name: &str) -> &Value {
        let found = self.0["outcomes"].as_array().unwrap().iter().find(|outcome| outcome["name"] == name);
        found.unwrap_or_else(|| panic!("no outcome {name}: {:#}", self.0))
    }

    /// Its notes or their hints hold this text.
    #[track_caller]
    pub fn notes(&self, text: &str) -> &Self {
        assert!(self.0["notes"].to_string().contains(text), "no note of {text:?}: {:#}", self.0);
        self
    }
}

/// The object of this name in a JSON array.
#[track_caller]
pub fn named<'a>(array: &'a Value, name: &str) -> &'a Value {
    let found = array.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("nothing is named {name}: {array:#}"))
}

/// One field of each object in a JSON array.
pub fn strings(array: &Value, field: &str) -> Vec<String> {
    array.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub fn needs(program: &str, package: &str) {
    let is_there = ["/usr/bin", "/bin", "/usr/sbin"].iter().any(|folder| Path::new(folder).join(program).exists());
    assert!(is_there, "this test needs {program}: run tests/run, or `apt-get install {package}`");
}

/// A program that tests/run installs from PyPI or conda-forge, such as `conda/bin/minio`.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    // Where there is no conda, tests/run leaves those tests out by this name.
    let is_marked = std::thread::current().name().is_some_and(|test| test.contains("with_conda_"));
    assert!(is_marked || !name.starts_with("conda/"), "a test that needs {name} has to be named with_conda_...");
    let tools = std::env::var_os("EVARC_TEST_TOOLS").unwrap_or("/var/tmp/evarc-tests/tools".into());
    let path = Path::new(&tools).join(name);
    assert!(path.exists(), "this test needs {}: run tests/run, which installs it", path.display());
    path
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn debian_13() -> PathBuf {
    let root = PathBuf::from(std::env::var_os("EVARC_TEST_ROOT").unwrap_or("/var/tmp/evarc-tests/trixie".into()));
    assert!(root.join("etc/debian_version").exists(), "this test needs a Debian 13 root, which tests/run makes");
    assert!(!root.join("usr/bin/python3").exists() && !root.join("usr/bin/gcc").exists());
    root
}
