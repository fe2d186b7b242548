//! Finds the sockets that have an address, in the tables of a process's network namespace.

use bstr::ByteSlice;

use super::{Socket, Tracee};

/// For TCP or UDP, on any address.
pub fn listeners(tracee: Tracee, port: u16) -> Vec<Socket> {
    const LISTENING: &[u8] = b"0A";
    const UNCONNECTED: &[u8] = b"07";
    let ending = format!(":{port:04X}");
    let mut sockets = Vec::new();
    for (name, state) in [("tcp", LISTENING), ("tcp6", LISTENING), ("udp", UNCONNECTED), ("udp6", UNCONNECTED)] {
        for line in table(tracee, name).lines() {
            let fields: Vec<_> = line.fields().collect();
            if fields.len() > 9 && fields[1].ends_with_str(&ending) && fields[3] == state {
                sockets.push(socket(fields[9]));
            }
        }
    }
    sockets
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
    fn an_abstract_name_is_matched_whole_and_may_hold_zeroes() {
        let table = b"0: 2 0 10000 1 01 11 @service-two\n0: 2 0 10000 1 01 12 @service@@@\n\
                      0: 2 0 10000 1 01 13 @a@b\n0: 2 0 0 1 03 14\n";
        assert_eq!(with_abstract_name(table, b"service"), ["socket:[12]"]);
        assert_eq!(with_abstract_name(table, b"a\0b"), ["socket:[13]"]);
        assert!(with_abstract_name(table, b"serv").is_empty());
    }
}
