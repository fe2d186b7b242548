//! Whose work a bundle is, and on what terms. Only its author can say.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::error::Result;
use crate::formats::spec;
use crate::linux::host::git::project_of;
use crate::model::{Bundle, path};

/// RO-Crate demands the property, and allows it to be plain text.
const NO_LICENCE: &str = "No licence is specified.";

/// Common SPDX identifiers. Any other licence stays as it was written.
static SPDX: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"MIT|MIT-0|ISC|0BSD|Unlicense|Zlib|Apache-2\.0|BSD-[234]-Clause|BSL-1\.0|MPL-2\.0|EUPL-1\.[12]|EPL-[12]\.0",
        r"(GPL-[23]\.0|LGPL-(2\.1|3\.0)|AGPL-3\.0)(-only|-or-later)?",
        r"CC0-1\.0|CC-BY(-NC)?(-SA|-ND)?-[34]\.0|(ODbL|ODC-By|PDDL)-1\.0",
    ];
    Regex::new(&format!("^({})$", names.join("|"))).expect("a valid pattern")
});
static ORCID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[(<]?(?:https?://orcid\.org/)?(\d{4}-\d{4}-\d{4}-\d{3}[\dX])[)>]?").expect("a valid pattern")
});

#[derive(Clone, Debug, Default)]
pub struct Credit {
    pub license: Option<String>,
    pub authors: Vec<String>,
}

impl Credit {
    /// Fills in from the bundle, and then from evarc.toml if the working folder is in the bundle's own project.
    pub fn completed(self, bundle: &Bundle) -> Result<Self> {
        let recorded =
            bundle.evaluation.as_ref().map(|it| Self { license: it.license.clone(), authors: it.authors.clone() });
        let credit = self.or(recorded.unwrap_or_default());
        let cwd = std::env::current_dir()?;
        let project = project_of(&cwd);
        let is_at_home = bundle.world.as_ref().is_some_and(|world| world.project == path::of(&project));
        let file = [cwd, project].map(|folder| folder.join(spec::FILE_NAME)).into_iter().find(|file| file.is_file());
        let Some(file) = file.filter(|_| is_at_home && (credit.license.is_none() || credit.authors.is_empty())) else {
            return Ok(credit);
        };
        let (license, authors) = spec::read_credit(&file.display().to_string(), &std::fs::read(&file)?)?;
        Ok(credit.or(Self { license, authors }))
    }

    /// What an archive will ask for.
    pub fn remarks(&self) -> impl Iterator<Item = &'static str> {
        let license = "the crate names no licence, so nobody may reuse it; give --license, or `license` in evarc.toml";
        let authors = "the crate names no author; give --author, or `authors` in evarc.toml";
        self.license.is_none().then_some(license).into_iter().chain(self.authors.is_empty().then_some(authors))
    }

    fn or(self, other: Self) -> Self {
        let license = self.license.into_iter().chain(other.license).find(|text| !text.trim().is_empty());
        Self { license, authors: if self.authors.is_empty() { other.authors } else { self.authors } }
    }

    /// The property's value, and the entity that it refers to.
    pub(super) fn license_entity(&self) -> (Value, Option<Value>) {
        let Some(name) = self.license.as_deref().map(str::trim) else { return (NO_LICENCE.into(), None) };
        let address = match url::Url::parse(name) {
            Ok(url) if matches!(url.scheme(), "http" | "https") && !name.contains(' ') => url.into(),
            _ if SPDX.is_match(name) => format!("https://spdx.org/licenses/{name}"),
            _ => return (name.into(), None),
        };
        (json!({ "@id": address }), Some(json!({ "@id": address, "@type": "CreativeWork", "name": name })))
    }

    pub(super) fn people(&self) -> Vec<Value> {
        let person = |(author, number): (&String, usize)| match ORCID.captures(author) {
            Some(found) => {
                let name = author.replace(&found[0], "");
                json!({ "@id": format!("https://orcid.org/{}", &found[1]), "@type": "Person", "name": name.trim() })
            }
            None => json!({ "@id": format!("#author-{number}"), "@type": "Person", "name": author }),
        };
        self.authors.iter().zip(1..).map(person).collect()
    }
}
