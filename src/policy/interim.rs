//! SKELETON: stands in for the scene's and the places' helpers until they exist.
use crate::request::{Caller, Request};
use std::path::{Path, PathBuf};
pub fn resolve(path: &Path) -> PathBuf {
    super::rule::resolve_where(Path::new("/"), path, &|_| true)
}
pub fn read_regular(path: &Path, _: u64) -> std::io::Result<Vec<u8>> {
    std::fs::read(path)
}
pub trait Interim {
    fn in_workspace(&self, _: &Path) -> bool {
        true
    }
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
impl Interim for crate::scene::Scene {}
impl Interim for crate::inspect::Places {}
impl Interim for super::Profile {}
