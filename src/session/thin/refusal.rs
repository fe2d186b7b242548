//! Says what to install and which data to supply. Every name in it may be a stranger's.

use std::collections::BTreeMap;

use crate::error::Error;
use crate::model::component::Key;
use crate::model::path;
use crate::model::thin::Lack;
use crate::text::{command_line, count, safe, size};

const MOST_FILES: usize = 20;
/// By type of package: the command, and what goes between a name and its version.
const INSTALLERS: [(&str, &str, &str); 5] = [
    ("deb", "sudo apt-get install", "="),
    ("rpm", "sudo dnf install", "-"),
    ("conda", "conda install", "=="),
    ("pypi", "pip install", "=="),
    ("npm", "npm install", "@"),
];

pub fn refusal(lacks: &[Lack]) -> Error {
    let mut packages = BTreeMap::<(&str, &str), Vec<&Lack>>::new();
    let mut files = Vec::new();
    for lack in lacks {
        match lack.package.as_deref().zip(lack.version.as_deref()).filter(|_| !lack.digest_only) {
            Some(package) => packages.entry(package).or_default().push(lack),
            None => files.push(lack),
        }
    }
    let mut lines = vec![format!("this machine does not have {} that the bundle lacks", count(lacks.len(), "file"))];
    lines.extend(packages.iter().map(|((name, version), lacks)| {
        format!(
            "  {} {version}: {}, such as {}",
            Key::Package(name.to_string()),
            count(lacks.len(), "file"),
            described(lacks[0], false)
        )
    }));
    lines.extend(files.iter().take(MOST_FILES).map(|lack| format!("  {}", described(lack, true))));
    if files.len() > MOST_FILES {
        lines.push(format!("  and {}, which `evarc show --json` lists", count(files.len() - MOST_FILES, "more file")));
    }

    let installs = install_lines(&packages.into_keys().collect::<Vec<_>>());
    let mut hints = Vec::from_iter((!installs.is_empty()).then(|| "install these very versions:".to_owned()));
    hints.extend(installs.iter().map(|line| format!("  {line}")));
    hints.extend(files.first().map(|lack| {
        let name = lack.place();
        format!("say where a file or its folder is: --with {}", command_line(&[format!("{name}=LOCAL")]))
    }));
    if lacks.iter().any(|lack| !lack.digest_only) {
        hints.push("or `evarc import` a bundle that holds the same files, or `evarc pull REMOTE BUNDLE`".into());
    }
    let text = |lines: &[String]| lines.iter().map(|line| safe(line)).collect::<Vec<_>>().join("\n");
    Error::new(text(&lines)).with_hint(text(&hints))
}

fn described(lack: &Lack, in_full: bool) -> String {
    let facts = if in_full { format!(": {}, SHA-256 {}", size(lack.size), lack.digest) } else { String::new() };
    let other = if path::as_path(&lack.path).is_file() { " (the file at that path here differs)" } else { "" };
    format!("{}{facts}{other}", lack.name)
}

fn install_lines(packages: &[(&str, &str)]) -> Vec<String> {
    let line = |(kind, command, joint): (&str, &str, &str)| {
        let wanted = packages.iter().filter_map(|(name, version)| {
            let name = name.strip_prefix(kind)?.strip_prefix('/')?;
            // The second version of one name is known as NAME@VERSION.
            let name = name.strip_suffix(&format!("@{version}")).unwrap_or(name);
            let unscoped = name.strip_prefix('@').filter(|_| kind == "npm").map(|name| name.replacen('/', "-", 1));
            let is_fit = is_plain(unscoped.as_deref().unwrap_or(name), "+._:-") && is_plain(version, "+._:-~!^");
            is_fit.then(|| format!("{name}{joint}{version}"))
        });
        let wanted: Vec<_> = wanted.collect();
        (!wanted.is_empty()).then(|| format!("{command} {}", command_line(&wanted)))
    };
    INSTALLERS.into_iter().filter_map(line).collect()
}

/// Quoting is not enough: an installer would obey an option, a path or an address.
fn is_plain(text: &str, marks: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn install_lines_can_be_pasted_and_hold_names_and_versions_only() {
        let packages = [
            ("deb/libstdc++6", "1:12.2~rc1"),
            ("deb/-oAPT::Get::Assume-Yes", "1"),
            ("pypi/numpy@1.26.4", "1.26.4"),
            ("pypi/https://example.org/x.whl", "1"),
            ("pypi/x", "1; echo 'hello'"),
            ("conda/zlib", "1.3"),
            ("npm/@types/node", "20.1.0"),
            ("cran/Matrix", "1.6"),
        ];
        let expected = [
            "sudo apt-get install 'libstdc++6=1:12.2~rc1'",
            "conda install zlib==1.3",
            "pip install numpy==1.26.4",
            "npm install @types/node@20.1.0",
        ];
        assert_eq!(install_lines(&packages), expected);
    }
}
