//! `ro-crate-metadata.json`, after RO-Crate 1.1 and Process Run Crate 0.5.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Contents, Credit, METADATA, Member, REPORT};
use crate::engine::show::Summary;
use crate::model::{Blob, Bundle, CommandLine, Exit, Layer, Run};
use crate::publish::records::{escaped, with};
use crate::text::{command_line, timestamp, word};

const RO: &str = "https://w3id.org/ro";

pub fn of(summary: &Summary, bundle: &Bundle, credit: &Credit, contents: &Contents) -> Value {
    let (files, packages, values) = (files(summary, bundle, contents), packages(bundle), values(summary));
    let (mut programs, mut actions) = (BTreeMap::new(), Vec::new());
    for (index, run) in bundle.runs.iter().enumerate() {
        let (name, command) = program_of(summary, bundle, run);
        let program = json!({
            "@id": local("program", &name), "@type": "SoftwareApplication", "name": name,
            "softwareRequirements": references(&packages),
        });
        actions.push(action(bundle, index, &command, &program, &contents.members));
        programs.insert(name, program);
    }
    // Measurements that came without their run describe no process.
    let profile = (!actions.is_empty()).then(|| {
        json!({
            "@id": format!("{RO}/wfrun/process/0.5"), "@type": "CreativeWork", "name": "Process Run Crate",
            "version": "0.5",
        })
    });
    let ((license, license_entity), people) = (credit.license_entity(), credit.people());
    let root = json!({
        "@id": "./", "@type": "Dataset", "name": summary.name, "description": description(summary),
        "datePublished": summary.created.get(..10), "identifier": format!("urn:evarc:bundle:{}", summary.id),
        "license": license, "author": references(&people), "conformsTo": profile.as_ref().map(reference),
        "hasPart": references(&files), "mentions": references(&actions), "variableMeasured": references(&values),
    });
    let descriptor = json!({
        "@id": METADATA, "@type": "CreativeWork", "about": { "@id": "./" },
        "conformsTo": { "@id": format!("{RO}/crate/1.1") },
    });
    let lists = [actions, programs.into_values().collect(), people, values, files, packages];
    let graph = [descriptor, root].into_iter().chain(profile).chain(license_entity).chain(lists.into_iter().flatten());
    json!({
        "@context": [format!("{RO}/crate/1.1/context"), format!("{RO}/terms/workflow-run/context")],
        "@graph": graph.map(|entity| with(json!({}), entity)).collect::<Vec<_>>(),
    })
}

fn files(summary: &Summary, bundle: &Bundle, contents: &Contents) -> Vec<Value> {
    let Contents { archive: (archive_name, archive), report, members } = contents;
    let (command, effect) = if bundle.world.is_some() { ("replay", "runs it again") } else { ("show", "prints it") };
    let about_archive = format!("The bundle {}. `evarc {command} {archive_name}` {effect}.", summary.id);
    let mut files = vec![
        with(
            file(archive_name, *archive),
            json!({ "description": about_archive, "encodingFormat": "application/zstd" }),
        ),
        with(file(REPORT, *report), json!({ "description": "A report on the bundle.", "encodingFormat": "text/html" })),
    ];
    files.extend(members.iter().map(|Member { place, item }| {
        let class =
            if item.layer == Layer::Implementation { json!(["File", "SoftwareSourceCode"]) } else { "File".into() };
        with(file(place, item.blob), json!({ "@type": class, "name": item.name }))
    }));
    files
}

fn packages(bundle: &Bundle) -> Vec<Value> {
    let packages = bundle.world.iter().flat_map(|world| &world.packages).map(|(name, package)| {
        json!({
            "@id": local("package", name), "@type": "SoftwareApplication", "name": name,
            "softwareVersion": package.version,
        })
    });
    packages.collect()
}

fn values(summary: &Summary) -> Vec<Value> {
    let values = summary.results.values.iter().map(|it| {
        json!({
            "@id": local("value", &it.name), "@type": "PropertyValue", "name": it.name, "value": it.value,
            "unitText": it.unit, "minValue": it.interval.map(|interval| interval.low),
            "maxValue": it.interval.map(|interval| interval.high),
        })
    });
    values.collect()
}

/// `index` is that of a run.
fn action(bundle: &Bundle, index: usize, command: &str, program: &Value, members: &[Member]) -> Value {
    let files_of = |run| -> Vec<_> {
        members.iter().filter(|it| it.item.run == run).map(|it| json!({ "@id": escaped(&it.place) })).collect()
    };
    let run = &bundle.runs[index];
    let (has_failed, ended) = (run.exit != Exit::Code(0), run.started.saturating_add((run.usage.time * 1e9) as i64));
    json!({
        "@id": format!("#run-{}", index + 1), "@type": "CreateAction",
        "name": bundle.outcome_name(&bundle.name, run.cell), "description": command, "instrument": reference(program),
        "object": files_of(None), "result": files_of(Some(index)),
        "startTime": timestamp(run.started), "endTime": timestamp(ended),
        "actionStatus": format!("http://schema.org/{}ActionStatus", if has_failed { "Failed" } else { "Completed" }),
        "error": has_failed.then(|| format!("exit {}", run.exit)),
    })
}

fn description(summary: &Summary) -> String {
    let command = (!summary.command.is_empty()).then(|| format!(" of `{}`", command_line(&summary.command)));
    let source = command.or(summary.origin.as_ref().map(|origin| format!(" of {}", origin.file)));
    let made = format!("The {}{}, as kept by {}.", word(summary.kind), source.unwrap_or_default(), summary.tool);
    let problem = summary.problem.iter().map(|problem| format!("{}.", problem.trim_end_matches('.')));
    let verdict = summary.judgement.iter().map(|judgement| format!("Its verdict is {}.", word(judgement.verdict)));
    let gaps = summary.gaps.iter().map(|gap| format!("Not captured: {gap}."));
    problem.chain([made]).chain(verdict).chain(gaps).collect::<Vec<_>>().join(" ")
}

/// The name of what ran, and its command line.
fn program_of(summary: &Summary, bundle: &Bundle, run: &Run) -> (String, String) {
    let evaluation = bundle.evaluation_or_command();
    let cell = run.cell.and_then(|cell| evaluation.cells.get(cell as usize));
    let subject = cell.and_then(|cell| evaluation.subjects.get(cell.subject as usize));
    let (name, line) = subject.map_or(("prepare", &evaluation.prepare), |subject| (&subject.name, &subject.run));
    match line {
        Some(CommandLine::Shell(line)) => (name.into(), line.clone()),
        Some(CommandLine::Args(args)) => (name.into(), command_line(args)),
        None => (summary.command.first().cloned().unwrap_or_default(), command_line(&summary.command)),
    }
}

fn file(place: &str, Blob { digest, size }: Blob) -> Value {
    json!({
        "@id": escaped(place), "@type": "File", "name": place, "contentSize": size.to_string(),
        "sha256": digest.to_string(),
    })
}

fn local(kind: &str, name: &str) -> String {
    format!("#{kind}-{}", escaped(name))
}

fn reference(entity: &Value) -> Value {
    json!({ "@id": entity["@id"] })
}

fn references(entities: &[Value]) -> Vec<Value> {
    entities.iter().map(reference).collect()
}
