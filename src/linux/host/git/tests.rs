use super::*;
use crate::linux::host::inquire::scene::Scene;

/// The first is read by libgit2, the second by the git program.
const FORMATS: [&str; 2] = ["", "--object-format=sha256"];
const SETTINGS: &str = "[user]\nname = Test\nemail = test@example.invalid\n[protocol \"file\"]\nallow = always\n\
                        [init]\ndefaultBranch = main\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";

/// Runs `test` in each format, on a repository `p` that has one commit of `a` and `b`.
fn in_each_format(test: impl Fn(&Scene)) {
    for format in FORMATS {
        let scene = Scene::new();
        scene.write(".gitconfig", SETTINGS).write("p/a", "one\n").write("p/b", "two\n");
        scene.sh(&format!("echo 'git init -q {format} $1' > init; sh init p; cd p; git add .; git commit -qm first"));
        test(&scene);
    }
}

/// Also checks that nothing was written and nothing went unseen.
fn all_in(scene: &Scene, project: &str) -> Vec<Repository> {
    // Any reader of a split index renews the time of its shared part.
    let snapshot = || scene.sh("find . -printf '%p %T@ %C@ %s\n' | grep -av sharedindex | sort");
    let before = snapshot();
    let (found, gaps) = repositories(&scene.root.join(project));
    assert_eq!(gaps, []);
    assert_eq!(snapshot(), before);
    found
}

fn state(scene: &Scene) -> Repository {
    all_in(scene, "p").remove(0)
}

#[test]
fn a_clean_tree_has_its_commit_branch_and_remote_whatever_is_untracked() {
    in_each_format(|scene| {
        scene
            .sh("cd p; git remote add fork /f; git remote add origin https://u:made-up@example.invalid/r; touch new a");
        let expected = Repository {
            path: path::of(&scene.root.join("p")).into(),
            commit: Some(scene.sh("git -C p rev-parse HEAD")),
            branch: Some("main".into()),
            remote: Some("https://u:made-up@example.invalid/r".into()),
            ..Repository::default()
        };
        assert_eq!(all_in(scene, "p"), [expected]);
        scene.sh("git -C p config branch.main.remote fork");
        assert_eq!(state(scene).remote.unwrap(), "/f");
    });
}

