//! Proof that a value has been through `privacy`. The store accepts nothing else.

use std::ops::Deref;

/// A value that holds no secret and nothing about the person who ran it.
#[derive(Debug)]
pub struct Sealed<T>(T);

/// `privacy` implements this once, with a key that only it can make. So the store need not import `privacy`, and
/// the compiler still refuses a `Sealed` from anywhere else.
pub trait Lock {
    type Key;
}

impl<T> Sealed<T> {
    pub fn new(value: T, _: <Sealed<()> as Lock>::Key) -> Self {
        Self(value)
    }

    #[cfg(any(test, fuzzing))]
    pub fn made_up(value: T) -> Self {
        Self(value)
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Sealed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
