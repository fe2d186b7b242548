//! Finds what a run depends on.
