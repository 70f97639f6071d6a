//! Black-box tests: the real binary on the real kernel. One file for each behaviour, in one program that links once.

mod approval;
mod ci;
mod commands;
mod containers;
mod editors;
mod egress;
mod extensions;
mod files;
mod gateway;
mod later;
mod profiles;
mod records;
mod review;
mod roles;
mod scripts;
mod secrets;
mod supervisor;
mod support;
mod undo;
