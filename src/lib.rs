//! Record an experiment once, replay it anywhere from one file, and learn why a number differs.

mod capture;
mod error;
mod model;
mod store;

pub use error::{Error, Result};
