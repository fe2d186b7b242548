//! The names of a recording's servers. In a replay each leads to an address of the gateway's.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use bstr::ByteSlice;
use url::{Host, Url};

use crate::model::Process;
use crate::model::http::Traffic;

/// It is set aside for benchmarks, so no real server has it.
const STAND_IN: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const LOCALHOST: &[u8] = b"127.0.0.1 localhost\n";

pub struct Names {
    names: BTreeSet<String>,
    addresses: BTreeSet<IpAddr>,
}

impl Names {
    /// A proxy that the run's variables name is one of its servers.
    pub fn of(traffic: &Traffic, process: &Process) -> Self {
        let is_proxy =
            |name: &[u8]| name.to_ascii_lowercase().ends_with(b"_proxy") && !name.eq_ignore_ascii_case(b"no_proxy");
        let proxies = process.env.iter().filter(|variable| is_proxy(&variable.0)).filter_map(|variable| {
            // A mark may stand in for its password.
            let place = variable.1.to_str().ok()?.rsplit("://").next()?.rsplit('@').next()?;
            Some(Url::parse(&format!("http://{place}")).ok()?.host()?.to_owned())
        });
        let mut all = Self { names: BTreeSet::new(), addresses: [STAND_IN.into()].into() };
        for host in traffic.exchanges.iter().filter_map(|exchange| exchange.request.host()).chain(proxies) {
            match host {
                Host::Domain(name) if name == "localhost" => false,
                Host::Domain(name) => all.names.insert(name),
                Host::Ipv4(address) => all.addresses.insert(address.into()),
                Host::Ipv6(address) => all.addresses.insert(address.into()),
            };
        }
        all
    }

    pub fn has(&self, address: IpAddr) -> bool {
        self.addresses.contains(&address)
    }

    /// As /etc/hosts, given what that held. A name that it has already keeps its address: the run may serve on it.
    pub fn in_front_of(&self, hosts: &[u8]) -> Vec<u8> {
        let entries = hosts.lines().filter_map(|line| line.split_str("#").next());
        let local = entries.filter(|line| line.trim_start().starts_with(b"127.")).flat_map(|line| line.fields());
        let local = BTreeSet::from_iter(local);
        let lines = self.names.iter().filter(|name| !local.contains(name.as_bytes()));
        let lines = String::from_iter(lines.map(|name| format!("{STAND_IN} {name}\n")));
        [lines.as_bytes(), if hosts.is_empty() { LOCALHOST } else { hosts }].concat()
    }
}
