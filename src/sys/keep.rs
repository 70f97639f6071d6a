//! Copying and restoring files with all their attributes.
