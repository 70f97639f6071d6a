//! What guard makes of commands.

mod examples;
