//! The files that both the run and somebody else have written.

use rustc_hash::FxHashMap;

use super::authorship::Stretch;
use super::history::History;
use super::merge::{Merged, Merger, Present, Source};
use crate::undo::files::{Content, Opener, Stamp};
use crate::undo::format::NodeId;

/// What has become of a file from before the run.
pub struct Fate {
    /// The node that holds its place now, and what was found there.
    pub holder: Option<(NodeId, Stamp)>,
    /// The node that the run left in its place.
    pub writer: Option<NodeId>,
    pub is_as_left: bool,
    /// Its owner or its extended attributes differ, which no merge takes back.
    pub has_other_attributes: bool,
}

pub struct Shared {
    pub holder: Option<NodeId>,
    /// `None` if the authors collide.
    pub merged: Option<Merged>,
}

/// By the node that each file had before the run.
pub type SharedFiles = FxHashMap<NodeId, Shared>;

/// `None` where the file is simply put back, or simply left as later work.
pub fn resolve(
    history: &History,
    node: NodeId,
    fate: &Fate,
    opener: &mut Opener,
) -> Option<Shared> {
    let first = history.tree[node].original?;
    let chain = history.authorship.chains.get(&node);
    let mut stretches = chain.map_or(Vec::new(), |chain| chain.earlier.clone());
    stretches.push(Stretch {
        before: chain.map_or(first, |chain| chain.latest),
        after: fate
            .writer
            .and_then(|writer| history.authorship.finish_of(writer)),
    });
    let holder = fate.holder.map(|(holder, _)| holder);
    let merged = merge(history, fate, &stretches, opener);
    match &merged {
        Some(Merged {
            source: Source::Kept(id),
            is_partial: false,
            ..
        }) if *id == first && fate.is_as_left && holder != Some(node) => None,
        None if chain.is_none() => None,
        _ => Some(Shared { holder, merged }),
    }
}

fn merge(
    history: &History,
    fate: &Fate,
    stretches: &[Stretch],
    opener: &mut Opener,
) -> Option<Merged> {
    let present = match fate.holder {
        Some((_, stamp)) if stamp.kind() != libc::S_IFREG || fate.has_other_attributes => {
            return None;
        }
        Some((holder, stamp)) => {
            let content = Content::of(
                opener.locate(&history.tree.path(holder)).ok()?,
                libc::S_IFREG,
            );
            Some(Present {
                stamp,
                content: content.ok()?,
            })
        }
        None if fate.is_as_left => None,
        None => {
            // Somebody has removed it. That is no matter if the run had only opened it.
            let is_untouched = |stretch: &Stretch| {
                stretch.after.is_some_and(|after| {
                    after.stamp == history.tree.originals[stretch.before as usize].was
                })
            };
            let unchanged = Merged {
                source: Source::Present,
                mode: 0,
                is_partial: false,
            };
            return stretches.iter().all(is_untouched).then_some(unchanged);
        }
    };
    Merger { history, present }.take_back(stretches, fate.is_as_left)
}
