//! The list of commands in `evarc --help`, by task.

use clap::CommandFactory;
use clap::builder::Styles;

use super::Arguments;

const TASKS: [(&str, &[&str]); 6] = [
    ("Record and replay", &["record", "replay", "show", "init"]),
    ("Find out why", &["diff", "explain", "sensitivity", "checkout", "shell"]),
    ("Judge measurements", &["compare", "score", "audit", "sample", "import"]),
    ("Publish", &["export", "report", "latex", "check", "attach", "sign", "lineage"]),
    ("Keep and share", &["log", "verify", "push", "pull", "rm", "gc"]),
    ("Set up", &["doctor", "completions", "man"]),
];

/// The parser's answer again, with the list in any help that it holds. A command that runs never pays for the list.
pub fn by_task(answer: clap::Error) -> clap::Error {
    let all = Arguments::command();
    let template = template(&all);
    all.help_template(template).try_get_matches().err().unwrap_or(answer)
}

fn template(all: &clap::Command) -> String {
    let styles = Styles::default();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut text = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (task, names) in TASKS {
        text += &format!("\n{heading}{task}:{heading:#}\n");
        for command in names.iter().filter_map(|name| all.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            text += &format!("  {literal}{:12}{literal:#} {about}\n", command.get_name());
        }
    }
    text + &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_listed_once() {
        let all = Arguments::command();
        let mut known = Vec::from_iter(all.get_subcommands().map(clap::Command::get_name));
        let mut listed = TASKS.map(|task| task.1).concat();
        known.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, known);
    }
}
