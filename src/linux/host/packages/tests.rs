use super::*;
use crate::linux::host::inquire::scene::Scene;
use crate::model::Entry;

const SITE: &str = "env/lib/python3.11/site-packages";

/// `TYPE/NAME VERSION` or `-` for each path, and the gaps.
fn look_up(scene: &Scene, paths: &[&str]) -> (Vec<String>, Vec<Gap>) {
    let key = |name: &str| path::join(path::of(&scene.root), name.replace("SITE", SITE));
    let node = |file: &BString| if as_path(file).is_symlink() { Node::Link("".into()) } else { Node::Outline(0) };
    let mut files: Tree = paths.iter().map(|name| (key(name), Entry::new(node(&key(name)), 0o644, 0))).collect();
    let (mut world, mounted) =
        (World { project: "/project".into(), ..World::default() }, [path::of(&scene.root).into()]);
    world
        .process
        .set_variable("PATH", format!("{0}/sw/proj/9.4/bin:{0}/sw/tool-2/bin:{0}/data/bin", scene.root.display()));
    let places = Places { root: &scene.root, mounted: &mounted, world: &world };
    let (packages, gaps) = attribute(&mut files, &places, &scene.root.join("cache"));
    let describe = |name: &String| format!("{name} {}", packages[name].version);
    (paths.iter().map(|name| files[&key(name)].package.as_ref().map_or("-".into(), describe)).collect(), gaps)
}

/// Checks the answer from the databases, then that from the cache.
#[track_caller]
fn assert_owners(scene: &Scene, expected: &[(&str, &str)]) {
    let (paths, owners): (Vec<_>, Vec<_>) = expected.iter().map(|(path, owner)| (*path, owner.to_string())).unzip();
    for _ in 0..2 {
        assert_eq!(look_up(scene, &paths), (owners.clone(), Vec::new()));
    }
}

