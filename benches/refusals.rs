//! How long it takes to refuse input that is past a limit, with 192 MiB for data.
//!
//! Run it with `cargo bench --bench refusals`.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use lab::{Lab, oversized};

fn main() {
    let lab = Lab::new();
    for input in oversized::ALL {
        input.make(&lab);
        let mut done = None;
        let seconds = rounds::seconds(|| done = Some(input.offer(&lab)));
        let done = done.unwrap();
        let fault = if input.is_refusal(&done) { String::new() } else { format!("NOT REFUSED: {done:.200?}") };
        println!("{:10}{:50}{seconds:5.2} s {fault}", input.command, input.name);
    }
}
