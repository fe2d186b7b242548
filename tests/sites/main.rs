//! Runs in container images, runs that make their own container, and stores on a cluster's file system.

mod images;
#[path = "../lab/mod.rs"]
mod lab;
mod nested;
#[path = "../remote/server.rs"]
#[allow(dead_code, reason = "the tests of remotes use the rest")]
mod server;
mod stores;