fn install_deb(scene: &Scene, name: &str, architecture: &str, version: &str, files: &str) {
    let control = format!(
        "Package: {name}\nVersion: {version}\nArchitecture: {architecture}\nMulti-Arch: same\n\
         Maintainer: Test\nDescription: test\n Version: 0\n"
    );
    scene.write("build/DEBIAN/control", control);
    files.split_whitespace().for_each(|file| _ = scene.write(&format!("build/{file}"), ""));
    scene.sh("chmod -R a+rX build; dpkg-deb -Znone -b build p.deb; rm -r build; mkdir -p var/lib/dpkg
              dpkg --root=$PWD --log=/dev/null --force-not-root,architecture,unsafe-io -i p.deb");
}

fn install_wheel(scene: &Scene, site: &str, name: &str, version: &str, files: &[&str]) {
    let info = format!("{site}/{name}-{version}.dist-info");
    scene.write(&format!("{info}/METADATA"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"));
    scene.write(&format!("{info}/RECORD"), files.iter().map(|file| format!("\"{file}\",,\r\n")).collect::<String>());
}

#[test]
fn the_shell_of_this_machine_belongs_to_a_system_package() {
    let shell = BString::from(path::of(&fs::canonicalize("/bin/sh").unwrap()));
    let mut files = Tree::from([(shell.clone(), Entry::new(Node::Outline(0), 0o755, 0))]);
    let (packages, _) = attribute(&mut files, &Places::of(&World::default()), &Scene::new().root);
    let name = files[&shell].package.as_ref().unwrap().strip_prefix("deb/").unwrap();
    assert_eq!(
        packages[&format!("deb/{name}")].version,
        Scene::new().sh(&format!("dpkg-query -Wf '${{Version}}' {name}"))
    );
}

#[test]
fn a_library_has_its_owner_on_either_side_of_a_linked_folder() {
    for (real, link, target, listed) in [("usr/lib", "lib", "usr/lib", "lib"), ("lib", "usr/lib", "../lib", "usr/lib")]
    {
        let scene = Scene::new();
        scene.sh(&format!("mkdir -p usr {real}; ln -s {target} {link}"));
        install_deb(&scene, "libz", "amd64", "1:1.2-3", &format!("{listed}/libz.so"));
        assert_owners(&scene, &[(&format!("{real}/libz.so"), "deb/libz 1:1.2-3"), (link, "-"), ("usr/other", "-")]);
    }
}

#[test]
fn a_diverted_file_stays_with_its_package() {
    let scene = Scene::new();
    install_deb(&scene, "plain", "amd64", "1", "bin/tool");
    scene.sh("dpkg-divert --root $PWD --package wrapper --rename --divert /bin/tool.real --add /bin/tool");
    install_deb(&scene, "wrapper", "amd64", "2", "bin/tool");
    assert_owners(&scene, &[("bin/tool", "deb/wrapper 2"), ("bin/tool.real", "deb/plain 1")]);
}

#[test]
fn a_foreign_architecture_is_a_package_of_its_own() {
    let scene = Scene::new();
    install_deb(&scene, "dpkg", "amd64", "1", "bin/dpkg");
    install_deb(&scene, "libc6", "i386", "2.36", "lib32/libc.so doc/libc6");
    install_deb(&scene, "libc6", "amd64", "2.36", "lib/libc.so doc/libc6");
    let native = "deb/libc6 2.36";
    assert_owners(&scene, &[("lib/libc.so", native), ("doc/libc6", native), ("lib32/libc.so", "deb/libc6:i386 2.36")]);
}

#[test]
fn an_upgrade_is_seen_and_a_damaged_cache_is_ignored() {
    let scene = Scene::new();
    install_deb(&scene, "tool", "amd64", "1", "bin/old");
    assert_owners(&scene, &[("bin/old", "deb/tool 1")]);
    install_deb(&scene, "tool", "amd64", "2", "bin/new");
    let upgraded = [("bin/old", "-"), ("bin/new", "deb/tool 2")];
    assert_owners(&scene, &upgraded);
    for damage in ["sed -i s/tool/fool/ $f", "truncate -s 5 $f", "rm $f; mkfifo $f", "rm -r cache; touch cache"] {
        scene.sh(&format!("f=$(echo cache/deb-*); {damage}"));
        assert_owners(&scene, &upgraded);
    }
}

#[test]
fn concurrent_records_share_a_cache() {
    let scene = Scene::new();
    install_wheel(&scene, SITE, "a", "1", &["a.py"]);
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| assert_owners(&scene, &[("SITE/a.py", "pypi/a 1")])));
    });
    assert_eq!(scene.sh("ls -A cache | wc -l"), "1");
}

