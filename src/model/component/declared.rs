//! The components that an author declares in an evaluation.

use std::collections::BTreeSet;

use super::{Component, Components, Key};
use crate::model::{Bundle, CommandLine, Evaluation, Instance, Layer, path};

pub fn components(evaluation: &Evaluation) -> Components {
    let Evaluation { problem, subjects, instances, factors, values, claims, constants, .. } = evaluation;
    let mut all = Components::new();
    let mut add = |key, layer, value: String| drop(all.insert(key, Component::of_value(layer, value)));
    if let Some(problem) = &problem {
        add(Key::Problem, Layer::Problem, problem.clone());
    }
    let algorithms: Vec<_> = subjects.iter().filter_map(|subject| subject.algorithm.as_deref()).collect();
    if !algorithms.is_empty() {
        add(Key::Algorithm, Layer::Algorithm, algorithms.join(", "));
    }
    if let Some(line) = &evaluation.prepare {
        add(Key::Prepare, Layer::Implementation, text(line));
    }
    for subject in subjects.iter().filter(|subject| subject.run.is_some()) {
        let lines = [("", &subject.run), ("; serve: ", &subject.serve), ("; ready: ", &subject.ready)];
        let lines = lines.into_iter().filter_map(|(label, line)| Some(format!("{label}{}", text(line.as_ref()?))));
        add(Key::Subject(subject.name.clone()), Layer::Implementation, lines.collect());
    }
    for instance in instances {
        let names = instance.placeholders.keys().map(String::as_str).chain(["scale", "role"]);
        let settings: Vec<_> =
            names.filter_map(|name| Some(format!("{name}={}", instance.placeholder(name)?))).collect();
        add(Key::Instance(instance.name.clone()), Layer::Instance, settings.join(", "));
    }
    factors.iter().for_each(|factor| add(Key::Factor(factor.name.clone()), Layer::Support, factor.levels.join(", ")));
    values.iter().for_each(|value| add(Key::Value(value.name.clone()), Layer::Value, value.formula.clone()));
    claims.iter().for_each(|claim| add(Key::Claim(claim.name.clone()), Layer::Value, claim.formula.clone()));
    for constant in constants {
        let unit = constant.unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
        add(Key::Constant(constant.name.clone()), Layer::Value, format!("{}{unit}", constant.value));
    }
    all
}

fn text(line: &CommandLine) -> String {
    match line {
        CommandLine::Shell(line) => line.clone(),
        CommandLine::Args(args) => format!("{args:?}"),
    }
}

/// Those of the differing `keys` that are an instance at another scale, or a file that such an instance names.
pub fn scaled<'a>(a: &Bundle, b: &Bundle, keys: impl Iterator<Item = &'a Key>) -> BTreeSet<Key> {
    let (mut names, mut files) = (BTreeSet::new(), Vec::new());
    for (own, other) in [(a, b), (b, a)] {
        for instance in instances(own).iter().filter(|instance| is_rescaled(instance, instances(other))) {
            names.insert(&instance.name);
            let named = own.world.iter().flat_map(|world| {
                let values =
                    instance.placeholders.values().map(|value| path::absolute(&world.process.cwd, value.as_bytes()));
                values.map(|file| path::portable(&file, &world.project).to_owned()).filter(|file| *file != ".")
            });
            files.extend(named);
        }
    }
    let is_scaled = |key: &&Key| match key {
        Key::Instance(name) => names.contains(name),
        Key::File(name) | Key::Order(name) => files.iter().any(|file| path::is_within(name, file)),
        _ => false,
    };
    keys.filter(is_scaled).cloned().collect()
}

fn instances(bundle: &Bundle) -> &[Instance] {
    bundle.evaluation.as_ref().map_or(&[], |evaluation| &evaluation.instances)
}

/// Its namesake on the other side, or failing that any instance there, is of the same kind and of another size.
fn is_rescaled(instance: &Instance, others: &[Instance]) -> bool {
    let is_alike = |other: &Instance| {
        instance.scale.zip(other.scale).is_some_and(|(own, other)| own != other)
            && instance.placeholders.keys().eq(other.placeholders.keys())
            && instance.role == other.role
    };
    others.iter().find(|other| other.name == instance.name).map_or_else(|| others.iter().any(is_alike), is_alike)
}
