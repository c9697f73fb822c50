//! Telling the user, once. Each text gives the cause and the remedy.
//!
//! Under `wavemeter run` it is the launcher that speaks, so the program's stderr stays its own.

use super::Session;
use crate::os::say;
use std::path::Path;
use wavemeter_recording::Fact;
use wavemeter_recording::notice::Notice;

impl Session {
    /// Says `text` once per process, and keeps it in the recording.
    pub fn warn(&self, text: impl AsRef<str>) {
        let text = text.as_ref();
        if !self.warned.lock().insert(text.to_owned()) {
            return;
        }
        let recorder = self.recorder().inspect(|recorder| recorder.warning(text));
        match (&self.settings.launcher, recorder) {
            // If this fails, the summary still finds it in the recording.
            (Some(launcher), Some(_)) => _ = Notice::Warning(text.into()).send(launcher),
            _ => say(text),
        }
    }

    /// Like [`Self::warn`], for a device that will have no counter values. Reports then seek no
    /// other cause.
    pub fn warn_cannot_count(&self, text: impl AsRef<str>) {
        self.note(Fact::CountersRefused);
        self.warn(text);
    }

    pub(super) fn say_not_recorded(&self, folder: &Path, error: &std::io::Error) {
        let program = std::env::args_os().next().unwrap_or_default();
        let text = format!(
            "not recorded: {}, which cannot create a file in {} ({error}). \
             If it runs as another user, start `wavemeter run` as that user. Else check the disk.",
            program.display(),
            folder.display()
        );
        let send = |launcher| Notice::Missing(text.clone()).send(launcher).ok();
        if self.settings.launcher.as_deref().and_then(send).is_none() {
            say(&text);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::session::Session;
    use crate::session::testing::Recorded;
    use wavemeter_recording::notice::{Inbox, Notice};
    use wavemeter_recording::variables::{LAUNCHER, OUTPUT};

    #[test]
    fn a_warning_reaches_the_launcher_and_the_recording_once() {
        let inbox = Inbox::new().unwrap();
        let recorded = Recorded::new(&[(LAUNCHER, inbox.name())]);
        recorded.session.warn("twice");
        recorded.session.warn("twice");
        assert_eq!(recorded.reader().definitions.warnings, ["twice"]);
        assert_eq!(
            [inbox.take(), inbox.take()],
            [Some(Notice::Warning("twice".into())), None]
        );
    }

    #[test]
    fn a_process_that_cannot_record_tells_the_launcher() {
        let inbox = Inbox::new().unwrap();
        let session =
            Session::with_variables(&[(LAUNCHER, inbox.name()), (OUTPUT, "/dev/null/out")]);
        assert!(session.recorder().is_none());
        assert!(
            matches!(inbox.take(), Some(Notice::Missing(text)) if text.contains("/dev/null/out"))
        );
    }
}
