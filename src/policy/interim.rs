//! SKELETON: stands in for the scene's and the places' helpers until they exist.
use crate::request::{Caller, Request};
use std::path::Path;
pub trait Interim {
    fn is_new_work(&self, _: &Path) -> bool {
        true
    }
    fn is_dispensable(&self, _: &Request, _: &dyn Caller) -> bool {
        false
    }
    fn rules(&self) -> Vec<String> {
        Vec::new()
    }
}
impl Interim for crate::inspect::Places {}
impl Interim for super::Profile {}
