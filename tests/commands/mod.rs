//! What guard makes of commands.

mod destinations;
mod examples;
mod git;
mod one_question;
mod privilege;
mod removal;
