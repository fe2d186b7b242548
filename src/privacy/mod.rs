//! Keeps what the experiment needs, and nothing about the person.
//!
//! `Secrets` learns what is secret while a run is observed. `Secrets::seal` then takes all of it out of a bundle, and
//! is the only way to the `Sealed` values that the store accepts.

mod accounts;
mod content;
mod dummies;
mod edit;
mod entropy;
mod files;
mod find;
mod forms;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod git;
mod histories;
mod http;
pub mod identity;
mod inputs;
mod listings;
mod literals;
mod mask;
mod mentions;
mod names;
mod outputs;
mod overrules;
mod public;
mod random;
mod replay;
mod rewrite;
mod rows;
mod scans;
mod seal;
#[cfg(test)]
mod tests;
mod texts;
mod variables;
mod vault;

use std::collections::HashSet;
use std::fmt;
use std::io::Read;
use std::sync::{Mutex, MutexGuard};

use bstr::{BString, ByteSlice};
use regex::bytes::{Regex, RegexBuilder};

pub use self::accounts::{is_account_service, is_table as is_account_table};
use self::files::{Role, SEARCH_LIMIT};
use self::find::Source;
pub use self::http::RequestMasker;
pub use self::mask::PLAIN_MARK;
pub use self::overrules::Overrules;
use self::overrules::{Choice, Choices};
use self::public::Public;
use self::replay::Recorded;
use self::rows::Rows;
use self::scans::Scans;
pub use self::scans::forget_searches;
use self::vault::{Secret, Vault};
use crate::error::Result;
use crate::model::component::Key;
use crate::model::{Blob, Process, Variable, World, path};
use crate::sync::locked;
pub use dummies::dummy;

const MOST_LINES_OF_CREDENTIALS: usize = 200;

/// The secrets of one recording or one replay.
#[derive(Default)]
pub struct Secrets {
    project: BString,
    choices: Choices,
    /// `None` while recording.
    recorded: Option<Recorded>,
    /// `None` in a replay.
    host: Option<Box<dyn Host>>,
    scans: Scans,
    state: Mutex<State>,
}

/// The machine of a recording. It gives what stands in for the history and the accounts that are left out.
pub trait Host: Send + Sync {
    /// What git prints for this repository.
    fn git(&self, git_dir: &[u8], args: &[&str], input: &[u8]) -> Result<Vec<u8>>;
    /// The line of `passwd` or `group` for this id, from whatever service has it.
    fn account(&self, database: &str, id: u32) -> Option<Vec<u8>>;
}

#[derive(Default)]
struct State {
    vault: Vault,
    public: Public,
    /// The reviewer's variables. One becomes a secret when a mark asks for it by name.
    supplied: Vec<Variable>,
    withheld_files: HashSet<BString>,
    /// Of the data that the author withholds.
    rows: Rows,
    /// Whether a replay has yet to allow for the rows that its recording shows.
    has_new_rows: bool,
    /// The labels that were masked in an output or a path.
    shown: HashSet<String>,
    /// Binary content with what looks like a token in it. Where that token ends is not known, so it cannot be masked.
    suspects: Vec<(Blob, Vec<u8>)>,
    /// `stdout` or `stderr`, if more than secrets was taken out of it.
    cut_streams: HashSet<&'static str>,
    /// Whether the run's outputs hold a secret that it was not given.
    has_made_secret: bool,
    has_masked_input_stream: bool,
    has_masked_output_stream: bool,
    /// The files that the run wrote and in which something was masked.
    masked_outputs: HashSet<BString>,
}

impl Secrets {
    /// For a world that has not run yet.
    pub fn for_recording(overrules: &Overrules, world: &World, host: Option<Box<dyn Host>>) -> Result<Self> {
        let secrets =
            Self { project: world.project.clone(), choices: Choices::new(overrules)?, host, ..Self::default() };
        for commit in world.git.iter().filter_map(|repository| repository.commit.as_ref()) {
            secrets.state().public.add_text(commit.as_bytes());
        }
        Ok(secrets)
    }

