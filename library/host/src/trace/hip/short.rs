//! The short way through a launch that is only counted, as nearly all of a sampled run are.
//!
//! It holds until anything is out of the ordinary. The call then goes on as a full one.

use super::api::{Api, Launch, Role};
use super::arguments::Arguments;
use super::call::{HipCall, Made};
use super::status::SUCCESS;
use crate::session;
use crate::session::short::{ShortCall, Way};
use std::sync::atomic::Ordering::Relaxed;

pub struct ShortLaunch {
    call: ShortCall,
    form: Launch,
    correlation: u64,
    is_counted: bool,
}

impl HipCall {
    /// Returns the call's id, if it can take the short way.
    #[inline(always)]
    pub fn begin_short(&mut self, api: &'static Api, arguments: Arguments) -> Option<u64> {
        // A forked child has a session of its own.
        let session = session::current();
        let (Role::Launch(form), true) = (api.role, std::ptr::eq(self.hip.session, session)) else {
            return None;
        };
        let Way::Short(caller) = session.way() else {
            return None;
        };
        let call = ShortCall::new(caller, &api.function, false)?;
        call.enter();
        let correlation = session.ids.next();
        (self.api, self.arguments) = (api, arguments);
        self.short = Some(ShortLaunch {
            call,
            form,
            correlation,
            is_counted: false,
        });
        Some(correlation)
    }

    /// The runtime is making the launch's command. `None` if it is not like one that was counted.
    #[inline(always)]
    pub fn count_short(&mut self) -> Option<()> {
        match self.short.as_ref()?.form {
            Launch::Stub => self.count_in_form(Launch::Stub),
            form => self.count_in_form(form),
        }
    }

    #[inline(always)]
    fn count_in_form(&mut self, form: Launch) -> Option<()> {
        let (short, (handle, stream)) = (self.short.as_mut()?, self.stream.as_ref()?);
        if *handle != self.arguments.stream(form)
            || stream.is_gone.load(Relaxed)
            || stream.batch.is_open()
            || self.arguments.events(form) != [0; 2]
        {
            return None;
        }
        let signature = self.hip.launch_signature(stream, self.arguments, form);
        short.call.count(&signature)?;
        short.is_counted = true;
        stream.advance(short.correlation);
        Some(())
    }

    /// The runtime is about to return. `None` if there is more to record.
    #[inline(always)]
    pub fn leave_short(&mut self) -> Option<()> {
        let short = self.short.as_ref()?;
        if !short.is_counted || self.layout.status() != SUCCESS {
            return None;
        }
        short.call.leave(short.call.end().ok()?);
        self.short = None;
        Some(())
    }

    /// Goes on as a full call, unless it is one. `has_returned` says that its status is known.
    #[inline(never)]
    pub fn lengthen(&mut self, has_returned: bool) {
        if let Some(short) = self.short.take() {
            let failed = has_returned && self.layout.status() != SUCCESS;
            self.begin_full(Some(short.call.into_full(failed)), short.correlation, None);
            if short.is_counted {
                self.made = Made::CountedLaunch;
            }
        }
    }
}
