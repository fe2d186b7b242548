//! Bundles for double-blind review.

use crate::lab::leaks::assert_not_in;
use crate::lab::{Lab, needs, strings};

const NAMES: [&str; 8] =
    ["quillon", "Ada Quill", "a.quill@", "walnut7", "optics.example", "quill-nlp-lab", "madeup-org", "Cy Coauthor"];

/// A project in the home folder of a named user, on a named host, in a repository that has a remote.
fn recorded(script: &str) -> Lab {
    needs("git", "git");
    let mut lab = Lab::new().with_env("USER", "quillon").with_env("SLURM_JOB_ACCOUNT", "quill-nlp-lab");
    lab.set_env("HOME", lab.beside("home/quillon").to_str().unwrap());
    lab.write("../home/quillon/.gitconfig", "[user]\nname = Ada Quill\nemail = a.quill@optics.example\n");
    lab.write("../home/quillon/p/helper.py", "# Ada Quill\nVALUE = 0.93\n");
    lab.write("../home/quillon/p/run.py", script);
    lab.sh(
        "cd ~/p; git init -q; git remote add origin git@git.example:madeup-org/paper.git; python3 -c 'import helper'
        git add .; git commit -qm First --author 'Cy Coauthor <cy@elsewhere.example>'
        unshare -Uur sh -c 'hostname walnut7.optics.example
            evarc record --name quillon-t2 --metric \"score=score (\\S+)\" -- python3 $HOME/p/run.py'",
    );
    lab
}

const SCRIPT: &str = r#"
import helper, os, pickle, socket, subprocess
print(os.environ["USER"], socket.gethostname(), os.getcwd(), os.environ["SLURM_JOB_ACCOUNT"], "score", helper.VALUE)
subprocess.run("git describe --always --dirty; git remote -v; git log -1", shell=True)
pickle.dump([helper.__file__, 1.5], open("quillon.pkl", "wb"))
"#;

#[test]
fn an_anonymous_export_names_nobody_has_its_own_id_and_replays() {
    let lab = recorded(SCRIPT);
    let original = lab.id_of("latest");
    let report = lab.json(&["export", "latest", "--anonymous", "-o", "anonymous.evarc"]);
    assert_eq!(
        (&report["anonymous"]["replayed"], &report["identifying"]),
        (&"reproduced".into(), &serde_json::json!([]))
    );
    let home = lab.beside("home").display().to_string();
    assert_not_in(&lab.path("anonymous.evarc"), &[&NAMES[..], &[&home]].concat());
    assert_ne!(report["id"], original);
    assert_eq!(strings(&lab.json(&["log"]), "id"), [original]);

    assert_eq!(lab.json(&["latex", "latest", "--anonymous", "-o", "numbers.tex"])["id"], report["id"]);
    assert!(lab.read("numbers.tex").contains(report["id"].as_str().unwrap()));
    lab.write(
        "paper.tex",
        r"\documentclass{article}\input{numbers}\begin{document}\evarc{score} \evarcid{}\end{document}",
    );
    lab.sh("evarc check paper.tex");

    let thin = lab.json(&["export", "latest", "--anonymous", "--thin", "-o", "thin.evarc"]);
    assert!(thin["id"] == report["id"] && thin["size"].as_u64() < report["size"].as_u64());
    lab.sh("rm -r ~; chmod -R u+rwx ../store; rm -r ../store");
    assert_eq!(lab.replay_of("thin.evarc", &[]).outcome("file:anonxxx.pkl")["verdict"], "identical");
}

#[test]
fn a_paper_gets_the_anonymous_bundle_and_no_signature() {
    needs("pdflatex", "texlive-latex-base");
    let lab = recorded(SCRIPT).with_file("p.tex", r"\documentclass{article}\begin{document}x\end{document}");
    lab.sh("pdflatex p.tex; evarc export latest -o plain.evarc; ssh-keygen -qt ed25519 -N '' -f key; evarc sign latest --key key");
    let kinds = |bundle: &str| strings(&lab.json(&["attach", bundle, "p.pdf", "-o", "q.pdf"])["identifying"], "kind");
    assert!(kinds("latest").contains(&"signature".into()) && !kinds("plain.evarc").contains(&"signature".into()));

    let report = lab.json(&["attach", "latest", "p.pdf", "--anonymous", "-o", "q.pdf"]);
    assert_eq!((report["id"].as_str(), &report["identifying"]), (Some(&*lab.id_of("q.pdf")), &serde_json::json!([])));
    assert_not_in(&lab.path("q.pdf"), &[&NAMES[..], &["signatures/"]].concat());
}

#[test]
fn a_name_that_cannot_be_taken_out_is_an_error_that_names_its_place() {
    let lab = recorded("import gzip, os\ngzip.open('log.gz', 'wt').write(os.getcwd() * 9)\nprint('score 1')");
    lab.evarc(&["export", "latest", "--anonymous", "-o", "a.evarc"]).refused(2, "cannot be taken out of file:log.gz");
    assert!(!lab.path("a.evarc").exists());
}

#[test]
fn a_result_that_depends_on_the_authors_name_is_caught_by_the_replay() {
    let lab = recorded("import os\nprint('score', sum(os.environ['USER'].encode()))");
    lab.evarc(&["export", "latest", "--anonymous", "-o", "a.evarc"])
        .refused(2, "without its author's names the replay is");
    assert!(!lab.path("a.evarc").exists());
}

#[test]
fn a_program_built_with_the_home_path_in_it_is_not_judged_and_its_result_is() {
    needs("gcc", "gcc");
    let lab = recorded(
        r#"import subprocess
open("a.c", "w").write('int puts(const char *); int main() { puts("score 1"); }')
subprocess.run("gcc -g -o a a.c && ./a", shell=True)"#,
    );
    lab.evarc(&["export", "latest", "--anonymous", "-o", "a.evarc"]).succeeded();
    assert_not_in(&lab.path("a.evarc"), &NAMES);
    let replay = lab.replay_of("a.evarc", &[]);
    assert_eq!([&replay.outcome("file:a")["verdict"], &replay.outcome("score")["verdict"]], ["unjudged", "reproduced"]);
}

#[test]
fn the_addresses_of_strangers_are_not_laid_at_the_authors_door() {
    let lab =
        Lab::new().with_env("USER", "quillon").with_file("corpus.txt", "stranger@cpan.example quillon@uni.example");
    lab.record("wc corpus.txt");
    let report = lab.json(&["export", "latest", "-o", "b.evarc"]);
    let texts = strings(&report["identifying"], "text");
    assert!(
        texts.contains(&"quillon@uni.example".into()) && !texts.contains(&"stranger@cpan.example".into()),
        "{texts:?}"
    );
}
