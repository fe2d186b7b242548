//! Objects, refs, the index and the bundle file.
