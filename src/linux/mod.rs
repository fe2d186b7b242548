//! All that is not portable: processes, the tracer and its handlers, sandboxes, and what the machine says of itself.
//!
//! On macOS only that part of `host` is built which reads git and the records of packages.

#[cfg(target_os = "linux")]
pub mod arch;
#[cfg(target_os = "linux")]
pub mod emulator;
#[cfg(target_os = "linux")]
pub mod gateway;
pub mod host;
#[cfg(target_os = "linux")]
pub mod launch;
#[cfg(target_os = "linux")]
mod netlink;
#[cfg(target_os = "linux")]
pub mod observe;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod sandbox;
#[cfg(target_os = "linux")]
pub mod tracer;
