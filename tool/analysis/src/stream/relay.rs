//! Lets the tables and the findings each take their events on a thread of their own.
//!
//! Events cross in batches. Each also brings what the index has gained, so that a thread has a copy
//! of its own, and none waits for a lock.

use super::batch::{Batch, Verdict};
use crate::events::OpenFile;
use crate::events::index::Extent;
use crate::{Context, Event, Index, Source, parallel};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{Builder, Scope, ScopedJoinHandle};

const BATCH: usize = 1024;
/// So many batches may wait for a thread.
const QUEUED: usize = 6;

/// A batch, with what the index has gained since the one before.
type Message<'a> = (Arc<Batch<'a>>, Index);

pub trait Listener: Send {
    /// Without this it is spared counter values, which it would have to come back from its thread for.
    const WANTS_COUNTERS: bool;

    fn hear(&mut self, context: Context, event: Event, verdict: Verdict);
}

pub struct Relay<'a, A, B> {
    pub first: Stage<'a, A>,
    pub second: Stage<'a, B>,
    file: Option<Arc<OpenFile<'a>>>,
    batch: Batch<'a>,
    emptied: Receiver<Batch<'a>>,
}

impl<'a, A: Listener + 'a, B: Listener + 'a> Relay<'a, A, B> {
    pub fn new(first: impl Fn() -> A, second: impl Fn() -> B, scope: &'a Scope<'a, '_>) -> Self {
        let (give_back, emptied) = channel();
        Self {
            first: Stage::new(first, give_back.clone(), scope),
            second: Stage::new(second, give_back, scope),
            file: None,
            batch: Batch::default(),
            emptied,
        }
    }

    /// The events that follow are those of `file`.
    pub fn open(&mut self, file: &Arc<OpenFile<'a>>) {
        self.file = Some(file.clone());
    }

    #[inline(always)]
    pub fn tell(&mut self, context: Context, event: Event, verdict: Verdict) {
        let is_any_away = self.first.away.is_some() || self.second.away.is_some();
        if !Batch::can_keep(event) {
            return self.tell_here(context, event, verdict);
        }
        if let Some(listener) = &mut self.first.here {
            listener.hear(context, event, verdict);
        }
        if let Some(listener) = &mut self.second.here {
            listener.hear(context, event, verdict);
        }
        if is_any_away {
            self.batch.add(event, verdict);
            if self.batch.len() == BATCH || matches!(event, Event::End) {
                self.send(context.index);
            }
        }
    }

    fn tell_here(&mut self, context: Context, event: Event, verdict: Verdict) {
        if A::WANTS_COUNTERS && self.first.away.is_some()
            || B::WANTS_COUNTERS && self.second.away.is_some()
        {
            self.send(context.index);
        }
        if A::WANTS_COUNTERS {
            self.first.recall().hear(context, event, verdict);
        }
        if B::WANTS_COUNTERS {
            self.second.recall().hear(context, event, verdict);
        }
    }

    fn send(&mut self, index: &Index) {
        let room = self.emptied.try_recv().unwrap_or_default();
        let mut batch = std::mem::replace(&mut self.batch, room);
        batch.file = self.file.clone();
        let batch = Arc::new(batch);
        self.first.send(batch.clone(), index);
        self.second.send(batch, index);
    }
}

/// A listener, either here or away on its thread.
pub struct Stage<'a, L> {
    here: Option<L>,
    away: Option<(SyncSender<Message<'a>>, ScopedJoinHandle<'a, L>)>,
    /// How much of the index has been sent.
    sent: Extent,
}

impl<'a, L: Listener + 'a> Stage<'a, L> {
    /// It stays here with one core, or where no thread can be had.
    fn new(make: impl Fn() -> L, give_back: Sender<Batch<'a>>, scope: &'a Scope<'a, '_>) -> Self {
        let start = || {
            let ((sender, batches), listener) = (sync_channel(QUEUED), make());
            let listen = move || listen(listener, batches, give_back);
            Some((sender, Builder::new().spawn_scoped(scope, listen).ok()?))
        };
        let away = (parallel::cores() > 1).then(start).flatten();
        let here = away.is_none().then(make);
        Self {
            here,
            away,
            sent: Extent::default(),
        }
    }

    fn send(&mut self, batch: Arc<Batch<'a>>, index: &Index) {
        if let Some((sender, _)) = &self.away {
            // This fails only if the thread has panicked, which `recall` passes on.
            let _ = sender.send((batch, index.since(&mut self.sent)));
        }
    }

    /// Waits until it has heard all that was sent, which a file's end is. It then stays here.
    pub fn recall(&mut self) -> &mut L {
        if let Some((sender, thread)) = self.away.take() {
            drop(sender);
            self.here = Some(thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        self.here.as_mut().expect("it is here if it is not away")
    }

    pub fn finish(mut self) -> L {
        self.recall();
        self.here.expect("it was recalled")
    }
}

fn listen<'a, L: Listener>(
    mut listener: L,
    batches: Receiver<Message<'a>>,
    give_back: Sender<Batch<'a>>,
) -> L {
    let mut copy = Index::default();
    for (batch, news) in batches {
        copy.append(news);
        let file = batch.file.clone().expect("events come from an open file");
        let (index, source) = (&copy, &Source::new(&file));
        batch.show(|event, verdict| listener.hear(Context { index, source }, event, verdict));
        if let Some(mut batch) = Arc::into_inner(batch) {
            batch.clear();
            let _ = give_back.send(batch);
        }
    }
    listener
}
