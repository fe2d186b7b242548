//! The programs of `unseeded.txt`.

use super::Lab;

const BUILDERS: [&str; 4] = ["cc ", "c++ ", "javac ", "go "];

fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("unseeded.txt").split("\n== ").skip(1).map(|program| program.split_once(": ").unwrap())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

pub fn recorded(name: &str) -> Lab {
    let (lab, mut parts) = (Lab::new(), all().find(|(other, _)| *other == name).unwrap().1.split("\n-- "));
    let mut command = parts.next().unwrap().trim_end();
    for (file, content) in parts.map(|file| file.split_once('\n').unwrap()) {
        lab.write(file, format!("{content}\n"));
    }
    if BUILDERS.iter().any(|builder| command.starts_with(builder)) {
        let (build, run) = command.split_once("; ").unwrap();
        lab.sh(build);
        command = run;
    }
    lab.sh(&format!("evarc record -- {command}"));
    lab
}
