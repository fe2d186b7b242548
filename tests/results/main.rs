//! Imports of harnesses' results and of tables, through the command line.

mod exporting;
mod judging;
#[path = "../lab/mod.rs"]
mod lab;
mod logs;
mod refusals;
mod tables;
mod tools;
mod written;

use lab::{Done, Lab};
use serde_json::Value;

/// The JSON of `show`.
#[derive(Debug)]
struct Shown(Value);

impl Lab {
    fn try_import(&self, content: impl AsRef<[u8]>, flags: &[&str]) -> Done {
        self.write("results", content);
        self.evarc(&[&["import", "results"], flags].concat())
    }

    /// Of a file whose name does not tell its format.
    #[track_caller]
    fn import(&self, content: impl AsRef<[u8]>, flags: &[&str]) -> Shown {
        self.try_import(content, flags).succeeded();
        Shown(self.show())
    }

    #[track_caller]
    fn import_file(&self, file: &str, format: &str) -> Shown {
        let report = self.json(&["import", file]);
        assert_eq!(report["format"], format, "{report}");
        Shown(self.show())
    }

    #[track_caller]
    fn score(&self, formula: &str) -> Value {
        self.evarc(&["score", "latest", formula, "--json"]).succeeded().json()
    }
}

impl Shown {
    fn all(&self) -> &[Value] {
        self.0["measurements"].as_array().unwrap()
    }

    fn names(&self) -> Vec<String> {
        lab::strings(&self.0["measurements"], "name")
    }

    /// The only one of this quantity whose name holds the text.
    #[track_caller]
    fn of(&self, quantity: &str, text: &str) -> &Value {
        let is_it = |it: &&Value| it["quantity"] == quantity && it["name"].as_str().unwrap().contains(text);
        match self.all().iter().filter(is_it).collect::<Vec<_>>()[..] {
            [one] => one,
            _ => panic!("not one {quantity} of {text}: {:?}", self.names()),
        }
    }

    #[track_caller]
    fn has(&self, quantity: &str, text: &str, samples: &[f64]) -> &Self {
        assert_all_near(&self.of(quantity, text)["samples"], samples);
        self
    }

    #[track_caller]
    fn warns(&self, text: &str) -> &Self {
        assert!(self.0["warnings"].to_string().contains(text), "no warning of {text:?}: {}", self.0["warnings"]);
        self
    }
}

fn numbers(array: &Value) -> Vec<f64> {
    array.as_array().unwrap().iter().map(|number| number.as_f64().unwrap_or(f64::NAN)).collect()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    let is_near = found.as_f64().is_some_and(|found| (found - expected).abs() <= 1e-9 * expected.abs());
    assert!(is_near || found.is_null() && expected.is_nan(), "{found} is not {expected}");
}

/// NaN stands for null.
#[track_caller]
fn assert_all_near(found: &Value, expected: &[f64]) {
    assert_eq!(numbers(found).len(), expected.len(), "{found} is not {expected:?}");
    expected.iter().enumerate().for_each(|(place, expected)| assert_near(&found[place], *expected));
}
