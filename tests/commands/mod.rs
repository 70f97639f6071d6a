//! What guard makes of commands.

mod databases;
mod destinations;
mod examples;
mod git;
mod one_question;
mod own_work;
mod privilege;
mod removal;
