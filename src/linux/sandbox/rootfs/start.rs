//! How a command starts in an image: its user, variables, entry point and working folder.

use bstr::{BString, ByteSlice};

use super::Rootfs;
use crate::error::{Error, Result};
use crate::linux::host::inquire;
use crate::model::{Entry, Node, Variable, World, layer, path};

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// These say where this machine has things, or who the user is on it.
const OF_THIS_MACHINE: [&str; 11] = [
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "PWD",
    "OLDPWD",
    "TMPDIR",
    "LANG",
    "LANGUAGE",
    "VIRTUAL_ENV_PROMPT",
    "BASH_ENV",
];
const OF_THIS_MACHINE_BY_START: [&str; 4] = ["LC_", "XDG_", "CONDA_", "BASH_FUNC_"];

impl Rootfs {
    /// Its own, with a search path if it has none.
    pub fn variables(&self) -> Vec<Variable> {
        let own = self.start.env.iter().flatten().filter_map(|line| line.split_once('='));
        let mut all = Vec::from_iter(own.map(|(name, value)| Variable(name.into(), value.into())));
        all.extend(all.iter().all(|it| it.0 != "PATH").then(|| Variable("PATH".into(), USUAL_PATH.into())));
        all
    }

    pub fn entry_point(&self) -> Vec<BString> {
        self.start.entrypoint.iter().flatten().map(|word| word.as_str().into()).collect()
    }

    /// Changes the world's command into what the image makes of it. The result has the files that the image gains.
    /// `lines` are those that will be run, as the user wrote them.
    pub fn start(&self, world: &mut World, lines: &[BString]) -> Result<World> {
        let (uid, gid, home) = self.user()?;
        let (process, mut added) = (&mut world.process, World::default());
        (process.uid, process.gid, process.fakes_root) = (uid, gid, uid == 0);
        process.env.retain(|Variable(name, _)| {
            !OF_THIS_MACHINE.iter().chain(layer::LOCATORS).any(|it| name == it)
                && !OF_THIS_MACHINE_BY_START.iter().any(|it| name.starts_with_str(it))
        });
        process.set_variable("HOME", home);
        self.variables().into_iter().for_each(|Variable(name, value)| process.set_variable(name, value));
        let home = path::absolute(b"/", process.variable("HOME").unwrap_or_default());
        for (folder, mode) in [("/tmp".into(), 0o1777), ("/etc".into(), 0o755), (home, 0o755)] {
            added.put(&super::layers::resolve(self.folder(), &folder)?, Entry::new(Node::Dir, mode, 0));
        }

        let folder = path::absolute(b"/", self.start.working_dir.as_deref().unwrap_or("/").as_bytes());
        let is_empty = inquire::names(self.locate(&folder)).is_empty();
        let words = || lines.iter().flat_map(|line| line.fields()).filter(|word| !word.starts_with(b"/"));
        let is_only_here = |word: &[u8]| {
            let word = word.trim_with(|letter| "\"';".contains(letter));
            path::as_path(&path::absolute(&process.cwd, word)).exists()
                && !self.locate(&path::absolute(&folder, word)).exists()
        };
        let is_apart = !path::is_within(&folder, &world.project) && !path::is_within(&world.project, &folder);
        if is_apart && is_empty && !added.files.contains_key(&folder) {
            // It is where `docker run -v` would put the project.
            added.put(&folder, Entry::new(Node::Link(process.cwd.clone()), 0o777, 0));
            process.set_variable("PWD", folder);
        } else if is_apart && !is_empty && !words().any(is_only_here) {
            process.cwd = super::layers::resolve(self.folder(), &folder)?;
        }
        Ok(World { project: world.project.clone(), process: world.process.clone(), ..added })
    }

    /// With their group and home folder. The image names them by number, or by a name in its own files.
    fn user(&self) -> Result<(u32, u32, String)> {
        let named = self.start.user.as_deref().filter(|user| !user.is_empty()).unwrap_or("0");
        let (user, group) = named.split_once(':').map_or((named, None), |(user, group)| (user, Some(group)));
        let line = |file: &str, key: &str| {
            let text = path::text(&inquire::read(&self.locate(file.as_bytes())).ok()??);
            let mut lines = text.lines().map(|line| Vec::from_iter(line.split(':').map(String::from)));
            lines.find(|fields| fields.len() > 3 && (fields[0] == key || fields[2] == key))
        };
        let number =
            |text: &str, line: &Option<Vec<String>>| text.parse().ok().or_else(|| line.as_ref()?[2].parse().ok());
        let unknown = || Error::new(format!("the image starts as `{named}`, whom its own files do not know"));
        let account = line("/etc/passwd", user);
        let uid = number(user, &account).ok_or_else(unknown)?;
        let gid = match group {
            Some(group) => number(group, &line("/etc/group", group)).ok_or_else(unknown)?,
            None => account.as_ref().and_then(|it| it[3].parse().ok()).unwrap_or(0),
        };
        let home = account.and_then(|it| it.get(5).cloned());
        Ok((uid, gid, home.unwrap_or(if uid == 0 { "/root" } else { "/" }.into())))
    }
}