#[test]
fn an_rpm_owns_its_files_and_is_asked_only_once() {
    let scene = Scene::new();
    let spec = "Name: tool\nEpoch: 2\nVersion: 1.5\nRelease: 3\nSummary: t\nLicense: MIT\nBuildArch: noarch\n\
                %description\nt\n%install\nmkdir -p %{buildroot}/lib\ntouch '%{buildroot}/lib/a b'\n%files\n/lib\n";
    scene.write("tool.spec", spec).sh("rpmbuild --quiet -bb tool.spec; mkdir -p usr/lib; ln -s usr/lib lib
         rpm --dbpath $PWD/var/lib/rpm -i --justdb --nodeps rpmbuild/RPMS/noarch/*.rpm");
    let expected = [("usr/lib/a b", "rpm/tool 2:1.5-3"), ("lib", "-")];
    look_up(&scene, &[]);
    let cached = scene.sh("ls -i cache");
    assert_owners(&scene, &expected);
    assert_eq!(scene.sh("ls -i cache"), cached);
}

#[test]
fn a_wheel_owns_its_modules_bytecode_metadata_and_scripts() {
    let scene = Scene::new();
    install_wheel(&scene, SITE, "Scikit_Learn", "1.4", &["sklearn/a,b.py", "sklearn/svm.py", "../../../bin/fit"]);
    let owner = "pypi/scikit-learn 1.4";
    assert_owners(&scene, &[("env/bin/fit", owner), ("env/bin/activate", "-")]);
    assert_owners(&scene, &[("SITE/sklearn/a,b.py", owner), ("SITE/sklearn/mine.py", "-")]);
    assert_owners(&scene, &[("SITE/sklearn/__pycache__/svm.cpython-311.opt-1.pyc", owner)]);
    assert_owners(&scene, &[("SITE/Scikit_Learn-1.4.dist-info/METADATA", owner)]);
}

#[test]
fn two_versions_of_one_name_stay_apart() {
    let scene = Scene::new();
    install_wheel(&scene, SITE, "six", "1.16", &["six.py"]);
    install_wheel(scene.write("target/bin/six", ""), "target", "six", "1.17", &["six.py", "../../bin/six"]);
    let (most, other) = ("pypi/six 1.17", "pypi/six@1.16 1.16");
    assert_owners(
        &scene,
        &[("target/six.py", most), ("target/bin/six", most), ("SITE/six.py", other), ("bin/six", "-")],
    );
}

#[test]
fn eggs_own_what_was_installed_but_not_the_authors_source() {
    let scene = Scene::new();
    for site in [SITE, "project"] {
        scene.write(&format!("{site}/old.egg-info/PKG-INFO"), "Name: old\nVersion: 0.9\n");
        scene.write(&format!("{site}/old.egg-info/top_level.txt"), "old\nshared\n");
    }
    scene
        .write(&format!("{SITE}/other-1.egg-info/top_level.txt"), "shared\n")
        .write(&format!("{SITE}/listed-2.0-py3.11.egg-info/installed-files.txt"), "../listed.py\n")
        .write(&format!("{SITE}/laid-3-py3.11.egg/laid.py"), "");
    assert_owners(&scene, &[("SITE/old/x/y.py", "pypi/old 0.9"), ("SITE/shared/x.py", "-"), ("project/old/y.py", "-")]);
    assert_owners(&scene, &[("SITE/listed.py", "pypi/listed 2.0"), ("SITE/laid-3-py3.11.egg/laid.py", "pypi/laid 3")]);
}

#[test]
fn conda_owns_what_it_installed_until_pip_replaces_it() {
    let scene = Scene::new();
    let files =
        ["numpy/a.py", "numpy-1.26.dist-info/METADATA"].map(|file| format!("lib/python3.11/site-packages/{file}"));
    let record = serde_json::json!({"name": "numpy", "version": "1.26", "files": files});
    scene.write("env/conda-meta/numpy-1.26-0.json", record.to_string()).write("env/conda-meta/history", "");
    install_wheel(&scene, SITE, "numpy", "1.26", &["numpy/a.py"]);
    install_wheel(&scene, SITE, "added", "1", &["added.py"]);
    assert_owners(&scene, &[("SITE/added.py", "pypi/added 1"), ("SITE/numpy/a.py", "conda/numpy 1.26")]);
    scene.sh(&format!("rm -r {SITE}/numpy-1.26.dist-info"));
    install_wheel(&scene, SITE, "numpy", "2.1", &["numpy/a.py"]);
    assert_owners(&scene, &[("SITE/numpy/a.py", "pypi/numpy 2.1")]);
}

#[test]
fn the_system_manager_wins_over_that_of_a_language() {
    let scene = Scene::new();
    install_deb(&scene, "python3-a", "amd64", "1-2", &format!("{SITE}/a.py"));
    install_wheel(&scene, SITE, "a", "1", &["a.py", "__pycache__/a.cpython-311.pyc"]);
    let owner = "deb/python3-a 1-2";
    assert_owners(
        &scene,
        &[("SITE/_mine.py", "-"), ("SITE/a.py", owner), ("SITE/__pycache__/a.cpython-311.pyc", owner)],
    );
}

#[test]
fn an_r_package_counts_once_it_is_installed() {
    let scene = Scene::new();
    let description = "Package: data.table\r\nPackaged: today\r\nVersion: 1.15-4\r\n";
    scene
        .write("R/dt/DESCRIPTION", description)
        .write("R/dt/Meta/package.rds", "")
        .write("src/DESCRIPTION", description);
    assert_owners(&scene, &[("R/dt/libs/dt.so", "cran/data.table 1.15-4"), ("src/R/a.R", "-")]);
}

#[test]
fn npm_packages_are_found_nested_scoped_and_through_pnpm_links() {
    let scene = Scene::new();
    let manifests = [
        ("a", r#"{"name": "a", "version": "1"}"#),
        ("a/esm", r#"{"type": "module"}"#),
        ("a/node_modules/@s/b", r#"{"name": "@s/b", "version": "2"}"#),
        (".pnpm/c@3/node_modules/c", r#"{"name": "c", "version": "3"}"#),
        ("../mine", r#"{"name": "mine", "version": "4"}"#),
    ];
    manifests.iter().for_each(|(dir, json)| _ = scene.write(&format!("node_modules/{dir}/package.json"), json));
    scene.sh("cd node_modules; ln -s .pnpm/c@3/node_modules/c ../mine .");
    let expected = [
        ("node_modules/a/esm/x.js", "npm/a 1"),
        ("node_modules/a/node_modules/@s/b/x.js", "npm/@s/b 2"),
        ("node_modules/.pnpm/c@3/node_modules/c/x.js", "npm/c 3"),
        ("node_modules/c", "npm/c 3"),
        ("node_modules/mine", "-"),
        ("mine/x.js", "-"),
    ];
    assert_owners(&scene, &expected);
}

#[test]
fn a_damaged_database_is_a_gap_and_hides_no_other_package() {
    let databases = [
        "var/lib/dpkg/status",
        "var/lib/rpm/rpmdb.sqlite",
        "env/conda-meta/x.json",
        "env/lib/python3.11/site-packages/x-1.dist-info/RECORD",
        "node_modules/x/package.json",
        "R/x/DESCRIPTION",
    ];
    for database in databases {
        for damage in ["mkfifo $f", "echo junk > $f"] {
            let scene = Scene::new();
            install_wheel(scene.write("R/x/Meta/package.rds", ""), SITE, "a", "1", &["a.py"]);
            scene.sh(&format!("f={database}; mkdir -p $(dirname $f); {damage}"));
            for _ in 0..2 {
                let (owners, gaps) = look_up(&scene, &["SITE/a.py", "node_modules/x/x.js", "R/x/x"]);
                assert_eq!(owners, ["pypi/a 1", "-", "-"]);
                assert!(matches!(gaps[..], [Gap { kind: GapKind::Metadata, .. }]), "{database}, {damage}: {gaps:?}");
            }
        }
    }
}

#[test]
fn the_software_of_clusters_and_of_alpine_is_known_by_its_folders() {
    let scene = Scene::new();
    let owned = [
        ("spack/proj-9.4.1-abcdefghijklmnop/share/proj.db", "spack/proj 9.4.1"),
        ("eb/GCC/13.2.0/lib/specs", "easybuild/GCC 13.2.0"),
        ("nix/store/0123456789abcdef-hello-2.12/bin/hello", "nix/hello 2.12"),
        ("gnu/store/0123456789abcdef-guile-3.0.9/bin/guile", "guix/guile 3.0.9"),
        ("depot/packages/Plots/x1Yz/src/Plots.jl", "julia/Plots 1.40.0"),
        ("sw/proj/9.4/share/proj.db", "module/proj 9.4"),
        ("sw/tool-2/lib/specs", "module/tool 2"),
        ("sw/tool-2/samples/input", "-"),
        ("data/share/input", "-"),
        ("lib/libz.so.1", "apk/zlib 1.3.1-r2"),
    ];
    for file in owned
        .map(|it| it.0)
        .into_iter()
        .chain(["spack/proj-9.4.1-abcdefghijklmnop/.spack/spec.json", "eb/GCC/13.2.0/easybuild/GCC.eb"])
    {
        scene.write(file, "");
    }
    scene.write("depot/packages/Plots/x1Yz/Project.toml", "name = 'Plots'\nuuid = '1'\nversion = '1.40.0'");
    scene.write("lib/apk/db/installed", "P:zlib\nV:1.3.1-r2\nF:lib\nR:libz.so.1\n\n");
    assert_owners(&scene, &owned);
}
