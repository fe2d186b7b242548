use super::*;
use crate::linux::host::inquire::scene::Scene;
use crate::model::same_machine_kind;

fn hardware(facts: &[(&str, &str)]) -> Hardware {
    facts.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// What system calls tell of a machine with 16 cores and 64 GB.
fn asked() -> Hardware {
    hardware(&[("cpu:affinity", "16"), ("memory", "64000000000")])
}

fn seen_in(scene: &Scene) -> Hardware {
    complete(asked(), &scene.root)
}

#[test]
fn this_machine_has_one_fingerprint_that_does_not_name_it() {
    let here = fingerprint();
    assert_eq!(here, fingerprint());
    assert_eq!(here["arch"], std::env::consts::ARCH);
    assert!(here["cpu:count"].parse::<usize>().unwrap() >= std::thread::available_parallelism().unwrap().get());
    assert!(here["memory"].parse::<u64>().unwrap() > 1 << 20);
    assert!(here.values().all(|value| Some(value) != System::host_name().as_ref()));
    assert!(same_machine_kind(&here, &here));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn features_are_sorted_instruction_sets_as_linux_spells_them() {
    let here = fingerprint();
    let ours: Vec<_> = here["cpu:features"].split(' ').collect();
    let flags = inquire::field(&std::fs::read("/proc/cpuinfo").unwrap(), "flags").unwrap();
    assert!(ours.is_sorted());
    for name in ["sse2", "pni", "sse4_2", "abm", "avx", "avx2", "fma", "bmi2", "sha_ni", "avx512f", "avx512_vnni"] {
        assert_eq!(ours.contains(&name), flags.split(' ').any(|flag| flag == name), "{name}");
    }
    assert!(!ours.contains(&"hypervisor") && !ours.contains(&"constant_tsc"));
}

#[test]
fn without_proc_and_sys_what_is_unknown_is_left_out() {
    let expected = hardware(&[("cpu:affinity", "16"), ("cpu:count", "16"), ("memory", "64000000000")]);
    assert_eq!(seen_in(&Scene::new()), expected);
}

#[test]
fn the_tightest_limit_among_a_cgroup_and_its_ancestors_counts() {
    let scene = Scene::new();
    scene
        .write("proc/self/cgroup", "0::/jobs/job:7/step\n")
        .write("proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n")
        .write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n")
        .write("sys/fs/cgroup/jobs/memory.max", "max\n")
        .write("sys/fs/cgroup/jobs/job:7/cpu.max", "800000 100000\n")
        .write("sys/fs/cgroup/jobs/job:7/memory.max", "2147483648\n")
        .write("sys/fs/cgroup/jobs/job:7/step/cpu.max", "max 100000\n");
    let seen = seen_in(&scene);
    assert_eq!([&seen["cpu:count"], &seen["cpu:affinity"], &seen["memory"]], ["3", "16", "2147483648"]);
}

#[test]
fn a_container_on_cgroup_1_finds_its_limits_at_the_mount_point() {
    let scene = Scene::new();
    let mounts = "31 30 0:27 /docker/c /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n\
                  32 30 0:28 /docker/c /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n";
    scene
        .write(".dockerenv", "")
        .write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/c\n3:memory:/docker/c\n")
        .write("proc/self/mountinfo", mounts)
        .write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n")
        .write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n")
        .write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    let seen = seen_in(&scene);
    assert_eq!([&seen["cpu:count"], &seen["memory"], &seen["virtualisation"]], ["1", "64000000000", "docker"]);
    scene.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_eq!(seen_in(&scene)["cpu:count"], "16");
}

#[test]
fn caches_and_governors_come_from_sys() {
    let scene = Scene::new();
    for (index, level, kind, size) in
        [(0, "1", "Data", "48K"), (1, "1", "Instruction", "32K"), (2, "2", "Unified", "2048K")]
    {
        for (name, value) in [("level", level), ("type", kind), ("size", size)] {
            scene.write(&format!("sys/devices/system/cpu/cpu0/cache/index{index}/{name}"), value);
        }
    }
    for (policy, governor) in ["powersave\n", "performance\n", "powersave\n"].iter().enumerate() {
        scene.write(&format!("sys/devices/system/cpu/cpufreq/policy{policy}/scaling_governor"), governor);
    }
    let seen = seen_in(&scene);
    assert_eq!([&seen["cpu:caches"], &seen["cpu:governor"]], ["L1d 48K, L1i 32K, L2 2048K", "performance powersave"]);
}

#[test]
fn gpus_are_counted_by_model_without_their_identifiers() {
    let scene = Scene::new();
    for slot in ["0000:17:00.0", "0000:65:00.0"] {
        let information = format!("Model: \t\t NVIDIA A100\nGPU UUID: \t GPU-1234\nBus Location: \t {slot}\n");
        scene.write(&format!("proc/driver/nvidia/gpus/{slot}/information"), information);
    }
    scene
        .write("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5\n");
    for (node, driver) in [("renderD128", "nvidia"), ("renderD129", "amdgpu"), ("card0", "ast")] {
        let device = format!("sys/class/drm/{node}/device");
        scene.write(&format!("{device}/vendor"), "0x1002\n").write(&format!("{device}/device"), "0x740f\n");
        scene.sh(&format!("ln -s ../../drivers/{driver} {device}/driver"));
    }
    assert_eq!(seen_in(&scene)["gpu"], "2 x NVIDIA A100, 1 x PCI 1002:740f; driver amdgpu, nvidia 550.54.15");
}
