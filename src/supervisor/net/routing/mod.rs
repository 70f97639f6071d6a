//! Where a connect or a send goes: to the peer that the program named, to guard, or nowhere.

pub mod attendant;
pub mod clearance;
pub mod detour;
pub mod held;
pub mod internet;
pub mod origin;
pub mod proxy;
pub mod route;
pub mod unix;
