//! Starts commands and watches them, through a helper process.

mod channel;
mod copy;
pub mod helper;
pub mod inherited;
pub mod limits;
pub mod protocol;
pub mod pump;
pub mod removal;
mod signal_proxy;
pub mod signals;
pub mod startup;
mod supervisor;
pub mod terminal;
mod wiring;

pub use copy::OutputCopy;
pub use helper::can_fix_addresses;
pub use helper::confine::shed_rights;
pub use inherited::inherited;
pub use protocol::{Bind, Instruction, Launch, Server};
pub use removal::remove_tree;
pub use signal_proxy::SignalProxy;
pub use supervisor::{Change, Ending, Errands, Signaller, Spawned, Supervisor};
pub use wiring::{Ends, Wiring};
