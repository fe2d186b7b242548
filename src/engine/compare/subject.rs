//! Tells what is being compared from all else that differs.

use bstr::BString;
use globset::{Glob, GlobMatcher};

use crate::error::{Error, Result};
use crate::formula::Mistake;
use crate::model::component::{self, Comparison, Key};
use crate::model::judgement::Difference;
use crate::model::{Bundle, Layer, path};

const SETTING_ENDINGS: [&str; 6] = ["cfg", "conf", "ini", "toml", "yaml", "yml"];

pub struct Subject<'a> {
    patterns: Vec<(&'a String, GlobMatcher)>,
    sides: [&'a Bundle; 2],
    /// The work trees whose commit a pattern names, in portable form.
    repositories: Vec<BString>,
}

impl<'a> Subject<'a> {
    /// Each pattern has to match some component.
    pub fn new(patterns: &'a [String], sides: [&'a Bundle; 2]) -> Result<Self> {
        let mut names = Vec::new();
        for bundle in sides {
            names.extend(bundle.components()?.keys().map(Key::to_string));
        }
        let compile = |pattern: &'a String| {
            let glob =
                Glob::new(pattern).map_err(|error| Error::new(format!("--subject {pattern}: {}", error.kind())))?;
            let compiled = (pattern, glob.compile_matcher());
            if names.iter().any(|name| is_match(&compiled, name)) {
                return Ok(compiled);
            }
            let near = Mistake::unknown(0..0, "component", pattern, names.iter().map(String::as_str)).hint;
            let near = near.and_then(|hint| Some(format!("{}? ", hint.split_once('?')?.0))).unwrap_or_default();
            Err(Error::new(format!("--subject {pattern} matches no component of either bundle")).with_hint(format!(
                "{near}`evarc diff` lists those that differ, such as file:sort.py, arg:1 or env:MODE"
            )))
        };
        let patterns: Vec<_> = patterns.iter().map(compile).collect::<Result<_>>()?;
        let named = names.iter().filter(|name| patterns.iter().any(|pattern| is_match(pattern, name)));
        let repositories = named.filter_map(|name| if let Key::Git(dir) = Key::named(name) { Some(dir) } else { None });
        Ok(Self { repositories: repositories.collect(), patterns, sides })
    }

    pub fn has(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| is_match(pattern, name))
    }

    /// A commit acts only through its work tree: its sources and settings, and what was built from them.
    /// Data and installed packages there are not its own.
    pub fn owns(&self, key: &Key, layer: Layer) -> bool {
        let (Key::File(name) | Key::Order(name)) = key else { return self.has(&key.to_string()) };
        let is_inside = |dir: &BString| if dir == "." { !name.starts_with(b"/") } else { path::is_within(name, dir) };
        let is_code = matches!(layer, Layer::Algorithm | Layer::Implementation);
        let is_setting = layer == Layer::Instance && SETTING_ENDINGS.iter().any(|it| path::extension(name) == *it);
        self.has(&key.to_string()) || (is_code || is_setting) && self.repositories.iter().any(is_inside)
    }

    /// The subject's differences, and the confounders. What merely follows from the subject is neither.
    pub fn divide(&self, all: Comparison) -> (Comparison, Comparison) {
        let differences = all.differences.into_iter().filter(|it| !it.is_leftover && it.layer != Layer::Value);
        let (own, mut others): (Vec<_>, Vec<_>) = differences.partition(|it| self.owns(&it.key, it.layer));
        let (own_sided, mut one_sided): (Vec<_>, Vec<_>) =
            all.one_sided.into_iter().partition(|(key, layer)| self.owns(key, *layer));
        let own_keys = || own.iter().map(|it| &it.key).chain(own_sided.iter().map(|(key, _)| key));
        if own_keys().next().is_some() {
            others.retain(|difference| match &difference.key {
                // A commit acts only through its files, which are components of their own.
                Key::Git(_) => !own_keys().any(|key| matches!(key, Key::File(_))),
                Key::Algorithm => !own_keys().any(|key| matches!(key, Key::Subject(_))),
                _ => !self.is_product(difference),
            });
            // Another subject brings its own code and libraries along, but must not bring its own data.
            one_sided.retain(|(_, layer)| *layer <= Layer::Instance);
        }
        let own = Comparison { differences: own, one_sided: own_sided, scaled: Default::default() };
        (own, Comparison { differences: others, one_sided, scaled: all.scaled })
    }

    /// Code that `prepare` made differently on the two sides, and that no pattern names.
    pub fn unnamed_product(&self) -> Result<Option<String>> {
        let differences = component::compare(self.sides[0], self.sides[1])?.differences;
        let products = differences.iter().filter(|it| !it.is_leftover && self.is_product(it));
        Ok(products.filter(|it| !self.owns(&it.key, it.layer)).map(|it| it.key.to_string()).next())
    }

    fn is_product(&self, difference: &component::Difference) -> bool {
        let (Key::File(name), true) = (&difference.key, difference.layer > Layer::Instance) else { return false };
        self.sides.iter().all(|bundle| {
            let file = bundle.world.as_ref().map(|world| path::absolute(&world.project, name));
            bundle.prepare_run().zip(file).is_some_and(|(run, file)| run.outputs.contains_key(&file))
        })
    }
}

/// A pattern may leave out the kind, as `sort.py` does, and may be a name that holds a glob's signs.
fn is_match((text, glob): &(&String, GlobMatcher), name: &str) -> bool {
    let bare = name.split_once(':').map(|(_, bare)| bare);
    [name].into_iter().chain(bare).any(|name| name == *text || glob.is_match(name))
}

/// What only one side used.
pub fn one_sided(comparison: &Comparison) -> impl Iterator<Item = Difference> {
    comparison.one_sided.iter().map(|(key, layer)| Difference {
        component: key.to_string(),
        layer: *layer,
        a: None,
        b: None,
    })
}
