//! Bundles in the forms that papers, archives and other tools take.

pub mod anonymous;
pub mod check;
pub mod csv;
mod naming;
pub mod numbers;
#[cfg(target_os = "linux")]
pub mod oci;
pub mod pdf;
pub mod printed_id;
pub mod prov;
mod records;
pub mod report;
pub mod ro_crate;
pub mod sign;
pub mod target;
mod text_file;
