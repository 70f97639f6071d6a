//! Traps the calls of a program, and carries out those that are allowed.

mod net;
