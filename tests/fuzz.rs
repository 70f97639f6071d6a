//! The program that `scripts/fuzz` builds.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| guard::fuzz::feed(input));
