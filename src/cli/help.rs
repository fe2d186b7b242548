//! The list of commands in `evarc --help`, by task.

use clap::Subcommand;
use clap::builder::Styles;

const TASKS: [(&str, &[&str]); 6] = [
    ("Record and replay", &["record", "replay", "show", "init"]),
    ("Find out why", &["diff", "explain", "sensitivity", "checkout", "shell"]),
    ("Judge measurements", &["compare", "score", "audit", "sample", "import"]),
    ("Publish", &["export", "report", "latex", "check", "attach", "sign", "lineage"]),
    ("Keep and share", &["log", "verify", "push", "pull", "rm", "gc"]),
    ("Set up", &["doctor", "completions", "man"]),
];

fn commands() -> clap::Command {
    super::Command::augment_subcommands(clap::Command::new("evarc"))
}

pub fn template() -> String {
    let (all, styles) = (commands(), Styles::default());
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
        let all = commands();
        let mut known = Vec::from_iter(all.get_subcommands().map(clap::Command::get_name));
        let mut listed = TASKS.map(|task| task.1).concat();
        known.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, known);
    }
}
