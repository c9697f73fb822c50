//! Telling the user, once. Each text gives the cause and the remedy.

use super::Session;
use crate::os::say;
use wavemeter_recording::Fact;

impl Session {
    /// Says `text` once per process, on stderr and in the recording.
    pub fn warn(&self, text: impl AsRef<str>) {
        if self.record_warning(text.as_ref()) {
            say(text.as_ref());
        }
    }

    /// Like [`Self::warn`], for a device that will have no counter values. Reports then seek no
    /// other cause.
    pub fn warn_cannot_count(&self, text: impl AsRef<str>) {
        self.note(Fact::CountersRefused);
        self.warn(text);
    }

    /// Like [`Self::warn`], for the failure of a call that the program made: each gets its line.
    pub fn warn_each_time(&self, text: &str) {
        self.record_warning(text);
        say(text);
    }

    /// Whether the text is new.
    fn record_warning(&self, text: &str) -> bool {
        let is_new = self.warned.lock().insert(text.to_owned());
        if let Some(recorder) = self.recorder().filter(|_| is_new) {
            recorder.warning(text);
        }
        is_new
    }
}
