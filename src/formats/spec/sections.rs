//! The entries of each table of `evarc.toml`.

use super::extract::compile_pattern;
use super::node::{Checked, Node, Table};
use crate::formula::{Mistake, check_requirements};
use crate::model::thin::{self, LargeData};
use crate::model::{Constant, Definition, Direction, Factor, Instance, Layer, Quantity, Requirements, Source, Subject};

pub const REQUIREMENT_KEYS: [&str; 7] = ["tolerance", "confidence", "risk", "trials", "warmup", "budget", "timeout"];
pub const SUBJECT_KEYS: [&str; 4] = ["run", "algorithm", "serve", "ready"];
pub const QUANTITY_KEYS: [&str; 8] =
    ["match", "json", "column", "file", "unit", "better", "tolerance", "absolute_tolerance"];
pub const CONSTANT_KEYS: [&str; 2] = ["value", "unit"];
pub const IGNORE_KEYS: [&str; 3] = ["text", "files", "fields"];
pub const DATA_KEYS: [&str; 2] = ["digest_only", "digest_above"];
pub const SECRET_KEYS: [&str; 2] = ["withhold", "reveal"];

/// The harm that a wrong conclusion would do, with the tolerance and confidence that it calls for.
pub const RISKS: [(&str, (f64, f64)); 3] = [("low", (0.10, 0.90)), ("medium", (0.05, 0.95)), ("high", (0.01, 0.99))];
pub const DIRECTIONS: [(&str, Direction); 2] = [("lower", Direction::Lower), ("higher", Direction::Higher)];
pub const LAYERS: [(&str, Layer); 5] = [
    ("problem", Layer::Problem),
    ("instance", Layer::Instance),
    ("algorithm", Layer::Algorithm),
    ("implementation", Layer::Implementation),
    ("support", Layer::Support),
];

/// Outcomes that are no quantities.
pub const RESERVED: [&str; 3] = ["exit", "stdout", "stderr"];

pub fn requirements(node: Node) -> Checked<Requirements> {
    let table = node.table(&REQUIREMENT_KEYS)?;
    let usual = Requirements::default();
    let risk = table.get("risk").map(|risk| risk.choice("risk", &RISKS)).transpose()?;
    let (tolerance, confidence) = risk.unwrap_or((usual.tolerance, usual.confidence));
    let trials = |node: Node| match node.as_str() {
        Some("auto") => Ok(None),
        _ => node.whole().map(Some).map_err(|_| node.must_be("a whole number or \"auto\"")),
    };
    let requirements = Requirements {
        tolerance: table.get("tolerance").map_or(Ok(tolerance), Node::share)?,
        confidence: table.get("confidence").map_or(Ok(confidence), Node::share)?,
        trials: table.get("trials").map_or(Ok(usual.trials), trials)?,
        warmup: table.get("warmup").map_or(Ok(usual.warmup), Node::whole)?,
        budget: table.get("budget").map(Node::seconds).transpose()?,
        timeout: table.get("timeout").map(Node::seconds).transpose()?,
    };
    check_requirements(&requirements).map_err(|(key, range)| table.get(key).unwrap_or(node).must_be(range))?;
    Ok(requirements)
}

pub fn instance(node: Node) -> Checked<Instance> {
    let mut instance = Instance { name: node.key.into(), ..Instance::default() };
    for entry in node.entries()? {
        match entry.key {
            "scale" if entry.number()? <= 0.0 => return Err(entry.must_be("above zero")),
            "scale" => instance.scale = Some(entry.number()?),
            "role" => instance.role = Some(entry.text()?),
            _ => drop(instance.placeholders.insert(placeholder_name(entry)?, entry.word()?)),
        }
    }
    Ok(instance)
}

fn placeholder_name(node: Node) -> Checked<String> {
    if node.key == "trial" || !super::template::is_name(node.key) {
        return Err(Mistake::new(node.key_span(), format!("`{}` cannot be a placeholder", node.key)).with_hint(
            "choose a name of letters, digits, `_` and `-`, other than `trial`, which is the round's number",
        ));
    }
    Ok(node.key.into())
}

