//! Gives a sandbox this machine's GPUs, where the recorded run used any.
//!
//! A bundle only says which kinds of device it wants. What is passed in is found here, by name.

mod driver;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use rustix::fs::Access;

use crate::linux::process::Bind;
use crate::model::{Gap, World, path};

const NVIDIA_CARD: &str = "/dev/nvidia#";
/// Device names, with `#` for a number.
const KINDS: &[&str] = &[
    NVIDIA_CARD,
    "/dev/nvidiactl",
    "/dev/nvidia-uvm",
    "/dev/nvidia-uvm-tools",
    "/dev/nvidia-modeset",
    "/dev/nvidia-nvlink",
    "/dev/nvidia-nvswitch#",
    "/dev/nvidia-nvswitchctl",
    "/dev/nvidia-caps/nvidia-cap#",
    "/dev/dri/renderD#",
    "/dev/dri/card#",
    "/dev/kfd",
    "/dev/dxg",
    "/dev/nvidia-fs#",
    "/dev/gdrdrv",
    "/dev/nvidia-caps-imex-channels/channel#",
];
/// A driver opens these where it finds them, and computes without them.
const OPTIONAL: &[&str] = &["-uvm-tools", "-modeset", "-nvlink", "-nvswitch", "-caps", "-fs", "gdrdrv"];
const CHOICE_OF_CARDS: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Clone, Default)]
pub struct Passage {
    pub(super) devices: Vec<BString>,
    /// Why the command would not compute on a GPU here. Each follows "the command".
    pub lacks: Vec<String>,
    /// By kind, one of the devices that the recorded command opened.
    used: BTreeMap<&'static str, String>,
}

fn is_optional(kind: &str) -> bool {
    OPTIONAL.iter().any(|part| kind.contains(part))
}

fn device_of(gap: &Gap) -> Option<(&'static str, &str)> {
    let device = gap.device().filter(|_| !gap.is_of_prepare)?;
    Some((kind_of(device)?, device))
}

fn kind_of(device: &str) -> Option<&'static str> {
    let stem = device.trim_end_matches(|c: char| c.is_ascii_digit());
    let kind = if stem == device { device.to_owned() } else { format!("{stem}#") };
    KINDS.iter().copied().find(|known| *known == kind && !device.ends_with('#'))
}

/// Also returns the mounts of the driver's libraries.
pub(super) fn pass<'a>(gaps: impl IntoIterator<Item = &'a Gap>, world: &World) -> (Passage, Vec<Bind>) {
    let used: BTreeMap<_, _> = gaps.into_iter().filter_map(device_of).map(|(kind, it)| (kind, it.into())).collect();
    let (mut devices, mut lacks) = (Vec::new(), Vec::new());
    for (kind, device) in &used {
        let here = devices_of_kind(kind);
        if here.is_empty() && !is_optional(kind) {
            lacks.push(format!("used the GPU device {device}, which this machine lacks or denies you"));
        } else if *kind == NVIDIA_CARD {
            lacks.extend(unfit_choice(world, here.len()));
        }
        devices.extend(here);
    }
    let needs_driver = lacks.is_empty() && used.keys().any(|kind| kind.contains("nvidia"));
    let libraries = if needs_driver { driver::replacements(world, &mut lacks) } else { Vec::new() };
    (Passage { devices, lacks, used }, libraries)
}

/// All of them, since another machine numbers its cards in another way. A link is none.
fn devices_of_kind(kind: &str) -> Vec<BString> {
    let found = Path::new(kind).parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    // A container mounts them over plain files, and a listing gives the type of those.
    let is_device = |place: &PathBuf| fs::symlink_metadata(place).is_ok_and(|it| it.file_type().is_char_device());
    let devices = found.map(|found| found.path()).filter(is_device);
    // A scheduler's limit on devices shows here too.
    let is_usable = |device: &PathBuf| rustix::fs::access(device, Access::READ_OK | Access::WRITE_OK).is_ok();
    let of_kind = devices.filter(|device| device.to_str().and_then(kind_of) == Some(kind));
    of_kind.filter(is_usable).map(|device| path::of(&device).into()).collect()
}

/// CUDA sees no card at all if the first that it is told to use is not there.
fn unfit_choice(world: &World, cards: usize) -> Option<String> {
    let choice = world.process.variable(CHOICE_OF_CARDS)?.to_str_lossy();
    let is_here = |card: &str| match card.trim().parse::<usize>() {
        Ok(index) => index < cards,
        // That is how cards are hidden on purpose.
        Err(_) if card.is_empty() || card.starts_with('-') => true,
        Err(_) => std::env::var(CHOICE_OF_CARDS).is_ok_and(|own| own.contains(card)) || is_identifier_here(card),
    };
    (!choice.split(',').all(is_here)).then(|| {
        format!(
            "used a GPU, but {CHOICE_OF_CARDS}={choice} does not name this machine's; try --env {CHOICE_OF_CARDS}=0"
        )
    })
}

fn is_identifier_here(card: &str) -> bool {
    let mut cards = fs::read_dir("/proc/driver/nvidia/gpus").into_iter().flatten().flatten();
    cards.any(|found| fs::read(found.path().join("information")).is_ok_and(|text| text.contains_str(card)))
}

impl Passage {
    /// Whether what this gap names is either passed in or among the lacks.
    pub fn answers_for(&self, gap: &Gap) -> bool {
        device_of(gap).is_some_and(|(kind, _)| self.used.contains_key(kind))
    }

    /// Whether the command has all that it had, and so ought to use it.
    pub fn is_complete(&self) -> bool {
        !self.devices.is_empty() && self.lacks.is_empty()
    }

    /// From the gaps of traced runs in the sandbox. A driver that fails to start leaves some device unopened, and
    /// most programs then go on without a word.
    pub fn left_unused<'a>(&self, gaps: impl IntoIterator<Item = &'a Gap>) -> Option<String> {
        let opened: BTreeSet<_> = gaps.into_iter().filter_map(device_of).map(|(kind, _)| kind).collect();
        let (_, device) = self.used.iter().find(|(kind, _)| !is_optional(kind) && !opened.contains(*kind))?;
        Some(format!("used the GPU device {device}, but opens none like it in the sandbox"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gpu_devices_are_known_by_name() {
        for device in ["/dev/nvidia12", "/dev/nvidiactl", "/dev/dri/renderD128", "/dev/kfd", "/dev/dxg"] {
            assert!(kind_of(device).is_some(), "{device}");
        }
        for other in
            ["/dev/sda1", "/dev/nvidia#", "/dev/nvidia", "/dev/kfd0", "/dev/dri/../mem", "/dev/dri", "/tmp/nvidia0"]
        {
            assert_eq!(kind_of(other), None, "{other}");
        }
    }
}
