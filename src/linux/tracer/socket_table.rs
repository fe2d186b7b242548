//! Finds the sockets that have an address, in the tables of a process's network namespace.

use bstr::ByteSlice;

use super::{Socket, Tracee};
use crate::linux::netlink;

const LISTENING: u32 = 10;
const UNCONNECTED: u32 = 7;
const KINDS: [(&str, i32, i32, u32); 4] = [
    ("tcp", libc::AF_INET, libc::IPPROTO_TCP, LISTENING),
    ("tcp6", libc::AF_INET6, libc::IPPROTO_TCP, LISTENING),
    ("udp", libc::AF_INET, libc::IPPROTO_UDP, UNCONNECTED),
    ("udp6", libc::AF_INET6, libc::IPPROTO_UDP, UNCONNECTED),
];

/// For TCP or UDP, on any address. A table of TCP takes milliseconds to read, so the kernel is asked where it can be.
pub fn listeners(tracee: Tracee, port: u16) -> Vec<Socket> {
    let is_near = shares_network(tracee);
    let of_kind =
        |(name, family, protocol, state)| match is_near.then(|| netlink::sockets(family, protocol, state, port)) {
            Some(Ok(inodes)) => inodes.iter().map(|inode| socket(inode.to_string().as_bytes())).collect(),
            _ => with_port(&table(tracee, name), port, state),
        };
    KINDS.into_iter().flat_map(of_kind).collect()
}

pub fn is_tcp(tracee: Tracee, fd: i32) -> bool {
    let mut name = [0; 32];
    let length = rustix::fs::getxattr(format!("/proc/{}/fd/{fd}", tracee.0), "system.sockprotoname", &mut name);
    length.is_ok_and(|length| name[..length].contains_str("TCP"))
}

/// Whether it is in evarc's own network namespace.
pub fn shares_network(tracee: Tracee) -> bool {
    tracee.link("ns/net").ok() == Tracee(std::process::id() as i32).link("ns/net").ok()
}

fn with_port(table: &[u8], port: u16, state: u32) -> Vec<Socket> {
    let (ending, state) = (format!(":{port:04X}"), format!("{state:02X}"));
    let rows = table.lines().map(|line| Vec::from_iter(line.fields()));
    let found = rows.filter(|row| row.len() > 9 && row[1].ends_with_str(&ending) && row[3] == state.as_bytes());
    found.map(|row| socket(row[9])).collect()
}

pub fn abstract_sockets(tracee: Tracee, name: &[u8]) -> Vec<Socket> {
    with_abstract_name(&table(tracee, "unix"), name)
}

/// The table writes a zero as `@`, and many programs pad a name with zeroes.
fn with_abstract_name(table: &[u8], name: &[u8]) -> Vec<Socket> {
    let is_padding = |c: char| c == '@';
    let written = [b" @", &name.replace(b"\0", b"@")[..]].concat();
    let lines =
        table.lines().filter(|line| line.trim_end_with(is_padding).ends_with(written.trim_end_with(is_padding)));
    lines.filter_map(|line| line.fields().nth(6)).map(socket).collect()
}

fn table(tracee: Tracee, name: &str) -> Vec<u8> {
    std::fs::read(format!("/proc/{}/net/{name}", tracee.0)).unwrap_or_default()
}

fn socket(inode: &[u8]) -> Socket {
    format!("socket:[{}]", inode.as_bstr()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_and_its_table_name_the_same_listener() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, this) = (server.local_addr().unwrap().port(), Tracee(std::process::id() as i32));
        let inode = rustix::fs::fstat(&server).unwrap().st_ino;
        assert_eq!(netlink::sockets(libc::AF_INET, libc::IPPROTO_TCP, LISTENING, port).unwrap(), [inode as u32]);
        assert_eq!(with_port(&table(this, "tcp"), port, LISTENING), [format!("socket:[{inode}]")]);
    }

    #[test]
    fn an_abstract_name_is_matched_whole_and_may_hold_zeroes() {
        let table = b"0: 2 0 10000 1 01 11 @service-two\n0: 2 0 10000 1 01 12 @service@@@\n\
                      0: 2 0 10000 1 01 13 @a@b\n0: 2 0 0 1 03 14\n";
        assert_eq!(with_abstract_name(table, b"service"), ["socket:[12]"]);
        assert_eq!(with_abstract_name(table, b"a\0b"), ["socket:[13]"]);
        assert!(with_abstract_name(table, b"serv").is_empty());
    }
}
