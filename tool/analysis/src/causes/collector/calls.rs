//! The steps and groups of calls that have a record.

use super::turns::Turn;
use super::{Build, Collector};
use crate::causes::group::Key;
use crate::causes::step::{Action, Target};
use crate::causes::walk::LATE_NS;
use crate::report::Cause;
use crate::{Call, Source, Span};
use wavemeter_recording::{Edge, Traits};

/// A process's tables of builds, objects and user events stop growing here.
const MAX_REMEMBERED: usize = 1 << 16;
/// The traits that tell groups apart.
const TELLING: Traits = Traits(
    Traits::ALLOCATES.0
        | Traits::FREES.0
        | Traits::UPLOADS.0
        | Traits::BLOCKING.0
        | Traits::POLLS.0
        | Traits::PAGEABLE.0
        | Traits::CREATES.0
        | Traits::DESTROYS.0
        | Traits::REDUNDANT.0
        | Traits::ROUND_TRIP.0,
);

impl Collector {
    pub(super) fn call(&mut self, source: &Source, call: &Call) {
        let (id, detail, span) = (
            call.raw.thread,
            call.raw.detail,
            call.span.within(self.window),
        );
        let traits = Traits(detail.traits.0 & TELLING.0);
        self.process.facts.life = self.process.facts.life.reaching(span.end);
        let thread = self.process.thread(id, &mut self.facts);
        if (thread.pending.as_ref()).is_some_and(|it| it.is_made_by(call)) {
            return self.complete(source, call, traits);
        }
        self.flush(id);
        if call.has(Traits::SIGNALS) {
            self.signal(call, span.start);
        }
        if call.has(Traits::CALLBACK) {
            let callbacks = &mut self.process.facts.callbacks;
            if span.length() >= LATE_NS && callbacks.len() < MAX_REMEMBERED {
                callbacks.push(span);
            }
            self.edges(source, span.start, id, call.edges);
            return self.add(span.start, id, Action::Callback);
        }
        // Its time is that of the call around it.
        if call.has(Traits::NESTED) {
            return;
        }
        let mut key = Key {
            cause: Cause::of(call.class),
            site: call.site,
            function: Some(call.function),
            traits,
            has_implicit_wait: self.edges(source, span.start, id, call.edges),
            ..Key::default()
        };
        if key.waits() && !self.process.has_edges {
            self.add(span.start, id, Action::Edge(Target::Unrecorded));
        } else if key.has(Traits::BLOCKING) {
            self.edges(
                source,
                span.start,
                id,
                &[Edge::Command(call.raw.correlation)],
            );
        }
        if key.cause == Cause::Build {
            self.build(call, span.end, &mut key);
        }
        self.make_or_free(call, &mut key);

        let position = self.groups.find(key);
        let group = &mut self.groups.all[position as usize];
        let thread = self.process.thread(id, &mut self.facts);
        group.bytes = group.bytes.saturating_add(detail.bytes);
        group.others_system_ns = (group.others_system_ns).saturating_add(detail.others_system_ns);
        if span.length() >= group.longest.length() {
            group.longest = span;
        }
        // Making and releasing programs and kernels is part of building, which may be for nothing.
        let is_of_objects = key.has(Traits::CREATES) || key.has(Traits::DESTROYS);
        thread.leads_to_commands |= match key.cause {
            Cause::Build | Cause::OtherCalls => false,
            cause => cause == Cause::Startup || !is_of_objects,
        };
        self.turn(id, span, Turn::Call(position));
        let action = Action::Call {
            group: position,
            ns: span.length(),
            id: call.raw.correlation,
        };
        self.add(span.start, id, action);
    }

    fn signal(&mut self, call: &Call, time: u64) {
        let thread = self.process.thread(call.raw.thread, &mut self.facts);
        thread.leads_to_commands = true;
        let (number, event) = (thread.number, call.raw.detail.subject);
        self.turn(call.raw.thread, Span::at(time), Turn::Signal);
        if self.process.facts.signals.len() < MAX_REMEMBERED {
            self.process.facts.signals.insert(event, (time, number));
            self.add(time, call.raw.thread, Action::Signal(event));
        }
    }

    /// Marks a build that its process has done before, and the calls that come with it.
    fn build(&mut self, call: &Call, end: u64, key: &mut Key) {
        let (process, detail) = (&mut self.process, call.raw.detail);
        let program = detail.subject;
        let is_of_objects = key.has(Traits::CREATES) || key.has(Traits::DESTROYS);
        if program != 0 && detail.status == 0 && !is_of_objects {
            let known = process.builds.len();
            let same = (call.function, call.device, program);
            let builds = match process.builds.get_mut(&same) {
                Some(builds) => builds,
                None if known < MAX_REMEMBERED => process.builds.entry(same).or_default(),
                None => &mut 0,
            };
            *builds += 1;
            let builds = *builds;
            if builds > 1 {
                process.generations.insert(program, (builds, call.site));
            }
            let thread = process.thread(call.raw.thread, &mut self.facts);
            thread.rebuilding = (builds > 1).then_some(call.site);
            if builds == 1 && known < MAX_REMEMBERED {
                let function = call.function;
                thread.built.push(Build {
                    function,
                    program,
                    end,
                });
            }
            key.is_whole_build = true;
        }
        let thread = process.thread(call.raw.thread, &mut self.facts);
        if let Some(site) = thread.rebuilding {
            (key.is_rebuild, key.site) = (true, site);
        }
    }

    /// Files what is freed or destroyed under the site that made it.
    fn make_or_free(&mut self, call: &Call, key: &mut Key) {
        let (process, subject) = (&mut self.process, call.raw.detail.subject);
        if key.is_rebuild || call.raw.detail.status != 0 {
            return;
        }
        if key.has(Traits::ALLOCATES) || key.has(Traits::CREATES) {
            // Objects with the same subject are kernels of the same name and program.
            key.is_remade =
                process.makers.contains_key(&subject) || process.recycling.contains(&key.site);
            if key.is_remade && key.cause == Cause::Startup {
                key.cause = Cause::Allocation;
            }
            if process.makers.len() < MAX_REMEMBERED {
                process.makers.insert(subject, key.site);
            }
            let is_new_memory = key.is_remade && key.has(Traits::ALLOCATES);
            process
                .thread(call.raw.thread, &mut self.facts)
                .has_new_memory |= is_new_memory;
        } else if key.has(Traits::FREES) || key.has(Traits::DESTROYS) {
            key.site = process.makers.remove(&subject).unwrap_or(key.site);
            process.recycling.insert(key.site);
            if key.cause == Cause::OtherCalls {
                key.cause = Cause::Allocation;
            }
        }
    }
}
