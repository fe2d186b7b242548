//! Variables that tell of the person or the login. They stay only where the run may have needed them.

use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use regex::bytes::Regex;

use super::content::Reach;
use super::mask::{MARK, mark};
use super::mentions::{Mentions, Names};
use super::scans::File;
use super::vault::Secret;
use super::{Secrets, forms, names, pattern, random};
use crate::error::Result;
use crate::model::component::Key;
use crate::model::{Run, Variable, World, path};

const LOGIN_PREFIXES: &str = "SSH_ SUDO_ DBUS_ XDG_SESSION XDG_SEAT XDG_VTNR TMUX BYOBU ZELLIJ VSCODE_ KITTY_ KONSOLE_ \
    GNOME_ ITERM_ ALACRITTY_ WEZTERM_ WT_ ATUIN_ STARSHIP_ GPG_ PBS_O_HO PBS_O_LOGNAME PBS_O_MAIL SGE_O_HO SGE_O_LOGNAME";
const LOGIN_NAMES: &str = "OLDPWD MAIL NAME DISPLAY WAYLAND_DISPLAY XAUTHORITY STY WINDOWID KRB5CCNAME HISTFILE \
    SESSION_MANAGER TERM_SESSION_ID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID REMOTEHOST SLURM_SUBMIT_HOST \
    GIT_AUTHOR_NAME GIT_COMMITTER_NAME DEBFULLNAME";
/// The last words of names that give an account.
const ACCOUNTS: &str = "ACCOUNT ENTITY ORG ORGANIZATION ORGANISATION WORKSPACE USER USERNAME LOGIN OWNER AUTHOR";
/// A shell names these variables because it sets them, whatever it runs.
const SHELLS: [&str; 9] = ["sh", "bash", "dash", "zsh", "ksh", "mksh", "tcsh", "fish", "busybox"];
/// Packages hold other names without an underscore, such as `MAIL` and `CONTACT`, as ordinary words.
const TELLING_WORDS: [&str; 4] = ["DISPLAY", "XAUTHORITY", "KRB5CCNAME", "HISTFILE"];
/// How programs print a variable with its value.
const SEPARATORS: [&str; 8] = ["=", "=\"", "='", ": ", " = ", "\": \"", "\":\"", "': '"];

/// Whether it is left out unless the run needs it. A commit or checksum is no secret, but it looks like one.
pub fn is_optional(name: &[u8], value: &[u8]) -> bool {
    let is_login = LOGIN_PREFIXES.split(' ').any(|start| name.starts_with_str(start))
        || LOGIN_NAMES.split(' ').any(|known| name == known.as_bytes());
    let is_revision = names::is_of_revision(name) && random::is_digest(value) && random::is_random(value);
    is_login || is_account(name, value) || is_address(value) || is_revision
}

/// `USER` itself stays: programs need it, and the home folder's path tells it anyway.
pub fn is_account(name: &[u8], value: &[u8]) -> bool {
    let last = name.rsplit_str("_").next().unwrap_or_default();
    name != b"USER"
        && ACCOUNTS.split(' ').any(|word| last == word.as_bytes())
        && value.iter().any(u8::is_ascii_alphabetic)
        && !value.contains(&b'/')
        && !names::is_placeholder(value)
}

fn is_address(value: &[u8]) -> bool {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[^<>@]*<)?[\w.%+-]+@[\w-]+\.[\w.-]*[a-z]{2}>?$"));
    value.contains(&b'@') && ADDRESS.is_match(value)
}

impl Secrets {
    /// The optional variables that neither the command nor a file that the run read names.
    pub(super) fn unnamed_variables(&self, world: &World, mentions: Mentions) -> Result<Vec<Variable>> {
        if self.recorded.is_some() {
            return Ok(Vec::new());
        }
        let is_open = |Variable(name, value): &&Variable| {
            is_optional(name, value)
                && !MARK.is_match(value)
                && self.choices.component(&Key::Env(name.as_bytes().into()).to_string()).is_none()
        };
        let mut unnamed: Vec<_> = world.process.env.iter().filter(is_open).cloned().collect();
        let names = |variables: &[Variable]| Names::from_iter(variables.iter().map(|variable| variable.0.clone()));
        let mut found = mentions.in_command(&names(&unnamed), world)?;
        found.extend(mentions.in_own_files(&names(&unnamed), world)?);
        unnamed.retain(|variable| !found.contains(&variable.0));

        let mut telling = names(&unnamed);
        telling.retain(|name| name.contains(&b'_') || TELLING_WORDS.iter().any(|word| name == word));
        let is_shell = |file: &BString| SHELLS.iter().any(|shell| path::name(file) == *shell);
        let files = world.files.iter().filter(|(file, _)| !is_shell(file));
        let found =
            mentions.in_files(&telling, files.filter_map(|(file, entry)| File::of(file, entry)), Reach::Surface)?;
        unnamed.retain(|variable| !found.contains(&variable.0));
        Ok(unnamed)
    }

    /// Takes out secret and unnamed variables, and returns the component names of the secret ones.
    ///
    /// One that the run showed, as `env` does, stays with a mark for its value, so that a replay shows the same.
    pub(super) fn remove_variables(
        &self,
        world: &mut World,
        unnamed: &[Variable],
        runs: &[Run],
        mentions: Mentions,
    ) -> Result<Vec<String>> {
        // A value that stands in an output without its name reached it through code, and is in the bundle already.
        let is_telling = |value: &BString| value.len() >= forms::SHORTEST && !names::is_path(value);
        let values = unnamed.iter().map(|variable| variable.1.clone()).filter(is_telling).collect();
        let printed = mentions.in_outputs(&values, runs)?;
        let state = self.state();
        world.process.env.retain_mut(|variable| {
            let is_secret = state.vault.variables.contains(&variable.0);
            let was_supplied = self.recorded.as_ref().is_some_and(|recorded| !recorded.has_variable(&variable.0));
            let label = path::text(&variable.0);
            if !is_secret && (!unnamed.contains(variable) || printed.contains(&variable.1)) {
                return true;
            }
            let is_shown = self.recorded.is_some() || state.shown.contains(&label) || MARK.is_match(&variable.1);
            variable.1 = mark(&label, "").into();
            is_shown && !was_supplied && MARK.is_match(&variable.1)
        });
        Ok(state.vault.variables.iter().map(|name| Key::Env(name.clone()).to_string()).collect())
    }
}

/// What to mask in outputs: each value where it stands beside its name.
pub fn beside_their_names(variables: &[Variable]) -> impl Iterator<Item = Secret> {
    variables.iter().filter(|variable| !variable.1.is_empty()).flat_map(|Variable(name, value)| {
        SEPARATORS.map(|separator| Secret::after(&path::text(name), &[name, separator.as_bytes()].concat(), value))
    })
}
