//! What must stay the same for two sittings to be one run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::model::Digest;
use crate::model::component::{Key, is_given_by_job};

/// Beginnings of variables that tell which session, terminal or job this is.
const SESSION_PREFIXES: &str = "SSH_ TERM TMUX BYOBU ZELLIJ WINDOW XDG_SESSION XDG_SEAT XDG_VTNR DBUS_ VSCODE_ KITTY_ \
    KONSOLE_ GNOME_ ITERM_ ALACRITTY_ WEZTERM_ WT_ WSL_ MOTD_ SYSTEMD_ SUDO_ STARSHIP_ ATUIN_ EVARC_ SBATCH_ SRUN_ \
    SALLOC_ SQUEUE_ PBS_ LSB_ LSF_ SGE_ PMI_ PMIX_ BASH_FUNC_ LC_TERMINAL";
const SESSION_VARIABLES: &str = "_ PWD OLDPWD SHLVL STY TTY GPG_TTY DISPLAY XAUTHORITY WAYLAND_DISPLAY COLORTERM \
    COLORFGBG VTE_VERSION LS_COLORS COLUMNS LINES PS1 HOSTNAME TMPDIR XDG_RUNTIME_DIR INVOCATION_ID JOURNAL_STREAM \
    KRB5CCNAME SESSION_MANAGER ENVIRONMENT JOB_ID";
const NAMED: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// What the user called the run. Runs with other names are other runs.
    pub labels: BTreeMap<String, String>,
    /// By name, a short digest: enough to see a change, and too little to check a guess at a value.
    parts: BTreeMap<String, String>,
}

impl Condition {
    pub fn set(&mut self, name: impl Into<String>, value: impl AsRef<[u8]>) {
        self.parts.insert(name.into(), Digest::of(value).short());
    }

    /// Leaves out what differs from one login or job to the next.
    pub fn set_component(&mut self, key: &Key, value: &str) {
        let is_of_session = |name: &[u8]| {
            is_given_by_job(name)
                || SESSION_PREFIXES.split_whitespace().any(|start| name.starts_with(start.as_bytes()))
                || SESSION_VARIABLES.split_whitespace().any(|other| name == other.as_bytes())
        };
        match key {
            Key::Env(name) if is_of_session(name) => {}
            // The trials have the recorded limits and streams, and git acts only through the files.
            Key::Tty | Key::Signals | Key::Hostname | Key::Limit(_) | Key::Git(_) => {}
            // Like machines differ a little in the memory that their firmware leaves.
            Key::Hardware(name) if name == "memory" => {
                self.set(name, value.parse::<f64>().map_or(0.0, |bytes| (4.0 * bytes.log2()).round()).to_le_bytes());
            }
            _ => self.set(key.to_string(), value),
        }
    }

    pub fn may_be_named_as(&self, other: &Self) -> bool {
        self.labels.iter().all(|(kind, label)| other.labels.get(kind).is_none_or(|other| other == label))
    }

    pub fn agrees_on(&self, other: &Self, name: &str) -> bool {
        self.parts.get(name) == other.parts.get(name)
    }

    /// A file or package that only one side knows is no change.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        // The hardware then differs too, which would only mislead.
        if !self.agrees_on(now, "--on") {
            return vec!["--on".into()];
        }
        let is_unknown = |name: &str| {
            matches!(Key::named(name), Key::File(_) | Key::Order(_) | Key::Package(_))
                && !(self.parts.contains_key(name) && now.parts.contains_key(name))
        };
        let names: BTreeSet<_> = self.parts.keys().chain(now.parts.keys()).collect();
        names.into_iter().filter(|name| !self.agrees_on(now, name) && !is_unknown(name)).cloned().collect()
    }
}

pub fn refusal(changed: &[String], journal: &Path) -> Error {
    let names = crate::text::some_of(changed, NAMED);
    Error::new(format!("cannot resume, for this has changed since the run began: {names}")).with_hint(format!(
        "undo the change, or start afresh without --resume; the finished trials stay in {}",
        journal.display()
    ))
}
