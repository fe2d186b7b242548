//! Finds what a run depends on, as a handler of the tracer.

mod call;
mod chance;
mod clocks;
mod deadlines;
pub mod files;
mod followed;
mod ipc;
mod observer;
pub mod outputs;
mod peers;
pub mod streams;
pub mod view;

pub use chance::{Dealer, Dealt, Drawn};
pub use clocks::FastClocks;
pub use observer::Observer;
pub use peers::{Contact, FirstPeer, Peer, Peers};
