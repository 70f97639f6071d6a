//! Sockets: connects, binds, sends and name lookups.
