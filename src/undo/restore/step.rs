//! What an undo can do to one name, and why it may leave it.

use rustc_hash::FxHashMap;

use crate::undo::format::NodeId;

/// What is done to one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The run made it.
    Remove,
    /// The run removed it.
    Recreate,
    /// The run renamed it, and may have changed it too.
    MoveBack,
    /// The run changed it in place.
    Revert,
    /// Others have written it too, and it gets their changes without the run's.
    Merge,
}

/// Why something is left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    ChangedLater,
    RemovedLater,
    Collides,
    /// It goes back only to a state that somebody else left.
    PartlyUndone,
    NotKept,
    Damaged,
    NameTaken,
    DirectoryGone,
    HoldsOtherFiles,
    RepositoryMovedOn,
    DatabaseInUse,
}

impl Obstacle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::ChangedLater => "it was changed after the run wrote it",
            Self::RemovedLater => "it was removed after the run wrote it",
            Self::Collides => "the run's changes collide with somebody else's",
            Self::PartlyUndone => "it goes back only to what somebody else wrote during the run",
            Self::NotKept => "its earlier state was not kept",
            Self::Damaged => "what was kept of it is damaged, or has been written to",
            Self::NameTaken => "something else has its name now",
            Self::DirectoryGone => "its directory is gone",
            Self::HoldsOtherFiles => "it holds files that stay",
            Self::RepositoryMovedOn => "the repository has moved on, and only stays whole as it is",
            Self::DatabaseInUse => "its database is open, or has other files that stay",
        }
    }

    /// Whether a forced undo would not be stopped by it.
    pub fn yields_to_force(self) -> bool {
        matches!(
            self,
            Self::ChangedLater
                | Self::RemovedLater
                | Self::Collides
                | Self::PartlyUndone
                | Self::RepositoryMovedOn
        )
    }

    pub(super) fn is_loss(self) -> bool {
        matches!(self, Self::NotKept | Self::Damaged)
    }
}

#[derive(Default)]
pub struct Steps {
    pub actions: FxHashMap<NodeId, Action>,
    pub obstacles: Vec<(NodeId, Obstacle)>,
}