pub fn subject(node: Node) -> Checked<Subject> {
    let table = node.table(&SUBJECT_KEYS)?;
    let command = |key| table.get(key).map(Node::command).transpose();
    let lacks =
        |key, hint| Err(Mistake::new(node.key_span(), format!("`{}` has no `{key}`", node.key)).with_hint(hint));
    let subject = Subject {
        name: node.key.into(),
        algorithm: table.get("algorithm").map(Node::text).transpose()?,
        run: command("run")?,
        serve: command("serve")?,
        ready: command("ready")?,
    };
    match subject {
        Subject { run: None, .. } => lacks("run", "give the command to measure, as in `run = \"./my-program\"`"),
        Subject { serve: None, ready: Some(_), .. } => lacks("serve", "`ready` waits for the server that it starts"),
        _ => Ok(subject),
    }
}

pub fn factor(node: Node) -> Checked<Factor> {
    let mut seen = std::collections::BTreeSet::new();
    let levels = node.each(|item| {
        let level = item.word()?;
        if seen.insert(level.clone()) { Ok(level) } else { Err(item.mistake(format!("`{level}` is listed twice"))) }
    })?;
    if levels.is_empty() {
        return Err(node.must_be("a list of levels, such as [1, 2]"));
    }
    Ok(Factor { name: placeholder_name(node)?, levels, is_label: false })
}

pub fn quantity(node: Node) -> Checked<Quantity> {
    let table = node.table(&QUANTITY_KEYS)?;
    let text = |key| table.get(key).map(Node::text).transpose();
    let wrong = |problem: &str, hint: &str| {
        Err(Mistake::new(node.key_span(), format!("`{}` {problem}", node.key)).with_hint(hint))
    };
    if RESERVED.contains(&node.key) {
        return wrong("names another outcome", "give the quantity another name");
    }
    let (file, unit) = (text("file")?, text("unit")?.filter(|unit| !unit.trim().is_empty()));
    let usage = Quantity::of_usage().into_iter().find(|usage| usage.name == node.key);
    let own = |source| Quantity { unit: unit.clone(), ..Quantity::new(node.key, source) };
    let quantity = match (usage, table.get("match"), text("json")?, text("column")?) {
        (Some(usage), None, None, None) if file.is_none() && (unit.is_none() || unit == usage.unit) => usage,
        (Some(_), ..) => return wrong("is measured by evarc", "give yours another name; this one takes a tolerance"),
        (None, Some(pattern), None, None) => {
            compile_pattern(&pattern.text()?).map_err(|mistake| pattern.within(mistake))?;
            own(Source::Match { pattern: pattern.text()?, file })
        }
        (None, None, Some(key), None) => own(Source::Json { key, file }),
        (None, None, None, Some(column)) => own(Source::Csv { column, file }),
        _ => return wrong("needs exactly one of `match`, `json` and `column`", "for example, `match = 'took (\\S+)'`"),
    };
    Ok(Quantity {
        better: table.get("better").map(|node| node.choice("direction", &DIRECTIONS)).transpose()?.or(quantity.better),
        tolerance: table.get("tolerance").map(Node::share).transpose()?,
        absolute_tolerance: table.get("absolute_tolerance").map(|node| node.number().and(node.share())).transpose()?,
        ..quantity
    })
}

/// The quantities that need no entry, then the author's own.
pub fn with_usage(mut declared: Vec<Quantity>) -> Vec<Quantity> {
    let usage = Quantity::of_usage().map(|usage| match declared.iter().position(|own| own.name == usage.name) {
        Some(place) => declared.remove(place),
        None => usage,
    });
    usage.into_iter().chain(declared).collect()
}

pub fn constant(node: Node) -> Checked<Constant> {
    let name = node.key.into();
    if !node.is_table() {
        let hint = "with a unit, write it like `{ value = 0.023, unit = \"USD/GB\" }`";
        return Ok(Constant { name, value: node.number().map_err(|mistake| mistake.with_hint(hint))?, unit: None });
    }
    let table = node.table(&CONSTANT_KEYS)?;
    let value = table.get("value").ok_or_else(|| node.must_be("given a `value`"))?.number()?;
    Ok(Constant { name, value, unit: table.get("unit").map(Node::text).transpose()? })
}

