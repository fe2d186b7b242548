//! Writes a recorded evaluation as the `evarc.toml` that describes it. The author's comments were not kept.

use toml::{Table, Value};

use crate::model::{
    CommandLine, Definition, Evaluation, Instance, Quantity, Requirements, Rules, Source, Subject, World,
};
use crate::text::word;

type Entries = Vec<(String, Value)>;

pub fn write_spec(name: &str, evaluation: &Evaluation, rules: &Rules, world: &World) -> String {
    let Evaluation { problem, authors, license, prepare, seed, instances, subjects, factors, .. } = evaluation;
    let top = [
        ("name", Some(name.into())),
        ("problem", problem.clone().map(Value::from)),
        ("authors", list(authors)),
        ("license", license.clone().map(Value::from)),
        ("image", world.image.as_ref().map(|image| image.name.as_str().into())),
        ("http", world.http.as_ref().map(|_| true.into())),
        ("prepare", prepare.as_ref().map(command)),
        ("seed", i64::try_from(*seed).ok().filter(|seed| *seed != 0).map(Value::from)),
    ];
    let is_declared = |quantity: &&Quantity| !Quantity::of_usage().contains(quantity);
    let constants = evaluation.constants.iter().map(|it| {
        let with_unit = |unit: &String| table([("value", Some(it.value.into())), ("unit", Some(unit.clone().into()))]);
        (it.name.clone(), it.unit.as_ref().map_or(it.value.into(), with_unit))
    });
    let formulas = |all: &[Definition]| all.iter().map(|it| (it.name.clone(), it.formula.clone().into())).collect();
    let ignored = [("text", &rules.ignore_text), ("files", &rules.ignore_files), ("fields", &rules.ignore_fields)];
    let sections: [(&str, Entries); 10] = [
        ("requirements", requirements(&evaluation.requirements)),
        ("instances", instances.iter().map(|it| (it.name.clone(), instance(it))).collect()),
        ("subjects", subjects.iter().map(|it| (it.name.clone(), subject(it))).collect()),
        ("factors", factors.iter().map(|it| (it.name.clone(), it.levels.clone().into())).collect()),
        (
            "quantities",
            evaluation.quantities.iter().filter(is_declared).map(|it| (it.name.clone(), quantity(it))).collect(),
        ),
        ("constants", constants.collect()),
        ("values", formulas(&evaluation.values)),
        ("claims", formulas(&evaluation.claims)),
        ("ignore", entries(ignored.map(|(key, patterns)| (key, list(patterns))))),
        ("layers", rules.layers.iter().map(|(pattern, layer)| (pattern.clone(), word(layer).into())).collect()),
    ];
    let sections = sections.into_iter().filter(|(_, entries)| !entries.is_empty());
    lines(entries(top)) + &String::from_iter(sections.map(|(name, entries)| format!("\n[{name}]\n{}", lines(entries))))
}

/// In the author's order, which a table of the library would sort.
fn lines(entries: Entries) -> String {
    let line = |(key, value): (String, Value)| {
        let is_bare = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        // A key may not be a string of several lines, which a value of the library may become.
        let key = if is_bare { key } else { serde_json::Value::from(key).to_string() };
        format!("{key} = {value}\n")
    };
    entries.into_iter().map(line).collect()
}

fn entries<const N: usize>(all: [(&str, Option<Value>); N]) -> Entries {
    all.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

fn table<const N: usize>(all: [(&str, Option<Value>); N]) -> Value {
    Table::from_iter(entries(all)).into()
}

fn list(texts: &[String]) -> Option<Value> {
    (!texts.is_empty()).then(|| texts.to_vec().into())
}

fn command(line: &CommandLine) -> Value {
    match line {
        CommandLine::Shell(line) => line.clone().into(),
        CommandLine::Args(args) => args.clone().into(),
    }
}

fn requirements(own: &Requirements) -> Entries {
    let seconds = |time: Option<f64>| time.map(|time| format!("{time}s").into());
    entries([
        ("trials", Some(own.trials.map_or("auto".into(), Value::from))),
        ("warmup", Some(own.warmup.into())),
        ("tolerance", Some(own.tolerance.into())),
        ("confidence", Some(own.confidence.into())),
        ("budget", seconds(own.budget)),
        ("timeout", seconds(own.timeout)),
    ])
}

fn instance(own: &Instance) -> Value {
    let placeholders = own.placeholders.iter().map(|(name, text)| (name.clone(), text.clone().into()));
    let settings = entries([("scale", own.scale.map(Value::from)), ("role", own.role.clone().map(Value::from))]);
    Table::from_iter(placeholders.chain(settings)).into()
}

fn subject(own: &Subject) -> Value {
    let [run, serve, ready] = [&own.run, &own.serve, &own.ready].map(|line| line.as_ref().map(command));
    table([("run", run), ("serve", serve), ("ready", ready), ("algorithm", own.algorithm.clone().map(Value::from))])
}

fn quantity(own: &Quantity) -> Value {
    let source = match &own.source {
        Source::Match { pattern, .. } => ("match", Some(pattern.clone().into())),
        Source::Json { key, .. } => ("json", Some(key.clone().into())),
        Source::Csv { column, .. } => ("column", Some(column.clone().into())),
        _ => ("", None),
    };
    table([
        source,
        ("file", own.source.file().map(Value::from)),
        ("unit", own.unit.clone().map(Value::from)),
        ("better", own.better.map(|direction| word(direction).into())),
        ("tolerance", own.tolerance.map(Value::from)),
        ("absolute_tolerance", own.absolute_tolerance.map(Value::from)),
    ])
}
