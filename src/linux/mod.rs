//! All that is not portable: processes, the tracer and its handlers, sandboxes, and what the machine says of itself.

pub mod arch;
pub mod gateway;
pub mod host;
pub mod launch;
mod netlink;
pub mod observe;
pub mod process;
pub mod sandbox;
pub mod tracer;
