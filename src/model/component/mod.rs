//! A world as a set of named components, each with a digest and a layer.

mod declared;
mod diff;
mod files;
mod job;
mod key;

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};
use globset::{Glob, GlobMatcher};

pub use diff::{Comparison, Difference, Equivalence, compare, withheld_by_either};
pub use files::{Files, Known};
pub use job::is_given_by_job;
pub use key::Key;

use super::chance::Chance;
use super::http::Traffic;
use super::{Bundle, Condition, Digest, Exit, Hardware, Image, Layer, Rules, StreamKind, World, path};
use crate::error::{Error, Result};
use crate::model::fact;
use crate::text::count;

/// Stands for the project's own path, so that two checkouts are not different for where they lie.
const PROJECT_MARK: &str = "{project}";

#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    pub layer: Layer,
    pub digest: Digest,
    /// Its value in a few words.
    pub summary: String,
}

pub type Components = BTreeMap<Key, Component>;

impl Component {
    fn of_value(layer: Layer, value: impl AsRef<[u8]>) -> Self {
        Self { layer, digest: Digest::of(&value), summary: path::text(value.as_ref()) }
    }
}

/// The author's choice of layers.
pub struct Layers(Vec<(GlobMatcher, Layer)>);

impl Layers {
    pub fn new(rules: &Rules) -> Result<Self> {
        let compile = |(pattern, layer): &(String, Layer)| match Glob::new(pattern) {
            Ok(glob) => Ok((glob.compile_matcher(), *layer)),
            Err(error) => {
                Err(Error::new(format!("the layer pattern `{pattern}` is not a valid glob: {}", error.kind())))
            }
        };
        rules.layers.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    fn of(&self, key: &Key, default: Layer) -> Layer {
        self.0.iter().rev().find(|(glob, _)| glob.is_match(key.to_string())).map_or(default, |(_, layer)| *layer)
    }
}

impl Bundle {
    pub fn components(&self) -> Result<Components> {
        let layers = Layers::new(&self.rules)?;
        let mut components = self.settings();
        if let Some(world) = &self.world {
            components.extend(files::Files::new(world, &self.runs).components());
            components.extend(world.chance.components());
        }
        components.iter_mut().for_each(|(key, component)| component.layer = layers.of(key, component.layer));
        Ok(components)
    }

    /// Whether a secret was taken out of this component.
    pub fn withholds(&self, key: &Key) -> bool {
        self.withheld.contains(&key.to_string())
    }

    pub fn withheld_components(&self) -> impl Iterator<Item = Key> {
        self.withheld.iter().map(|name| Key::named(name))
    }

    /// Of imported measurements, what their harness wrote down.
    pub fn machine(&self) -> Option<&Hardware> {
        self.world.as_ref().map(|world| &world.hardware).or_else(|| self.evaluation.as_ref()?.machines.first())
    }

