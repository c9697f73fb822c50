//! What the trace shows on the program's threads: calls, ranges, and where arrows start.

use super::Pftrace;
use super::lanes::Stack;
use super::packets::{ENQUEUE, Fields, Key, Packets, Phase, Table};
use super::tracks::Track;
use wavemeter_analysis::{Annotation, Call, Command, Context, Extent, Pause, Span, Status};

pub struct Thread {
    track: u64,
    stack: Stack,
    /// A call's record follows its commands', so their arrows wait here to see whether one comes.
    waiting: Vec<Arrow>,
    correlation: u64,
}

struct Arrow {
    id: u64,
    enqueued: u64,
    started: u64,
}

impl Thread {
    /// Starts the arrows that got no call from a mark of their own.
    #[inline]
    fn release(&mut self, packets: &mut Packets) {
        for arrow in self.waiting.drain(..) {
            // Perfetto drops an arrow that points back in time, as clock error can make it.
            let time = arrow.enqueued.min(arrow.started.saturating_sub(1));
            packets.event(Phase::Instant, time, self.track, |event| {
                event.interned_name(ENQUEUE).arrow_from(arrow.id)
            });
        }
    }
}

impl Pftrace {
    #[inline]
    fn thread(&mut self, context: Context, id: u32) -> (&mut Thread, &mut Packets) {
        let thread = self.process.threads.entry(id).or_insert_with(|| Thread {
            track: (self.tracks).uuid(&mut self.packets, context, Track::Thread(id)),
            stack: Stack::default(),
            waiting: Vec::new(),
            correlation: 0,
        });
        (thread, &mut self.packets)
    }

    /// The arrow that leads to `command`, if it is known where that was enqueued.
    #[inline]
    pub(super) fn start_arrow(
        &mut self,
        context: Context,
        command: &Command,
        started: u64,
    ) -> Option<u64> {
        let raw = &command.raw;
        let enqueued = command
            .enqueued
            .filter(|_| raw.thread != 0 && started > 0)?;
        self.arrows += 1;
        let id = self.arrows;
        let (thread, packets) = self.thread(context, raw.thread);
        if raw.correlation != thread.correlation || raw.correlation == 0 {
            thread.release(packets);
        }
        thread.correlation = raw.correlation;
        thread.waiting.push(Arrow {
            id,
            enqueued,
            started,
        });
        Some(id)
    }

    /// A command with no times is a mark on its thread.
    pub(super) fn mark_fate(&mut self, context: Context, command: &Command) {
        let fate = match command.status {
            Status::Timed { .. } | Status::Impossible => "impossible timestamps".into(),
            Status::Untimed => "not timed".into(),
            Status::Failed(code) => format!("failed with {code}"),
            Status::Unfinished => "unfinished".into(),
            Status::Lost => "dropped".into(),
        };
        if let Some(time) = command.enqueued.filter(|_| command.raw.thread != 0) {
            let name = format!("{} ({fate})", context.name(command.subject));
            let (thread, packets) = self.thread(context, command.raw.thread);
            packets.event(Phase::Instant, time, thread.track, |it| it.name(&name));
        }
    }

    /// An interval of a sampled run in which the trace lacks this thread's commands.
    pub(super) fn skipped(&mut self, context: Context, skipped: wavemeter_analysis::Skipped) {
        let (span, commands) = (skipped.span, skipped.commands);
        let track = self.call_track(context, skipped.thread, span);
        let lack = format!("{commands} commands were only counted; --overhead 100 times all");
        self.packets
            .event(Phase::Begin, span.start, track, |event| {
                event.name("not timed").with_text(Key::Message, Some(&lack))
            });
        self.packets.end(span.end, track);
    }

    fn call_track(&mut self, context: Context, thread: u32, span: Span) -> u64 {
        let (thread, _) = self.thread(context, thread);
        if thread.stack.admit(span) {
            return thread.track;
        }
        let lane = self.process.calls.place(span);
        self.track(context, Track::Calls(lane))
    }

    pub(super) fn call(&mut self, context: Context, call: &Call) {
        let (raw, start) = (&call.raw, call.span.start);
        let end = call.span.end.max(start);
        let name = &context.index.functions[call.function].name;
        let name = self.intern(Table::Names, 2 * call.function + 2, name);
        let site = self.site(context, call.site);
        let track = self.call_track(context, raw.thread, Span { start, end });
        let [error, note] = [raw.detail.error, raw.detail.note].map(|it| context.source.text(it));
        let known = |number| Some(number).filter(|it| *it != 0);
        let (thread, packets) = self.thread(context, raw.thread);
        let is_theirs = known(raw.correlation) == Some(thread.correlation);
        let arrows = (thread.waiting).extract_if(.., |it| is_theirs && start < it.started);
        packets.event(Phase::Begin, start, track, |event| {
            event.interned_name(name).with_interned(Key::Site, site);
            event.with_number(Key::Correlation, known(raw.correlation));
            event.with_number(Key::Bytes, known(raw.detail.bytes));
            event.with_text(Key::Error, error.as_deref());
            event.with_text(Key::Note, note.as_deref());
            arrows.map(|arrow| arrow.id).fold(event, Fields::arrow_from)
        });
        packets.end(end, track);
    }

    pub(super) fn annotation(&mut self, context: Context, annotation: &Annotation) {
        let (start, text) = (annotation.start, &annotation.text);
        let (thread, packets) = self.thread(context, annotation.thread);
        let mut track = thread.track;
        let end = match annotation.extent {
            Extent::Mark => return packets.event(Phase::Instant, start, track, |it| it.name(text)),
            Extent::Until(end) => end,
            Extent::Open => u64::MAX,
        };
        if !thread.stack.admit(Span { start, end }) {
            let lane = self.process.ranges.place(Span { start, end });
            track = self.track(context, Track::Ranges(lane));
        }
        (self.packets).event(Phase::Begin, start, track, |it| it.name(text));
        match annotation.extent {
            Extent::Open => self.process.open.push(track),
            _ => self.packets.end(end, track),
        }
    }

    pub(super) fn pause(&mut self, context: Context, pause: Pause) {
        let track = match pause.thread {
            0 => self.track(context, Track::Process),
            thread => self.track(context, Track::Thread(thread)),
        };
        let name = match pause.paused {
            true => "recording paused",
            false => "recording resumed",
        };
        (self.packets).event(Phase::Instant, pause.time, track, |it| it.name(name));
    }

    /// Also shows the calls that a crash or a hang left unfinished.
    pub(super) fn end_threads(&mut self, context: Context) {
        for thread in self.process.threads.values_mut() {
            thread.release(&mut self.packets);
        }
        let definitions = context.source.definitions;
        for open in &definitions.open_calls {
            let Some(function) = definitions.functions.get(&open.function) else {
                continue;
            };
            let (start, end) = (context.source.time(open.start), u64::MAX);
            let track = self.call_track(context, open.thread, Span { start, end });
            let name = format!("{} (never returned)", function.name);
            (self.packets).event(Phase::Begin, start, track, |it| it.name(&name));
            self.process.open.push(track);
        }
    }
}
