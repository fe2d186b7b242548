//! libFuzzer on the target that `EVARC_FUZZ` names. `fuzz/run` builds and starts it.

#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
static TARGET: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("EVARC_FUZZ").unwrap());

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(
    init: for (number, seed) in evarc::fuzzing::seeds(&TARGET).iter().enumerate() {
        std::fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    },
    |input: &[u8]| {
        evarc::fuzzing::target(&TARGET)(input);
    }
);

#[cfg(not(fuzzing))]
fn main() -> Result<(), &'static str> {
    Err("start this with fuzz/run")
}