pub fn definition(node: Node) -> Checked<Definition> {
    Ok(Definition { name: node.key.into(), formula: node.text()? })
}

pub fn layer(node: Node) -> Checked<(String, Layer)> {
    check_glob(node.key).map_err(|problem| Mistake::new(node.key_span(), problem))?;
    let hint = "write `\"PATTERN\" = \"LAYER\"`, as in `\"file:models/**\" = \"algorithm\"`";
    if node.as_str().is_none() || LAYERS.iter().any(|(name, _)| *name == node.key) && node.choice("", &LAYERS).is_err()
    {
        return Err(node.must_be("a pattern that is given a layer").with_hint(hint));
    }
    Ok((node.key.into(), node.choice("layer", &LAYERS)?))
}

fn check_glob(glob: &str) -> Result<(), String> {
    globset::Glob::new(glob).map(drop).map_err(|error| format!("bad pattern: {}", error.kind()))
}

fn glob(node: Node) -> Checked<String> {
    check_glob(&node.text()?).map_err(|problem| node.mistake(problem))?;
    node.text()
}

fn lists<const N: usize>(
    node: Option<Node>,
    keys: [&str; N],
    read: [fn(Node) -> Checked<String>; N],
) -> Checked<[Vec<String>; N]> {
    let table = node.map(|node| node.table(&keys)).transpose()?;
    let list =
        |at: usize| table.as_ref().and_then(|table| table.get(keys[at])).map_or(Ok(vec![]), |n| n.each(read[at]));
    let mut lists = [const { Vec::new() }; N];
    for (at, place) in lists.iter_mut().enumerate() {
        *place = list(at)?;
    }
    Ok(lists)
}

/// The text patterns, the file patterns, and the fields of requests.
pub fn ignore(node: Option<Node>) -> Checked<[Vec<String>; 3]> {
    let regex = |node: Node| {
        super::extract::compile_regex(&node.text()?).map_err(|mistake| node.within(mistake))?;
        node.text()
    };
    lists(node, IGNORE_KEYS, [regex, glob, |node| node.text()])
}

/// What to withhold, then what to reveal.
pub fn secrets(node: Option<Node>) -> Checked<[Vec<String>; 2]> {
    lists(node, SECRET_KEYS, [glob, glob])
}

pub fn data(node: Option<Node>) -> Checked<LargeData> {
    let Some(table) = node.map(|node| node.table(&DATA_KEYS)).transpose()? else { return Ok(LargeData::default()) };
    let size = |node: Node| thin::parse_size(&node.word()?).map_err(|_| node.must_be("a size, such as \"500MB\""));
    let pattern = |node: Node| {
        thin::glob(&node.text()?).map_err(|error| node.mistake(error.to_string()))?;
        node.text()
    };
    Ok(LargeData {
        above: table.get("digest_above").map(size).transpose()?,
        patterns: table.get("digest_only").map_or(Ok(Vec::new()), |patterns| patterns.each(pattern))?,
    })
}

/// A name in a formula must mean one thing.
pub fn check_distinct(root: &Table) -> Checked<()> {
    let mut seen = std::collections::BTreeMap::from(["time", "cpu_time", "memory"].map(|name| (name, "quantities")));
    for section in ["quantities", "constants", "values"] {
        for node in root.section(section, Ok)? {
            // A value may sum up the quantity of its name: the brackets after a quantity tell the two apart.
            let clashes = |other: &&str| *other != section && (section, *other) != ("values", "quantities");
            if let Some(other) = seen.insert(node.key, section).filter(clashes) {
                return Err(Mistake::new(node.key_span(), format!("`{}` is also one of the {other}", node.key))
                    .with_hint("rename one of them"));
            }
        }
    }
    Ok(())
}
