//! Git's view of the work tree replays, and its history stays at home.

use crate::lab::leaks::assert_nowhere;
use crate::lab::{Lab, needs};
use crate::withheld;

const PRIVATE: [&str; 6] =
    ["madeup-deleted", "madeup-old-line", "madeup-message", "madeup-tag-note", "madeup-unread", "madeup-colleague"];

/// Git reads a file that is as new as its index.
const AGE: &str = "git ls-files | xargs touch -d yesterday; git update-index -q --refresh";

/// Two commits after a tag, one of them not pushed, and a changed file.
fn repository(init: &str) -> Lab {
    needs("git", "git");
    let lab = Lab::new().with_file("../home/.gitconfig", "[user]\nname = Ada\nemail = ada@lab.example\n");
    lab.sh(&format!(
        "set -e; git init -q -b main {init}; mkdir src; echo madeup-deleted > gone; echo madeup-unread > src/draft
        {{ echo madeup-old-line; seq 20; }} > train; git add .
        git -c user.name=madeup-colleague commit -qm madeup-message; git tag -am madeup-tag-note v1
        git rm -q gone; git commit -qm Second; git clone -q --bare . ../origin; git remote add origin ../origin
        git fetch -q; git branch -qu origin/main; echo 1 > more; git add more; git commit -qm Third
        sed -i 1d train; touch new"
    ));
    lab
}

#[test]
fn describe_and_status_replay_without_the_history() {
    let shapes = [
        ("", "true"),
        ("", "git gc -q; git update-index --index-version 4"),
        ("", "git checkout -q --detach; git add train"),
        ("--object-format=sha256", "git gc -q"),
        ("", "git worktree add -q ../tree -b other; cd ../tree; sed -i 1d train"),
        ("", "git clone -q --shared . ../tree; cd ../tree; sed -i 1d train"),
    ];
    for (init, shape) in shapes {
        let lab = repository(init);
        let line = "git describe --dirty && git status && git rev-list --count HEAD && git log -1 --format=%s%an && git diff --stat HEAD";
        let printed = lab.sh(&format!("{shape}; {AGE}; evarc record -- sh -c '{line}'")).stdout;
        assert!(printed.starts_with("v1-2-g") && printed.contains("-dirty"), "{shape}: {printed}");
        assert_nowhere(&lab, &PRIVATE);
        lab.sh("rm -rf ../tree ../origin");
        lab.assert_replays();
    }
}

#[test]
fn history_that_the_run_printed_replays() {
    let lab = repository("");
    assert!(lab.record("git log --oneline; git diff").stdout.contains("-madeup-old-line"));
    assert_nowhere(&lab, &["madeup-deleted", "madeup-tag-note", "madeup-colleague"]);
    lab.assert_replays();
}

#[test]
fn a_run_that_needs_old_content_is_inconclusive_until_it_is_supplied_or_revealed() {
    let (lab, line) = (repository(""), "git show v1:gone | cksum");
    lab.record(line);
    assert_eq!(withheld(&lab), ["file:.git/objects"]);
    lab.replay(&[]).is("inconclusive").notes("--reveal .git");
    lab.replay(&["--with", ".git=.git"]).is("identical");
    assert_nowhere(&lab, &["madeup-deleted"]);
    lab.evarc(&["record", "--reveal", ".git", "--", "sh", "-c", line]).succeeded();
    lab.assert_replays();
}

#[test]
fn a_tracked_file_is_still_clean_with_its_secret_masked_and_dirty_once_the_run_writes_it() {
    let lab = repository("");
    lab.sh("echo 'export API_KEY=madeup-key-77' > keys.sh; echo A=1 > .env; git add .; git commit -qm Keys");
    lab.sh(AGE);
    let printed = lab.record(". ./keys.sh; cat .env >&2; git describe --dirty; echo 2 > more; git status -s").stdout;
    assert!(printed.ends_with("\n M more\n") && !printed.contains("dirty"), "{printed}");
    assert_nowhere(&lab, &["madeup-key-77"]);
    lab.assert_replays();
}

#[test]
fn trials_that_describe_the_work_tree_keep_no_history_in_their_journal_or_cache() {
    let lab = repository("");
    lab.sh(&format!("{AGE}; evarc record -n 2 -- git describe --dirty"));
    assert_nowhere(&lab, &PRIVATE);
    assert_eq!(lab.replay_of(&lab.keep_only_the_bundle(), &[]).outcome("stdout")["verdict"], "identical");
}
