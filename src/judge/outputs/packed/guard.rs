//! Turns a panic in another crate's parser into the error that it stands for.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::damaged;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// After an error, what `parse` borrowed must not be used again.
pub fn guarded<T>(parse: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // The hook runs before the panic is caught, and would print it.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_GUARDED.get() {
                report(info);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(parse));
    IS_GUARDED.set(was_guarded);
    result.unwrap_or_else(|_| Err(damaged()))
}
