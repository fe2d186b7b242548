//! The texts that a bundle holds beside its world and outputs, and those of messages.

use bstr::ByteSlice;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Secrets;
use super::edit::Editor;
use super::mask::{Masker, Outputs, PLAIN_MARK};
use crate::error::{Error, Result};
use crate::model::component::Key;
use crate::model::{Bundle, Evaluation, Gap};

pub type Change<'a> = &'a dyn Fn(&str) -> String;

impl Secrets {
    /// For a message or a name that is shown.
    pub fn mask_text(&self, text: &str) -> String {
        self.text_masker()(text)
    }

    pub fn mask_error(&self, error: &Error) -> Error {
        error.reworded(self.text_masker())
    }

    /// For many texts. It knows the secrets that have been found so far.
    pub fn text_masker(&self) -> impl Fn(&str) -> String + use<> {
        let masker = Masker::new(&self.state().to_mask());
        move |text| {
            let masked = match &masker {
                Ok(masker) => Outputs(masker).text(text.as_bytes()),
                Err(_) => Some(PLAIN_MARK.into()),
            };
            masked.map_or_else(|| text.into(), |masked| masked.to_str_lossy().into_owned())
        }
    }
}

/// Returns the names of the evaluation's components that changed.
pub fn rewrite(bundle: &mut Bundle, change: Change) -> Result<Vec<String>> {
    // No `..`, so that a new part of a bundle has to be thought of here.
    let Bundle {
        name,
        rules,
        evaluation,
        samples,
        withheld,
        gaps,
        judgement,
        kind: _,
        created: _,
        tool: _,
        parents: _,
        condition: _,
        world: _,
        runs: _,
    } = bundle;
    let texts = [name].into_iter().chain(withheld).chain(gaps.iter_mut().map(Gap::text_mut));
    texts.for_each(|text| *text = change(text));
    *rules = with_strings(rules, change)?;
    for sample in samples {
        sample.rewrite(change);
    }
    if let Some(judgement) = judgement {
        judgement.rewrite(|text| *text = change(text));
    }
    let Some(evaluation) = evaluation else { return Ok(Vec::new()) };
    let before = std::mem::replace(evaluation, with_strings(evaluation, change)?);
    Ok(changed_components(&before, evaluation))
}

fn changed_components(before: &Evaluation, after: &Evaluation) -> Vec<String> {
    fn changed<'a, T: PartialEq>(before: &'a [T], after: &'a [T]) -> impl Iterator<Item = &'a T> {
        before.iter().zip(after).filter(|(before, after)| before != after).map(|(_, after)| after)
    }
    let subjects = changed(&before.subjects, &after.subjects).map(|it| Key::Subject(it.name.clone()).to_string());
    let instances = changed(&before.instances, &after.instances).map(|it| Key::Instance(it.name.clone()).to_string());
    let factors = changed(&before.factors, &after.factors).map(|it| Key::Factor(it.name.clone()).to_string());
    subjects
        .chain(instances)
        .chain(factors)
        .chain((before.prepare != after.prepare).then(|| "prepare".into()))
        .collect()
}

fn with_strings<T: Serialize + DeserializeOwned + Clone>(part: &T, change: Change) -> Result<T> {
    fn visit(tree: &mut Value, change: Change) {
        match tree {
            Value::String(text) => *text = change(text),
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
            Value::Object(fields) => fields.values_mut().for_each(|field| visit(field, change)),
            _ => {}
        }
    }
    let failed = |error: serde_json::Error| Error::new(format!("cannot mask the evaluation: {error}"));
    let before = serde_json::to_value(part).map_err(failed)?;
    let mut tree = before.clone();
    visit(&mut tree, change);
    // JSON has no infinity, so what needs no change does not come back through it.
    if tree == before { Ok(part.clone()) } else { serde_json::from_value(tree).map_err(failed) }
}
