use crate::lab::{Lab, needs, strings};
use crate::{install_toy, record_pair};

#[test]
fn two_checkouts_of_one_project_do_not_differ() {
    let lab = Lab::new().with_file("a/in", "1").with_file("b/in", "1");
    lab.sh("for name in a b; do (cd $name; unset OLDPWD; evarc record --name $name -- cat $PWD/in); done");
    assert_eq!(lab.evarc(&["diff", "a", "b", "--json"]).succeeded().json()["equivalence"], "eec");
}

#[test]
fn files_are_folded_into_their_package_and_a_script_gets_a_text_diff() {
    needs("python3", "python3");
    let lab = Lab::new().with_env("PYTHONPATH", "../site-packages");
    let before = [1, 2]
        .map(|it| format!("{}; printf 'import toy\\nprint({it})\\n' > main.py", install_toy("../site-packages", it)));
    record_pair(&lab, [&before[0], &before[1]], "-- python3 main.py");
    let mut names = strings(&lab.json(&["diff", "a", "b"])["differences"], "component");
    names.retain(|name| !name.starts_with("env:") && !name.starts_with("order:"));
    assert_eq!(names, ["file:main.py", "pkg:pypi/toy"]);
    let done = lab.evarc(&["diff", "a", "b"]);
    assert_eq!(done.code(), 1);
    for text in
        ["implementation\n  file:main.py", "    -print(1)\n    +print(2)\n", "support\n  pkg:pypi/toy 1 -> 2", "leec"]
    {
        assert!(done.stdout.contains(text), "{text}: {}", done.stdout);
    }
}
