//! The two things that evarc asks of the kernel's network through netlink.

use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const HEADER: usize = 16;

/// The inodes of the sockets of this network namespace that have this family, protocol, state and local port.
pub fn sockets(family: i32, protocol: i32, state: u32, port: u16) -> Result<Vec<u32>> {
    const BY_FAMILY: u16 = 20;
    // An `inet_diag_req_v2`, and `inet_diag_msg`s in return.
    let mut request =
        [&[family as u8, protocol as u8, 0, 0][..], &(1u32 << state).to_ne_bytes(), &port.to_be_bytes()].concat();
    request.resize(56, 0);
    let answers = ask(Some(netlink::SOCK_DIAG), BY_FAMILY, libc::NLM_F_DUMP, &request)?;
    let with_port = answers.iter().filter(|answer| answer.get(4..6) == Some(&port.to_be_bytes()));
    Ok(with_port.filter_map(|answer| Some(u32::from_ne_bytes(*answer.get(68..)?.first_chunk()?))).collect())
}

/// Makes every address of this family one of the loopback's, as `ip route add local default dev lo` does.
pub fn make_all_addresses_local(family: i32) -> Result<()> {
    const LOOPBACK: u32 = 1;
    let route = [family as u8, 0, 0, 0, libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    let device = [&8u16.to_ne_bytes()[..], &libc::RTA_OIF.to_ne_bytes(), &LOOPBACK.to_ne_bytes()].concat();
    ask(None, libc::RTM_NEWROUTE, libc::NLM_F_CREATE | libc::NLM_F_ACK, &[&route[..], &[0; 4], &device].concat())
        .map(drop)
}

/// The bodies of the answers.
fn ask(protocol: Option<Protocol>, kind: u16, flags: i32, body: &[u8]) -> Result<Vec<Vec<u8>>> {
    let socket: OwnedFd =
        rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
    let (length, flags) = ((HEADER + body.len()) as u32, (libc::NLM_F_REQUEST | flags) as u16);
    let request = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
    rustix::net::send(&socket, &request, SendFlags::empty())?;
    let (mut buffer, mut answers) = (vec![0; 32 << 10], Vec::new());
    loop {
        let (received, _) =
            rustix::io::retry_on_intr(|| rustix::net::recv(&socket, &mut buffer[..], RecvFlags::empty()))?;
        let mut rest = &buffer[..received];
        while let Some(&[a, b, c, d, e, f]) = rest.first_chunk() {
            let length = u32::from_ne_bytes([a, b, c, d]) as usize;
            let body = rest.get(HEADER..length).ok_or(Errno::BADMSG)?;
            if matches!(u16::from_ne_bytes([e, f]).into(), libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                let errno = body.first_chunk().map_or(0, |error| -i32::from_ne_bytes(*error));
                return if errno > 0 { Err(Errno::from_raw_os_error(errno)) } else { Ok(answers) };
            }
            answers.push(body.to_vec());
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}
