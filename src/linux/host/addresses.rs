//! The addresses under which this machine reaches itself.

use std::net::IpAddr;
use std::sync::LazyLock;

use sysinfo::Networks;

/// The port of DNS.
pub const NAME_SERVICE: u16 = 53;

static OF_INTERFACES: LazyLock<Vec<IpAddr>> = LazyLock::new(|| {
    let interfaces = Networks::new_with_refreshed_list();
    interfaces.values().flat_map(|interface| interface.ip_networks()).map(|network| network.addr).collect()
});

/// Every machine has these.
pub fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

pub fn is_this_machines(address: IpAddr) -> bool {
    is_loopback(address) || OF_INTERFACES.contains(&address)
}
