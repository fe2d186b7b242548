//! The addresses of sockets, as system calls give them.

use std::net::{IpAddr, SocketAddr};

use bstr::{BString, ByteSlice};

pub enum Address {
    Internet(SocketAddr),
    Path(BString),
    Abstract(BString),
    /// The kernel's own services, such as netlink.
    Other,
}

/// As /proc names it: `socket:[INODE]`.
pub type Socket = BString;

impl Address {
    /// Of a `sockaddr`. A path is as it was given.
    pub fn parse(bytes: &[u8]) -> Self {
        let Some((family, rest)) = bytes.split_first_chunk() else { return Self::Other };
        let internet = |ip: Option<IpAddr>| {
            let port = rest.first_chunk().map(|port| u16::from_be_bytes(*port));
            ip.zip(port).map_or(Self::Other, |(ip, port)| Self::Internet((ip.to_canonical(), port).into()))
        };
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, [_, _, ip @ ..]) => internet(ip.first_chunk::<4>().map(|ip| (*ip).into())),
            (libc::AF_INET6, [_, _, _, _, _, _, ip @ ..]) => internet(ip.first_chunk::<16>().map(|ip| (*ip).into())),
            (libc::AF_UNIX, [0, name @ ..]) => Self::Abstract(name.trim_end_with(|c| c == '\0').into()),
            (libc::AF_UNIX, [_, ..]) => Self::Path(rest[..rest.find_byte(0).unwrap_or(rest.len())].into()),
            _ => Self::Other,
        }
    }
}
