//! What depends on the processor. Each of the two has a folder, with the same names in it.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod calls;
pub mod instructions;
pub mod shed;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only x86-64 has the stub's code"))]
pub mod stub;
pub mod vdso;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
pub use calls::{CallTable, Convention, FOREIGN_NUMBERS};
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// Of memory. On Arm it is a choice of the kernel's.
pub fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

/// One of the two ptrace requests that move registers.
///
/// # Safety
/// `data` has to be what the request expects.
unsafe fn move_registers<T>(request: libc::c_long, thread: i32, set: usize, data: *mut T) -> std::io::Result<()> {
    // SAFETY: the caller's.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, libc::c_long::from(thread), set, data) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