    pub fn learn_process(&self, process: &Process) {
        let State { vault, public, .. } = &mut *self.state();
        // An environment or a folder may have a name that looks random, and paths must go on leading to it.
        let is_folder = |word: &[u8]| {
            let places = process.env.iter().map(|variable| &variable.1).chain([&process.cwd]);
            let mut places = places.filter(|place| place.starts_with(b"/") && place.len() > word.len());
            places.any(|place| place.split(|byte| b"/:".contains(byte)).any(|name| name == word))
        };
        for Variable(name, value) in &process.env {
            match self.choices.component(&Key::Env(name.as_bytes().into()).to_string()) {
                Some(Choice::Reveal) => public.add_text(value),
                _ if self.recorded.as_ref().is_some_and(|recorded| recorded.has_variable(name)) => {}
                choice => {
                    vault.add_variable(name, value, choice.is_some());
                    if !variables::is_optional(name, value) && *value != process.hostname {
                        vault.add_random_words(name, value, is_folder);
                    }
                }
            }
        }
        let choice = |index: usize| self.choices.component(&Key::Arg(index).to_string());
        vault.add_arguments(&process.args, |index| choice(index) == Some(Choice::Withhold));
        for index in (0..process.args.len()).filter(|index| choice(*index) == Some(Choice::Reveal)) {
            public.add_argument(&process.args, index);
        }
    }

    /// `name` becomes the label. A short value is masked only as a whole line of a stream's input.
    pub fn learn_value(&self, name: &str, value: &[u8]) {
        let value = value.trim_end_with(|c| c == '\r' || c == '\n');
        self.state().vault.add(Secret::at(name, value, 0..value.len()));
    }

    /// Says whether a file that the run reads is withheld whole, and learns the secrets that its name suggests.
    /// `open` is called only if the name calls for a look.
    pub fn screen_file<R: Read>(&self, path: &[u8], open: impl FnOnce() -> Option<R>) -> bool {
        if let Some(recorded) = &self.recorded {
            if self.state().withheld_files.contains(path) {
                return true;
            } else if recorded.has_content(path) {
                return false;
            }
        }
        self.screen(path, files::role(path, &self.project), open)
    }

    fn screen<R: Read>(&self, file: &[u8], role: Option<Role>, open: impl FnOnce() -> Option<R>) -> bool {
        let is_forced = match (self.choice_for_file(file), role) {
            (Some(Choice::Withhold), _) => true,
            (None, Some(_)) => false,
            _ => return false,
        };
        let mut head = Vec::new();
        let rest = open()
            .and_then(|mut input| input.by_ref().take(SEARCH_LIMIT as u64).read_to_end(&mut head).ok().map(|_| input));
        let is_credential =
            role.is_some_and(|role| if rest.is_some() { role.withholds(&head) } else { role == Role::Credentials });
        let mut state = self.state();
        if is_forced || is_credential {
            // In data, whatever looks random is an id, and ids are known again as rows.
            let is_data = !is_credential && head.lines().nth(MOST_LINES_OF_CREDENTIALS).is_some();
            if is_data {
                state.vault.add_text(&path::text(path::name(file)), &head, Source::Output);
            } else {
                state.vault.add_credentials(file, &head);
            }
            if let Some(rest) = rest.filter(|_| !is_credential) {
                // What cannot be read here did not reach the run's outputs either.
                let _ = state.rows.learn(head.as_slice().chain(rest));
                state.has_new_rows = true;
            }
            state.withheld_files.insert(file.into());
        } else if let Some(Role::Text(source)) = role.filter(|_| head.len() < SEARCH_LIMIT) {
            state.vault.add_text(&path::text(path::name(file)), &head, source);
        }
        is_forced || is_credential
    }

    fn is_revealed(&self, file: &[u8]) -> bool {
        self.choice_for_file(file) == Some(Choice::Reveal)
    }

    /// Whether the author revealed it, or the recording that is being replayed holds it so.
    fn stays_as_it_is(&self, file: &[u8], content: Option<Blob>) -> bool {
        match &self.recorded {
            Some(recorded) => content.is_none_or(|content| recorded.holds(file, content)),
            None => self.is_revealed(file),
        }
    }

    /// A replay withholds whole what the recording did.
    fn choice_for_file(&self, file: &[u8]) -> Option<Choice> {
        match &self.recorded {
            Some(recorded) => recorded.withheld_whole(file, &self.project).then_some(Choice::Withhold),
            None => self.choices.file(file, &self.project),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }
}

impl State {
    fn to_mask(&self) -> Vec<Secret> {
        self.vault.to_mask(&self.public.values(&self.vault))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// A fixed pattern over bytes, in which `\w`, `\s` and `\b` are those of ASCII.
fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the patterns of this module are valid")
}
