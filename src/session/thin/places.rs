//! Where else on this machine a recorded file may lie: in the working folder, or in another installation.

use std::collections::{HashMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use bstr::{BString, ByteSlice};

use crate::linux::host::{git, packages};
use crate::model::path;
use crate::sync::locked;

const PREFIXES: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];
const SEARCH_PATHS: [&str; 4] = ["PYTHONPATH", "LD_LIBRARY_PATH", "R_LIBS_USER", "NODE_PATH"];
const SYSTEM: [&str; 3] = ["/usr/local", "/usr", "/"];
/// No installation is deeper, and a stranger's path may be.
const LONGEST_TAIL: usize = 32;
const MOST_NAMES: usize = 2000;

pub struct Places {
    roots: OnceLock<Vec<PathBuf>>,
    /// By recorded folder, the folders here that may stand for it.
    folders: Mutex<HashMap<BString, Vec<PathBuf>>>,
}

impl Places {
    pub fn here() -> Self {
        Self { roots: OnceLock::new(), folders: Mutex::default() }
    }

    /// Each end of the path is tried below each root. So `/lib/x` is found as `/usr/lib/x`, and
    /// `/home/a/env/lib/python3.12/site-packages/x/y.py` as `x/y.py` in any site.
    pub fn others_for(&self, file: &[u8]) -> Vec<PathBuf> {
        let Some(dir) = path::parent(file) else { return Vec::new() };
        let mut folders = locked(&self.folders);
        let folders = folders.entry(dir.to_owned()).or_insert_with(|| self.folders_for(dir));
        folders.iter().map(|folder| folder.join(path::as_path(path::name(file)))).collect()
    }

    fn folders_for(&self, dir: &[u8]) -> Vec<PathBuf> {
        let mut tails: Vec<&[u8]> = dir.rfind_iter("/").take(LONGEST_TAIL).map(|slash| &dir[slash + 1..]).collect();
        tails.reverse();
        tails.push(b"");
        let roots = self.roots.get_or_init(roots);
        let all = tails.into_iter().flat_map(|tail| roots.iter().map(move |root| root.join(path::as_path(tail))));
        let mut seen: HashSet<PathBuf> = path::as_path(dir).canonicalize().into_iter().collect();
        let real = all.filter(|folder| folder.is_dir()).filter_map(|folder| folder.canonicalize().ok());
        real.filter(|folder| seen.insert(folder.clone())).collect()
    }
}

fn roots() -> Vec<PathBuf> {
    let listed = |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
    let working: Vec<_> = env::current_dir().into_iter().flat_map(|cwd| [git::project_of(&cwd), cwd]).collect();
    let mut prefixes: Vec<_> = PREFIXES.into_iter().flat_map(listed).collect();
    prefixes.extend(listed("PATH").iter().filter_map(|programs| programs.parent()).map(PathBuf::from));
    prefixes.extend(working.iter().flat_map(|folder| environments_in(folder)));
    prefixes.extend(env::home_dir().map(|home| home.join(".local")));
    prefixes.extend(SYSTEM.map(PathBuf::from));
    let sites: Vec<_> = prefixes.iter().flat_map(|prefix| packages::sites_of(prefix)).collect();
    let all = working.into_iter().chain(sites).chain(prefixes).chain(SEARCH_PATHS.into_iter().flat_map(listed));
    let mut seen = HashSet::new();
    all.filter_map(|root| root.canonicalize().ok()).filter(|root| seen.insert(root.clone())).collect()
}

fn environments_in(folder: &Path) -> Vec<PathBuf> {
    let inside = folder.read_dir().into_iter().flatten().flatten().take(MOST_NAMES).map(|name| name.path());
    inside.filter(|place| ["pyvenv.cfg", "conda-meta"].iter().any(|mark| place.join(mark).exists())).collect()
}