    fn settings(&self) -> Components {
        let mut all = self.world.as_ref().map_or_else(|| imported(self), settings);
        all.extend(self.evaluation.iter().flat_map(declared::components));
        all
    }
}

impl Chance {
    pub fn components(&self) -> Components {
        let component = |digest: Digest, what: String| Component {
            layer: Layer::Instance,
            digest,
            summary: format!("{what}, {}", digest.short()),
        };
        let entropy = self.entropy.as_ref().map(|entropy| {
            let digest = Digest::of_parts(entropy.seeds.iter().map(|seed| seed.bytes.0));
            (Key::Entropy, component(digest, count(entropy.seeds.len(), "seed")))
        });
        let clock = (!self.clock.is_empty()).then(|| {
            let digest = Digest::of(Vec::from_iter(self.clock.iter().flat_map(|tick| tick.nanos.to_le_bytes())));
            (Key::Clock, component(digest, count(self.clock.len(), "reading")))
        });
        entropy.into_iter().chain(clock).collect()
    }
}

impl Condition {
    pub fn of(components: &Components) -> Self {
        let digest = |layer: Layer| {
            let in_layer = components.iter().filter(|(key, component)| component.layer == layer && !key.is_chance());
            Digest::of_parts(
                in_layer.flat_map(|(key, component)| [key.to_string().into_bytes(), component.digest.0.into()]),
            )
        };
        Self {
            problem: digest(Layer::Problem),
            instance: digest(Layer::Instance),
            algorithm: digest(Layer::Algorithm),
            implementation: digest(Layer::Implementation),
            support: digest(Layer::Support),
        }
    }
}

/// Little is known of measurements without their run: the names of the subjects, and something of the machine.
fn imported(bundle: &Bundle) -> Components {
    let subjects = bundle.evaluation.iter().flat_map(|evaluation| &evaluation.subjects);
    let subject = |name: &String| (Key::Subject(name.clone()), Component::of_value(Layer::Implementation, "measured"));
    let fact = |(name, value): (&String, _)| (Key::Hardware(name.clone()), Component::of_value(Layer::Support, value));
    subjects.map(|own| subject(&own.name)).chain(bundle.machine().into_iter().flatten().map(fact)).collect()
}

/// Every component but those made of files. One that is not here is known to be unset.
fn settings(world: &World) -> Components {
    let process = &world.process;
    let support = |value: String| Component::of_value(Layer::Support, value);
    let mut all = Components::new();
    for (index, arg) in process.args.iter().enumerate() {
        all.insert(Key::Arg(index), Component::of_value(Layer::Instance, without_project(arg, &world.project)));
    }
    for (stream, content) in process.streams.iter().filter_map(|stream| Some((stream, stream.input?))) {
        let offset = if let StreamKind::File { offset } = stream.kind { offset } else { 0 };
        if content.size > offset {
            let digest = if offset == 0 { content.digest } else { Digest::of(format!("{} {offset}", content.digest)) };
            let summary = format!("{} bytes, {}", content.size - offset, digest.short());
            all.insert(Key::Stream(stream.fd), Component { layer: Layer::Instance, digest, summary });
        }
    }
    for repository in &world.git {
        let commit = repository.commit.as_deref().unwrap_or("no commit");
        let changes = repository.changes.map(|changes| format!(" with uncommitted changes {}", changes.short()));
        let state = Component::of_value(Layer::Implementation, format!("{commit}{}", changes.unwrap_or_default()));
        all.insert(Key::Git(path::portable(&repository.path, &world.project).into()), state);
    }
    for variable in process.env.iter().rev() {
        let value = without_project(&variable.1, &world.project);
        all.insert(Key::Env(variable.0.clone()), Component::of_value(Layer::Support, value));
    }
    for (name, limit) in &process.limits {
        let shown = |limit: Option<u64>| limit.map_or("unlimited".into(), |limit| limit.to_string());
        all.insert(Key::Limit(name.clone()), support(format!("{} (hard {})", shown(limit.soft), shown(limit.hard))));
    }
    let terminals = process.streams.iter().filter_map(|stream| match stream.kind {
        StreamKind::Terminal { rows, columns } => Some(format!("{} is {columns}x{rows}", stream.fd)),
        _ => None,
    });
    let ignored = process.ignored_signals.iter().map(|signal| format!("{} ignored", Exit::Signal(*signal)));
    let listed = |items: Vec<String>| support(if items.is_empty() { "none".into() } else { items.join(", ") });
    all.extend([
        (Key::Cwd, Component::of_value(Layer::Support, path::portable(&process.cwd, &world.project))),
        (Key::Umask, support(format!("{:04o}", process.umask))),
        (Key::Tty, listed(terminals.collect())),
        (Key::Signals, listed(ignored.collect())),
        (Key::User, support(format!("{}:{}", process.uid, process.gid))),
        (Key::Hostname, Component::of_value(Layer::Support, &process.hostname)),
    ]);
    all.extend(world.image.iter().map(|Image { name, id, .. }| {
        let summary = id.map_or(name.clone(), |id| format!("{name} ({})", id.short()));
        (Key::Image, Component { layer: Layer::Support, digest: id.unwrap_or_else(|| Digest::of(name)), summary })
    }));
    all.extend(world.http.iter().flat_map(Traffic::components));
    all.extend(job::components(process).map(|(key, value)| (key, support(value))));
    let hardware =
        world.hardware.iter().filter(|(name, _)| ![fact::AFFINITY, fact::CPUS_SHOWN].contains(&name.as_str()));
    all.extend(hardware.map(|(name, value)| (Key::Hardware(name.clone()), support(value.clone()))));
    all
}

fn without_project(text: &[u8], project: &[u8]) -> BString {
    let continues_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte) || !byte.is_ascii();
    let mut result = BString::default();
    let mut done = 0;
    for start in text.find_iter(project).filter(|_| project != b"/") {
        let end = start + project.len();
        let is_flag = text[..start].len() == 2 && text.starts_with(b"-");
        if (is_flag || !text[..start].last().is_some_and(continues_name)) && !text.get(end).is_some_and(continues_name)
        {
            result.extend([&text[done..start], PROJECT_MARK.as_bytes()].concat());
            done = end;
        }
    }
    result.extend(&text[done..]);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_projects_own_path_is_taken_out_of_a_value() {
        assert_eq!(without_project(b"/p/bin:/pq:/usr/p:/p", b"/p"), "{project}/bin:/pq:/usr/p:{project}");
        assert_eq!(without_project(b"-I/p/include", b"/p"), "-I{project}/include");
    }
}
