//! Watching processes and files on behalf of hooks.
