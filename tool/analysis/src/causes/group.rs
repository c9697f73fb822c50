//! Calls and commands that are alike, and the ways in which a what-if can change them.

use crate::Span;
use crate::report::Cause;
use rustc_hash::FxHashMap;
use wavemeter_recording::Traits;

/// A copy of fewer bytes takes about as long as one of none.
pub const TINY_COPY: u64 = 64 << 10;
/// Less of the program's own code than this before a call is taken for the loop around the call.
pub const LOOP_NS: u64 = 100_000;
/// The groups of what comes before a process's first call, and after its last.
pub const STARTING: usize = 0;
pub const ENDING: usize = 1;
/// Beyond this many groups, new ones lose their kernel and their site.
const MAX_GROUPS: usize = 20_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    Kernel,
    Copy,
    Fill,
    /// A marker, a barrier or a map. Its time on the queue is not work.
    Marker,
    /// A call that enqueued nothing.
    #[default]
    Call,
}

/// What the members of a group have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    pub role: Role,
    /// What the time in its call counts as.
    pub cause: Cause,
    /// For a call that frees or destroys something, the site that made it.
    pub site: Option<usize>,
    /// A command's position in the index's subjects.
    pub subject: Option<usize>,
    /// A command's device. The ranks of a job are alike, and share their groups.
    pub device: Option<usize>,
    /// Unknown for a command whose call has no record of its own.
    pub function: Option<usize>,
    pub traits: Traits,
    /// A copy of under [`TINY_COPY`] bytes.
    pub is_tiny: bool,
    /// It builds or loads a whole program, unlike the calls that come with that.
    pub is_whole_build: bool,
    /// It is part of building a program that its process had built before.
    pub is_rebuild: bool,
    /// It makes an object that exists already, or at a site whose earlier ones were freed.
    pub is_remade: bool,
    /// It is the first to use memory that was allocated at a site where some had been freed.
    pub uses_new_memory: bool,
    /// It waited for commands that the program did not name.
    pub has_implicit_wait: bool,
    pub is_on_cpu: bool,
}

impl Key {
    pub fn has(&self, traits: Traits) -> bool {
        self.traits.has(traits)
    }

    /// Whether its thread waits for commands in it.
    pub fn waits(&self) -> bool {
        self.cause == Cause::Wait || self.has(Traits::BLOCKING)
    }
}

/// A group's sums over its members, whether or not the run waited for them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Group {
    pub key: Key,
    pub count: u64,
    pub bytes: u64,
    pub call_ns: u64,
    /// Of the calls among launches that were only counted, which `call_ns` leaves out.
    pub skipped_call_ns: u64,
    pub device_ns: u64,
    /// From when each command could have started until it did.
    pub delay_ns: u64,
    /// From the end of the command before each on its queue, up to [`LOOP_NS`].
    pub gap_ns: u64,
    /// The part of `delay_ns` in which first launches were compiled.
    pub compile_ns: u64,
    /// The program's own code before each call: where it took under [`LOOP_NS`], and elsewhere.
    pub loop_ns: u64,
    pub own_ns: u64,
    /// Only for allocations and waits: see [`wavemeter_recording::CallDetail::others_system_ns`].
    pub others_system_ns: u64,
    /// The member that took longest, from its call to its end.
    pub longest: Span,
    /// Only for waits.
    pub rounds: Rounds,
}

/// What lay before and after a group's waits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rounds {
    /// The waits that came after a launch, and the kernels and kernel time before them.
    pub count: u64,
    pub launches: u64,
    pub kernel_ns: u64,
    /// The waits that came within a few of a launch. The others are in a loop of copies.
    pub near_launches: u64,
    /// The latest of those kernels.
    pub subject: Option<usize>,
    pub is_on_cpu: bool,
    /// The waits that came after a copy to the host or to another device, which presumably needs it.
    pub for_results: u64,
    /// The program's own code between each wait and the thread's next command, and its calls there.
    pub own_after_ns: u64,
    pub calls_after_ns: u64,
    /// How often that command went to another device than the one before the wait.
    pub device_changes: u64,
    /// The frees between each wait and that command.
    pub frees_after: u64,
}

pub struct Groups {
    pub all: Vec<Group>,
    positions: FxHashMap<Key, u32>,
    latest: Option<(Key, u32)>,
}

impl Groups {
    pub fn new() -> Self {
        Self {
            all: vec![Group::default(); 2],
            positions: FxHashMap::default(),
            latest: None,
        }
    }

    #[inline]
    pub fn find(&mut self, mut key: Key) -> u32 {
        if let Some((_, position)) = self.latest.filter(|(latest, _)| *latest == key) {
            return position;
        }
        if self.all.len() >= MAX_GROUPS && !self.positions.contains_key(&key) {
            (key.site, key.subject) = (None, None);
        }
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.all.push(Group {
                key,
                ..Group::default()
            });
            self.all.len() as u32 - 1
        });
        self.latest = Some((key, position));
        position
    }
}

/// What a what-if takes away from each member of a group. A number is the share that goes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    /// The program's own code before the call, as in [`Group::loop_ns`] and [`Group::own_ns`].
    pub loop_code: f64,
    pub own_code: f64,
    /// The call itself. Of a wait, only the time after its commands had ended.
    pub call: f64,
    /// The time between a command's call, or the command before it, and its start.
    pub delay: f64,
    /// Compiling at a first launch.
    pub compile: f64,
    pub device: f64,
    /// The thread does not wait here, but at its next wait that stays.
    pub drops_wait: bool,
    /// Nothing waits for commands that the program did not name.
    pub drops_implicit: bool,
}

impl Change {
    /// The call and its command are not made at all.
    pub const REMOVAL: Self = Self::share(1.0);

    /// This share of the calls and their commands is not made.
    pub const fn share(share: f64) -> Self {
        Self {
            loop_code: share,
            own_code: 0.0,
            call: share,
            delay: share,
            compile: 0.0,
            device: share,
            drops_wait: false,
            drops_implicit: false,
        }
    }

    /// The most that it could save. This is known before the walk, so hopeless what-ifs are skipped.
    pub fn ceiling_ns(&self, group: &Group) -> f64 {
        let waiting = f64::from(self.drops_wait || self.drops_implicit);
        let parts = [
            (self.loop_code, group.loop_ns),
            (self.own_code, group.own_ns),
            (self.call.max(waiting), group.call_ns),
            (self.delay.max(waiting), group.delay_ns),
            (self.compile, group.compile_ns),
            (self.device, group.device_ns),
        ];
        parts.iter().map(|(share, ns)| share * *ns as f64).sum()
    }
}

/// A what-if: the groups that change, by their position.
pub type Edit = Vec<(usize, Change)>;
