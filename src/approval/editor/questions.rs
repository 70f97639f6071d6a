//! Keeps the editor's dialogs in step with the queue. Each place shows one question at a time,
//! since its answer may settle the others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dialog::{Dialog, Place};
use super::exchange::Exchange;
use super::message::Outcome;
use crate::approval::queue::{Posted, Queue, refusal};
use crate::gateway::{Answer, By};

/// How long questions wait for a session to open. It may well be they that keep it from opening.
const PATIENCE: Duration = Duration::from_secs(3);

struct Question {
    posted: Arc<Posted>,
    place: Place,
    /// With the id of its request.
    dialog: Option<(u64, Dialog)>,
    is_refused: bool,
}

pub struct Questions {
    queue: Arc<Queue>,
    /// Oldest first.
    placed: Vec<Question>,
    /// Set while there has been no place for a question.
    patience_ends: Option<Instant>,
}

impl Questions {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            placed: Vec::new(),
            patience_ends: None,
        }
    }

    /// Returns when to call it again, even if nothing happens.
    pub fn update(&mut self, exchange: &mut Exchange) -> Option<Instant> {
        self.refuse_where(|place| !exchange.conversation.has(place));
        let pending = self.queue.pending();
        let is_over = |it: &mut Question| !pending.iter().any(|open| Arc::ptr_eq(open, &it.posted));
        for question in self.placed.extract_if(.., is_over) {
            if let Some((id, dialog)) = &question.dialog {
                exchange.withdraw(*id);
                close(dialog, question.is_refused, exchange);
            }
        }
        let deadline = self.place(pending, exchange);
        self.show(exchange);
        deadline
    }

    fn place(&mut self, mut pending: Vec<Arc<Posted>>, exchange: &Exchange) -> Option<Instant> {
        pending.retain(|open| !self.placed.iter().any(|it| Arc::ptr_eq(open, &it.posted)));
        if pending.is_empty() && self.patience_ends.is_none() {
            return None;
        }
        let Some(place) = exchange.conversation.place() else {
            let now = Instant::now();
            let end = *self.patience_ends.get_or_insert(now + PATIENCE);
            for posted in pending.iter().filter(|_| end <= now) {
                self.queue.answer(posted, refusal(By::Nobody));
            }
            return (now < end).then_some(end);
        };
        self.patience_ends = None;
        self.placed
            .extend(pending.into_iter().map(|posted| Question {
                posted,
                place: place.clone(),
                dialog: None,
                is_refused: false,
            }));
        None
    }

    fn show(&mut self, exchange: &mut Exchange) {
        let mut taken = Vec::new();
        for question in &mut self.placed {
            if taken.contains(&question.place) {
                continue;
            }
            taken.push(question.place.clone());
            if question.dialog.is_none() {
                let details = &question.posted.details;
                let dialog = Dialog::new(details, question.place.clone());
                let request = dialog.request(details, exchange.conversation.version);
                question.dialog = Some((exchange.request(request), dialog));
            }
        }
    }

    /// A response to a dialog that has been withdrawn applies to nothing.
    pub fn responded(&mut self, id: u64, outcome: &Outcome, exchange: &mut Exchange) {
        for question in &mut self.placed {
            if let Some((_, dialog)) = question.dialog.take_if(|(own, _)| *own == id) {
                let answer = dialog.answer(outcome);
                close(&dialog, !answer.allow, exchange);
                question.answer(answer, &self.queue);
            }
        }
    }

    /// Says no to the questions in these places, whether shown or not.
    pub fn refuse_where(&mut self, is_meant: impl Fn(&Place) -> bool) {
        for question in self.placed.iter_mut().filter(|it| is_meant(&it.place)) {
            question.answer(refusal(By::User), &self.queue);
        }
    }
}

impl Question {
    fn answer(&mut self, answer: Answer, queue: &Queue) {
        self.is_refused = !answer.allow;
        queue.answer(&self.posted, answer);
    }
}

fn close(dialog: &Dialog, is_refused: bool, exchange: &mut Exchange) {
    if let Some(update) = dialog.closing(is_refused, exchange.conversation.version) {
        exchange.send_to_editor(&update);
    }
}
