//! Lets a long pass go on while its latest batch is sorted or written.

use std::io;
use std::thread::{Builder, JoinHandle};

/// A state that another thread works on, one job at a time. Until the first there is no thread.
pub struct Aside<S> {
    here: Option<S>,
    away: Option<JoinHandle<io::Result<S>>>,
}

impl<S: Send + 'static> Aside<S> {
    pub fn new(state: S) -> Self {
        Self {
            here: Some(state),
            away: None,
        }
    }

    /// Waits for the latest job. An error of that job has cost the state.
    pub fn take(&mut self) -> io::Result<S> {
        match self.away.take() {
            Some(thread) => thread
                .join()
                .unwrap_or_else(|it| std::panic::resume_unwind(it)),
            None => (self.here.take()).ok_or_else(|| io::Error::other("an earlier step failed")),
        }
    }

    /// `job` gives back the state that was [taken](Self::take).
    pub fn start(
        &mut self,
        job: impl FnOnce() -> io::Result<S> + Send + 'static,
    ) -> io::Result<()> {
        self.away = Some(Builder::new().spawn(job)?);
        Ok(())
    }
}

impl<S: Default + Send + 'static> Default for Aside<S> {
    fn default() -> Self {
        Self::new(S::default())
    }
}

impl<S> Drop for Aside<S> {
    /// The state may be a file that has to be removed before the process ends.
    fn drop(&mut self) {
        self.away.take().map(JoinHandle::join);
    }
}
