//! What shells, REPLs and editors remember of earlier sessions. A bundle holds each such file empty.

use bstr::ByteSlice;

use crate::model::{Process, path};

const NAMES: &str = ".history .histfile .zhistory .Rhistory .Rapp.history .lesshst .viminfo .pdbhistory .dbshell \
    .octave_hist .wget-hsts .z .python-history fish_history repl_history.jl ConsoleHost_history.txt History.xml lesshst";
/// Programs that keep a file named just `history` in a folder named after them.
const KEEPERS: &str = "ptpython pgcli mycli litecli xonsh nushell atuin octave bash zsh python node mongosh gdb radian";
/// The variables that move such a file.
const VARIABLES: &str = "HISTFILE R_HISTFILE PYTHON_HISTORY PSQL_HISTORY MYSQL_HISTFILE SQLITE_HISTORY JULIA_HISTORY \
    NODE_REPL_HISTORY REDISCLI_HISTFILE LESSHISTFILE GDBHISTFILE DUCKDB_HISTORY";

pub fn is_history(file: &[u8], process: &Process) -> bool {
    has_name_of_history(file) || is_set_as_history(file, process)
}

/// `history.csv` and `train_history.json` are results, so a name that is not hidden counts only if it is known.
fn has_name_of_history(file: &[u8]) -> bool {
    let name = path::name(file);
    if !name.contains_str("ist") && !name.starts_with(b".") {
        return false;
    }
    let name = ["-journal", "-wal", "-shm"].iter().find_map(|end| name.strip_suffix(end.as_bytes())).unwrap_or(name);
    let folder = path::parent(file).map_or(&b""[..], |dir| path::name(dir));
    let is_of_keeper = KEEPERS.split(' ').any(|keeper| folder.trim_start_with(|c| c == '.') == keeper.as_bytes())
        && file.contains_str("/.");
    NAMES.split(' ').any(|known| name == known.as_bytes())
        || name.starts_with(b".") && ["_history", "-history"].iter().any(|end| name.contains_str(end))
        || name.starts_with(b"history")
            && (is_of_keeper || folder.starts_with(b"profile_") && name.contains_str(".sqlite"))
        || name.ends_with(b"_history") && is_of_keeper
}

fn is_set_as_history(file: &[u8], process: &Process) -> bool {
    let is_keeper = |name: &[u8]| VARIABLES.split(' ').any(|known| name == known.as_bytes());
    let name = path::name(file);
    let mut places = process.env.iter().filter(|variable| variable.1.ends_with(name) && is_keeper(&variable.0));
    places.any(|variable| path::absolute(&process.cwd, &variable.1) == file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn histories_of_sessions_are_told_from_histories_of_training() {
        let histories = ".bash_history .zsh_history .Rhistory .psql_history .mysql_history .sqlite_history \
            .python_history .node_repl_history .ipython/profile_default/history.sqlite .local/share/fish/fish_history \
            .ipython/profile_lab/history.sqlite-journal .config/pgcli/history .julia/logs/repl_history.jl";
        for name in histories.split_whitespace() {
            assert!(has_name_of_history(format!("/home/ada/{name}").as_bytes()), "{name}");
        }
        for name in ["history.csv", "runs/history", "train_history", "out/history.sqlite", "python/history", ".bashrc"]
        {
            assert!(!has_name_of_history(format!("/home/ada/{name}").as_bytes()), "{name}");
        }
    }
}