#[test]
fn edits_deletions_renames_and_odd_names_are_listed_as_changed() {
    in_each_format(|scene| {
        scene.sh(r#"cd p; echo more >> a; git mv b c; n=$(printf -- '-x y\n\377'); touch -- "$n"; git add -- "$n""#);
        assert_eq!(state(scene).changed, [&b"-x y\n\xff"[..], b"a", b"b", b"c"]);
    });
}

#[test]
fn the_digest_of_changes_follows_sizes_and_never_content() {
    in_each_format(|scene| {
        let digest_with = |content| state(scene.write("p/a", content)).changes.unwrap();
        assert_eq!(digest_with("KEY=made-up-1"), digest_with("KEY=made-up-2"));
        assert_ne!(digest_with("KEY=made-up-1"), digest_with("KEY=made-up-12"));
    });
}

#[test]
fn before_the_first_commit_there_is_only_a_branch() {
    in_each_format(|scene| {
        scene.sh("rm -rf p/.git; sh init p");
        let fresh = state(scene);
        assert_eq!((fresh.commit, fresh.branch.unwrap(), fresh.changes), (None, "main".into(), None));
        scene.sh("git -C p add a");
        assert_eq!(state(scene).changed, ["a"]);
    });
}

#[test]
fn a_detached_head_has_no_branch() {
    in_each_format(|scene| {
        let commit = scene.sh("cd p; git checkout -q --detach; git rev-parse HEAD");
        let detached = state(scene);
        assert_eq!((detached.commit, detached.branch), (Some(commit), None));
    });
}

#[test]
fn a_reftable_is_read_by_a_git_that_can_and_is_a_gap_otherwise() {
    let scene = Scene::new();
    scene.write(".gitconfig", SETTINGS).write("p/a", "one\n");
    if !scene.sh("git init -h || true").contains("ref-format") {
        scene.sh("git -C p init -q");
        scene.write("p/.git/config", "[core]\nrepositoryformatversion=1\n[extensions]\nrefStorage=reftable\n");
        return assert_eq!(repositories(&scene.root.join("p")).1[0].kind, GapKind::Metadata);
    }
    scene.sh("cd p; git init -q --ref-format=reftable; git add a");
    assert_eq!(state(&scene).commit, None);
    let commit = scene.sh("cd p; git commit -qm first; rm a; git rev-parse HEAD");
    let found = state(&scene);
    assert_eq!([found.commit.unwrap(), found.branch.unwrap()], [&commit, "main"]);
    assert_eq!(found.changed, ["a"]);
}

#[test]
fn a_conflict_is_a_change() {
    in_each_format(|scene| {
        scene.sh("cd p; git branch b; echo x > a; git commit -qam x; git checkout -q b; echo y > a; git commit -qam y");
        scene.sh("! git -C p merge main");
        assert_eq!(state(scene).changed, ["a"]);
    });
}

#[test]
fn a_linked_worktree_has_its_own_branch_and_changes() {
    in_each_format(|scene| {
        scene.sh("git -C p remote add origin /r; git -C p worktree add -q ../w -b side; mkdir w/d; rm w/b");
        assert_eq!(project_of(&scene.root.join("w/d")), scene.root.join("w"));
        let side = all_in(scene, "w").remove(0);
        assert_eq!([side.branch.unwrap(), side.remote.unwrap()], ["side", "/r"]);
        assert_eq!(side.changed, ["b"]);
        assert_eq!(state(scene).changes, None);
    });
}

#[test]
fn each_initialised_submodule_has_its_own_state() {
    in_each_format(|scene| {
        scene.sh("cp -r p leaf; cp -r p lib; git -C lib submodule -q add ../leaf; git -C lib commit -qm leaf
                  cd p; git submodule -q add ../lib; git submodule -q add ../leaf unused; git commit -qm both
                  git submodule -q update --init --recursive; git submodule -q deinit unused; echo x >> lib/leaf/a");
        let summary = || {
            let line = |it: Repository| format!("{} {:?}", path::portable(&it.path, path::of(&scene.root)), it.changed);
            all_in(scene, "p").into_iter().map(line).collect::<Vec<_>>()
        };
        assert_eq!(summary(), ["p []", "p/lib []", r#"p/lib/leaf ["a"]"#]);
        scene.sh("git -C p/lib/leaf commit -qam moved");
        assert_eq!(summary(), ["p []", r#"p/lib ["leaf"]"#, "p/lib/leaf []"]);
    });
}

#[test]
fn an_lfs_file_is_clean_as_pointer_or_content_until_it_is_edited() {
    in_each_format(|scene| {
        scene.sh("cd p; git lfs install --local; git lfs track big; echo weights > big; git add .; git commit -qm big");
        scene.sh("touch -d tomorrow p/big");
        assert_eq!(state(scene).changes, None);
        scene.sh("cd p; rm big; GIT_LFS_SKIP_SMUDGE=1 git checkout -q big; grep -q oid big; touch -d tomorrow big");
        assert_eq!(state(scene).changes, None);
        assert_eq!(state(scene.write("p/big", "Weights\n")).changed, ["big"]);
    });
}

#[test]
fn sparse_split_shallow_and_partial_checkouts_are_clean() {
    let variants = [
        "git sparse-checkout set --no-sparse-index other",
        "git sparse-checkout set --sparse-index other",
        "git update-index --split-index",
        "git config uploadpack.allowFilter true; cd ..; mv p q
         git clone -q --depth 1 --filter=blob:none file://$PWD/q p",
    ];
    for variant in variants {
        in_each_format(|scene| {
            scene.write("p/d/c", "three\n").sh(&format!("cd p; git add .; git commit -qm d; {variant}"));
            assert_eq!(state(scene).changes, None, "{variant}");
        });
    }
}

#[test]
fn a_repository_of_any_owner_is_read_without_running_what_it_configures() {
    in_each_format(|scene| {
        let commit = scene.sh("git -C p rev-parse HEAD");
        scene.write("mark", format!("#!/bin/sh\ntouch {}/ran\ncat\n", scene.root.display()));
        scene.sh(
            "chmod +x mark; cd p; cp ../mark .git/hooks/post-index-change; echo '* filter=f' > .git/info/attributes
                  for key in core.fsmonitor filter.f.clean filter.f.process; do git config $key $HOME/mark; done
                  git config filter.f.required true; echo ONE > a; touch -d tomorrow b",
        );
        // Only root can give files away.
        scene.sh("[ $(id -u) != 0 ] || chown -R 65534 p");
        let foreign = state(scene);
        assert_eq!((foreign.commit, foreign.changed), (Some(commit), vec!["a".into()]));
        assert!(!scene.root.join("ran").exists());
    });
}

#[test]
fn libgit2_alone_reads_an_ordinary_repository_of_any_owner() {
    let scene = Scene::new();
    scene.write("a", "one\n").sh("git init -q; git add a; [ $(id -u) != 0 ] || chown -R 65534 .");
    let checkout = locate(&scene.root).unwrap().unwrap();
    assert!(library::head(&checkout).unwrap().branch.is_some());
    assert_eq!(Vec::from_iter(library::status(&checkout).unwrap().changed), ["a"]);
}

#[test]
fn without_git_the_project_is_the_working_folder() {
    let scene = Scene::new();
    scene.sh("mkdir -p .git d");
    assert_eq!(project_of(&scene.root.join("d")), scene.root.join("d"));
    assert_eq!(all_in(&scene, "d"), []);
}

#[test]
fn a_damaged_repository_is_a_gap() {
    let damages = [
        ("rm .git/index; mkfifo .git/index", 0),
        ("rm -rf .git; echo 'gitdir: /nowhere' > .git", 0),
        ("echo '[' > .git/config", 0),
        ("rm -rf .git/objects/??", 0),
        ("echo junk > .git/index", 1),
    ];
    for (damage, known) in damages {
        in_each_format(|scene| {
            scene.sh(&format!("cd p; {damage}"));
            let (found, gaps) = repositories(&scene.root.join("p"));
            assert_eq!((found.len(), gaps.len()), (known, 1), "{damage}: {gaps:?}");
            assert_eq!(gaps[0].kind, GapKind::Metadata);
        });
    }
}
