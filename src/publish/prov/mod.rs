//! A bundle and the steps before it as W3C PROV-JSON.

pub mod dot;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;

use serde_json::{Map, Value, json};

use super::records::{escaped, with};
use super::ro_crate::Credit;
use crate::engine::lineage::{self, Step};
use crate::engine::show::{self, Summary};
use crate::error::Result;
use crate::model::{Bundle, Kind};
use crate::session::Workspace;
use crate::store::{Found, write_atomically};
use crate::text::{command_line, timestamp, word};

const TERMS: &str = "urn:evarc:term:";

/// Records by kind, and then by identifier.
#[derive(Default)]
struct Document(BTreeMap<&'static str, Map<String, Value>>);

pub fn write(workspace: &Workspace, found: &Found, credit: &Credit, file: &Path) -> Result<()> {
    let (summary, lineage) = (show::summarise(found)?, lineage::ancestry(workspace, found)?);
    let mut document = Document::default();
    lineage.steps.iter().for_each(|step| document.add_step(step));
    document.add_files(&summary.id, &found.bundle);
    document.add_origin(&summary);
    document.add_findings(&summary);
    document.add_setting(&summary, &found.bundle, &credit.authors);
    document.add("entity", &format!("bundle:{}", summary.id), json!({ "evarc:license": credit.license }));
    let prefixes = json!({
        "evarc": TERMS, "bundle": "urn:evarc:bundle:", "sha256": "nih:sha-256;", "pkg": "pkg:",
    });
    let records = document.0.into_iter().map(|(kind, records)| (kind.to_owned(), Value::Object(records)));
    let text = format!("{:#}\n", Value::Object(records.chain([("prefix".into(), prefixes)]).collect()));
    write_atomically(file, |mut file| Ok(file.write_all(text.as_bytes())?))
}

pub fn is_export(file: impl Read) -> bool {
    #[derive(serde::Deserialize)]
    struct Prefixed {
        prefix: BTreeMap<String, String>,
    }
    serde_json::from_reader(file).is_ok_and(|it: Prefixed| it.prefix.get("evarc").is_some_and(|terms| terms == TERMS))
}

fn within(bundle: &str, part: &str, name: &str) -> String {
    format!("bundle:{bundle}/{part}/{}", escaped(name))
}

fn activity_of(bundle: &str) -> String {
    format!("bundle:{bundle}/run")
}

fn kind(name: &str) -> Value {
    json!({ "$": name, "type": "prov:QUALIFIED_NAME" })
}

fn long(number: impl ToString) -> Value {
    json!({ "$": number.to_string(), "type": "xsd:long" })
}

fn double(number: f64) -> Option<Value> {
    number.is_finite().then(|| json!({ "$": number.to_string(), "type": "xsd:double" }))
}

impl Document {
    /// Adds to what is known of `id`.
    fn add(&mut self, kind: &'static str, id: &str, attributes: Value) {
        let record = self.0.entry(kind).or_default().entry(id).or_insert(json!({}));
        *record = with(record.take(), attributes);
    }

    fn relate(&mut self, kind: &'static str, ends: [(&str, &str); 2]) {
        let number = self.0.get(kind).map_or(0, Map::len) + 1;
        let ends = ends.map(|(role, id)| (format!("prov:{role}"), Value::from(id)));
        self.add(kind, &format!("_:{kind}{number}"), Value::Object(ends.into_iter().collect()));
    }

    fn generated(&mut self, entity: &str, bundle: &str) {
        self.relate("wasGeneratedBy", [("entity", entity), ("activity", &activity_of(bundle))]);
    }

    fn has_entity(&self, id: &str) -> bool {
        self.0.get("entity").is_some_and(|entities| entities.contains_key(id))
    }

    /// Says whether it is new.
    fn add_file(&mut self, id: &str, name: &str, digest: &str, size: u64) -> bool {
        if self.has_entity(id) {
            return false;
        }
        let file = json!({ "prov:label": name, "prov:type": kind("evarc:file"), "evarc:size": long(size) });
        self.add("entity", id, file);
        self.add_content(id, digest);
        true
    }

    /// A file's content is an entity of its own, by which separate documents join.
    fn add_content(&mut self, file: &str, digest: &str) {
        let content = format!("sha256:{digest}");
        self.add("entity", file, json!({ "evarc:sha256": digest }));
        self.add("entity", &content, json!({}));
        self.relate("specializationOf", [("specificEntity", file), ("generalEntity", &content)]);
    }

    fn add_origin(&mut self, Summary { id, origin, .. }: &Summary) {
        let Some(origin) = origin else { return };
        let file = within(id, "input", &origin.file);
        let facts =
            json!({ "prov:label": origin.file, "prov:type": kind("evarc:file"), "evarc:format": origin.format });
        // The lineage has it already if a bundle made it.
        if !self.has_entity(&file) {
            self.relate("used", [("activity", &activity_of(id)), ("entity", &file)]);
            if let Some(digest) = &origin.digest {
                self.add_content(&file, digest);
            }
        }
        self.add("entity", &file, facts);
    }

    fn add_input(&mut self, bundle: &str, name: &str, digest: &str, size: u64) -> String {
        let id = within(bundle, "input", name);
        if self.add_file(&id, name, digest, size) {
            self.relate("used", [("activity", &activity_of(bundle)), ("entity", &id)]);
        }
        id
    }

    /// The cells of a matrix may write different content to one path, so the digest is part of the identifier.
    fn add_output(&mut self, bundle: &str, name: &str, digest: &str, size: u64) -> String {
        let id = within(bundle, &format!("output/{}", &digest[..16]), name);
        if self.add_file(&id, name, digest, size) {
            self.generated(&id, bundle);
        }
        id
    }

    fn add_step(&mut self, step: &Step) {
        let (bundle, command) = (format!("bundle:{}", step.id), command_line(&step.command));
        let activity = json!({
            "prov:label": step.name, "prov:type": kind(&format!("evarc:{}", word(step.kind))),
            "prov:endTime": step.created, "evarc:command": (!command.is_empty()).then_some(command),
            "evarc:exit": step.exit.map(long),
        });
        self.add("activity", &activity_of(&step.id), activity);
        self.add("entity", &bundle, json!({ "prov:label": step.name, "prov:type": kind("evarc:bundle") }));
        self.generated(&bundle, &step.id);
        for parent in step.parents.iter().map(|parent| format!("bundle:{parent}")) {
            self.add("entity", &parent, json!({ "prov:type": kind("evarc:bundle") }));
            self.relate("wasDerivedFrom", [("generatedEntity", &bundle), ("usedEntity", &parent)]);
        }
        for input in &step.inputs {
            let read = self.add_input(&step.id, &input.file, &input.digest, input.size);
            if let Some((producer, name)) = input.from.as_ref().zip(input.made_as.as_ref()) {
                let made = self.add_output(producer, name, &input.digest, input.size);
                self.relate("wasDerivedFrom", [("generatedEntity", &read), ("usedEntity", &made)]);
            }
        }
    }

    fn add_files(&mut self, id: &str, bundle: &Bundle) {
        let flow = bundle.flow();
        self.add("activity", &activity_of(id), json!({ "prov:startTime": timestamp(flow.started) }));
        for item in &flow.read {
            let read = self.add_input(id, &item.name, &item.blob.digest.to_string(), item.blob.size);
            self.add("entity", &read, json!({ "evarc:layer": word(item.layer) }));
        }
        for item in &flow.made {
            self.add_output(id, &item.name, &item.blob.digest.to_string(), item.blob.size);
        }
    }

    fn add_findings(&mut self, Summary { id, results, .. }: &Summary) {
        let means = results.measurements.iter().map(|it| ("measurement", &it.name, it.mean, it.interval, &it.unit));
        let values = results.values.iter().map(|it| ("value", &it.name, it.value, it.interval, &it.unit));
        let figures = means.chain(values).map(|(part, name, value, interval, unit)| {
            let [low, high] = [interval.map(|it| it.low), interval.map(|it| it.high)].map(|end| end.and_then(double));
            let value = value.and_then(double);
            (part, name, json!({ "prov:value": value, "evarc:low": low, "evarc:high": high, "evarc:unit": unit }))
        });
        let claims = results.claims.iter();
        let claims =
            claims.map(|it| ("claim", &it.name, json!({ "evarc:formula": it.formula, "evarc:holds": it.holds })));
        for (part, name, attributes) in figures.chain(claims) {
            let entity = within(id, part, name);
            self.add("entity", &entity, attributes);
            self.add("entity", &entity, json!({ "prov:label": name, "prov:type": kind(&format!("evarc:{part}")) }));
            self.generated(&entity, id);
        }
    }

    fn add_setting(&mut self, summary: &Summary, bundle: &Bundle, authors: &[String]) {
        let (id, activity) = (&summary.id, activity_of(&summary.id));
        let gaps = summary.gaps.iter().map(|gap| format!("{}: {gap}", word(gap.kind)));
        let hardware = summary.hardware.iter().map(|(name, value)| format!("{name} {value}"));
        let facts = json!({
            "evarc:problem": summary.problem,
            "evarc:verdict": summary.judgement.as_ref().map(|it| word(it.verdict)),
            "evarc:gap": gaps.collect::<Vec<_>>(),
            "evarc:withheld": summary.withheld,
            "evarc:hardware": hardware.collect::<Vec<_>>(),
        });
        self.add("activity", &activity, facts);
        for (name, package) in bundle.world.iter().flat_map(|world| &world.packages) {
            let [path, version] = [name, &package.version].map(|text| escaped(text));
            let entity = format!("pkg:{path}@{version}");
            let attributes =
                json!({ "prov:label": name, "prov:type": kind("evarc:package"), "evarc:version": package.version });
            self.add("entity", &entity, attributes);
            self.relate("used", [("activity", &activity), ("entity", &entity)]);
        }
        let tool = (within(id, "agent", "tool"), &summary.tool, "prov:SoftwareAgent");
        // The authors of an evaluation did not run its replay.
        let authors = authors.iter().filter(|_| summary.kind != Kind::Replay);
        for (agent, name, class) in authors.map(|name| (within(id, "author", name), name, "prov:Person")).chain([tool])
        {
            self.add("agent", &agent, json!({ "prov:label": name, "prov:type": kind(class) }));
            self.relate("wasAssociatedWith", [("activity", &activity), ("agent", &agent)]);
        }
    }
}
