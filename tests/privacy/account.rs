//! Four experiments in an account that somebody has lived in for years.

use sha2::{Digest, Sha256};

use crate::lab::leaks::assert_nowhere;
use crate::lab::{Lab, needs};
use crate::with_system_files;

/// `%k` stands for a key, `%h` for one in hexadecimal, `%t` for a token of known shape and `%w` for private words.
const VARIABLES: &str = "HF_TOKEN=%t MISTRAL_API=%k S3_KEY=%k BW_SESSION=%k REDCAP_API=%h PASSWORT=%w \
    DATABASE_URL=postgres://ada:%w@db.example/lab PING=https://ping.example/%h SSH_CONNECTION=%w SSH_CLIENT=%w \
    SSH_AUTH_SOCK=/tmp/%w/agent OLDPWD=/scratch/%w SLURM_JOB_ACCOUNT=%w WANDB_ENTITY=%w SLURM_JOB_USER=%w \
    CONTACT=%w@lab.example";
const FILES: &[(&str, &str)] = &[
    ("../home/.bash_history", "mysql -u ada -p%k\nvi %w.txt\n"),
    ("../home/.Rhistory", "read.csv('%w.csv')\n"),
    ("../home/.sqlite_history", "select * from %w;\n"),
    ("../home/.bashrc", "export PGPASSWORD=%w\nexport OPENAI_API_KEY=%k\n"),
    ("../home/.Rprofile", "options(lab.api_key = '%w')\n"),
    ("../home/.cdsapirc", "url: https://cds.example/api\nkey: %h\n"),
    ("../home/gurobi.lic", "WLSSECRET=%h\n"),
    ("../home/%w.pdf", ""),
    ("../home/.%w/notes", ""),
    ("../tmp/%w.xlsx", ""),
    ("../%w.txt", ""),
    ("../venv/bin/activate", "export AZURE_CLIENT_SECRET=%w\n"),
    (
        "../passwd",
        "root:x:0:0::/root:/bin/sh\nada:x:1207:1207::/home/ada:/bin/sh\nbob:x:1208:1208:%w:/home/%w:/bin/sh\n",
    ),
    ("../group", "root:x:0:\nlab:x:1207:ada,%w\n%w:x:1208:\n"),
    ("old/.env", "OLD_KEY=%k\n"),
    ("draft.md", "The plan is %w.\n"),
    (
        "train.py",
        r#"
import gzip, json, os, pickle, sqlite3, subprocess, tempfile, zipfile
password = "%w"
client = dict(api_key="%k", url="https://ada:%w@api.example/v1")
hub = "%t"
version = subprocess.check_output(["git", "describe", "--always", "--dirty"], text=True).strip()
others = [len(os.listdir(folder)) > 0 for folder in [os.path.expanduser("~"), tempfile.gettempdir(), ".."]]
settings = json.dumps({"run": version, "hub": hub})
with gzip.GzipFile("log.gz", "w", mtime=0) as log: log.write(settings.encode() * 20)
with zipfile.ZipFile("model.zip", "w", zipfile.ZIP_DEFLATED) as model: model.writestr("settings", settings * 20)
print(version, others, "accuracy 0.93")
"#,
    ),
    (
        "fit.R",
        "Sys.setenv(ZENODO_TOKEN = '%k')\ndb_password <- '%w'\nfit <- lm(mpg ~ wt, mtcars)\n\
         saveRDS(list(fit = coef(fit), password = db_password), 'fit.rds')\nprint(coef(fit))\n",
    ),
    (
        "explore.ipynb",
        r#"{"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [{"id": "a", "cell_type": "code",
        "metadata": {}, "execution_count": null, "outputs": [],
        "source": ["token = \"%t\"\n", "api_key = \"%w\"\n", "open('sum', 'w').write(str(6 * 7))"]}]}"#,
    ),
    (
        "job.slurm",
        "export WANDB_API_KEY=%h\n. ../venv/bin/activate\ncksum ~/.cdsapirc ~/gurobi.lic &> /dev/null\n\
         git status --short --untracked-files=no\nwhoami\nsqlite3 -interactive :memory: <<< 'select 6 * 7;' | grep -c 42\n",
    ),
];

#[derive(Default)]
struct Private(Vec<String>);

impl Private {
    fn fill(&mut self, template: &str) -> String {
        let mut parts = template.split('%');
        let mut text = parts.next().unwrap().to_owned();
        for part in parts {
            let drawn = Sha256::digest(self.0.len().to_string());
            let letters = b"ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz0123456789";
            let key =
                String::from_iter(drawn.iter().map(|byte| char::from(letters[usize::from(*byte) % letters.len()])));
            self.0.push(match &part[..1] {
                "k" => key,
                "h" => hex::encode(&drawn[..20]),
                "t" => format!("hf_{key}"),
                _ => format!("madeup_{}_private", self.0.len()),
            });
            text += &format!("{}{}", self.0.last().unwrap(), &part[1..]);
        }
        text
    }
}

#[test]
fn four_experiments_in_a_lived_in_account_publish_nothing_private_and_replay() {
    let tools = [
        ("git", "git"),
        ("Rscript", "r-base-core"),
        ("jupyter-nbconvert", "jupyter-nbconvert"),
        ("sqlite3", "sqlite3"),
    ];
    tools.iter().for_each(|(tool, package)| needs(tool, package));
    let (mut lab, mut private) = (Lab::new(), Private::default());
    for (name, content) in FILES {
        lab.write(private.fill(name), private.fill(content));
    }
    lab.sh(&private.fill(
        "touch -d yesterday *; git init -q && git config user.name Ada && git config user.email ada@lab.example
        git add . && git commit -qm 'Start on %w' && git tag -am 'For %w' v1 && git rm -rq old && git commit -qm Tidy
        git checkout -qb side && echo %w > idea && git add idea && git commit -qm %w && git checkout -q - && git gc -q
        python3 -m IPython <<< 'patients = \"%w\"'",
    ));
    assert!(lab.beside("home/.ipython/profile_default/history.sqlite").exists());
    for (name, value) in private.fill(VARIABLES).split(' ').filter_map(|variable| variable.split_once('=')) {
        lab.set_env(name, value);
    }
    assert!(private.0.len() >= 40, "{}", private.0.len());

    let script = "git update-index -q --refresh
        evarc record -o ../python.evarc -- python3 train.py
        evarc record -o ../r.evarc -- Rscript fit.R
        evarc record -o ../notebook.evarc -- jupyter-nbconvert --execute --to script explore.ipynb
        evarc record -o ../shell.evarc -- bash -i job.slurm";
    let printed = with_system_files(&lab, &[("../passwd", "/etc/passwd"), ("../group", "/etc/group")], script).stdout;
    assert!(printed.starts_with("v1-1-g") && printed.ends_with("ada\n1\n"), "{printed}");
    assert_nowhere(&lab, &Vec::from_iter(private.0.iter().map(String::as_str)));

    lab.clear_env();
    lab.sh("chmod -R u+rwx . ../store; find . ../home -mindepth 1 -delete; rm -r ../store ../venv");
    for (experiment, result) in [("python", "stdout"), ("r", "stdout"), ("notebook", "file:sum"), ("shell", "stdout")] {
        let replay = lab.replay_of(&format!("../{experiment}.evarc"), &[]);
        // Jupyter's debugger logs how long it took to start.
        let has_timing = experiment == "notebook" && replay.0["verdict"] == "consistent";
        assert_eq!(
            replay.is(if has_timing { "consistent" } else { "identical" }).outcome(result)["verdict"],
            "identical"
        );
    }
}
