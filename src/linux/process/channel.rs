//! Messages and descriptors between evarc and its helper processes.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A longer message, such as a large environment, travels in a memory file.
const LONGEST_PACKET: usize = 8192;
const IN_MEMORY_FILE: &[u8] = &[0xff];
/// The kernel's limit for one message.
const MOST_DESCRIPTORS: usize = 253;

pub struct Channel(pub OwnedFd);

pub struct Received<T> {
    pub message: T,
    pub descriptors: Vec<OwnedFd>,
    /// The sender's process id in the receiver's namespace.
    pub sender: Option<i32>,
}

impl Channel {
    /// The first end learns who sent each message.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        net::sockopt::set_socket_passcred(&near, true)?;
        Ok((Self(near), Self(far)))
    }

    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut packet = Vec::new();
        ciborium::into_writer(message, &mut packet).map_err(io::Error::other)?;
        let mut overflow = None;
        if packet.len() > LONGEST_PACKET {
            let mut file = File::from(rustix::fs::memfd_create("message", rustix::fs::MemfdFlags::CLOEXEC)?);
            file.write_all(&packet)?;
            file.rewind()?;
            (packet, overflow) = (IN_MEMORY_FILE.to_vec(), Some(file));
        }
        let descriptors: Vec<_> = descriptors.iter().copied().chain(overflow.as_ref().map(File::as_fd)).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
            return Err(io::Error::other(format!("more than {MOST_DESCRIPTORS} descriptors are open")));
        }
        retry_on_intr(|| net::sendmsg(&self.0, &[IoSlice::new(&packet)], &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// `None` when the other end has gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<Received<T>>> {
        let mut packet = [0; LONGEST_PACKET];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS), ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let length = loop {
            match net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut packet)], &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A reset only says that the other end left something unread; its last words still follow.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                result => break result?.bytes,
            }
        };
        let (mut descriptors, mut sender) = (Vec::new(), None);
        for part in control.drain() {
            match part {
                RecvAncillaryMessage::ScmRights(received) => descriptors.extend(received),
                RecvAncillaryMessage::ScmCredentials(credentials) => sender = Some(credentials.pid.as_raw_pid()),
                _ => {}
            }
        }
        let message = match &packet[..length] {
            [] => return Ok(None),
            IN_MEMORY_FILE => {
                let file = descriptors.pop().ok_or_else(|| io::Error::other("a message lost its content"))?;
                ciborium::from_reader(io::BufReader::new(File::from(file)))
            }
            packet => ciborium::from_reader(packet),
        };
        Ok(Some(Received { message: message.map_err(io::Error::other)?, descriptors, sender }))
    }

    /// Whether there is something to receive before the deadline.
    pub fn is_ready_by(&self, deadline: Instant) -> io::Result<bool> {
        let ready = retry_on_intr(|| {
            let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
            poll(&mut [PollFd::new(&self.0, PollFlags::IN)], left.as_ref())
        })?;
        Ok(ready > 0)
    }
}
