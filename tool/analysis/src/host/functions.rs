//! Groups stacks by the user's function, and words what it was doing.

use super::{Blame, HostFrame, Stack, State};
use crate::Site;
use crate::events::stacks::pocl_kernel;
use crate::sites::owners::Owner;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// For each row of the summary, and for each kernel.
const LISTED_FUNCTIONS: usize = 40;
/// What Python's decorators call the function that they put around another.
const DECORATORS: &[&str] = &["inner", "wrapper", "wrapped", "decorate_context"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Computing,
    Importing,
    Sleeping,
    File,
    Pipe,
    Socket,
    Lock,
    Child,
    Blocked,
    /// Ready to run, and hardly running.
    Descheduled,
}

impl Activity {
    pub fn needs_a_core(self) -> bool {
        matches!(self, Self::Computing | Self::Importing | Self::Descheduled)
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Computing => "computing",
            Self::Importing => "importing",
            Self::Sleeping => "sleeping",
            Self::File => "reading or writing a file",
            Self::Pipe => "waiting on a pipe",
            Self::Socket => "waiting on a socket",
            Self::Lock => "waiting for a lock or a thread",
            Self::Child => "waiting for a child process",
            Self::Blocked => "blocked",
            Self::Descheduled => "waiting for a core",
        }
    }
}

/// One of the user's functions, doing one thing while it held an idle device back.
#[derive(Clone, Debug, Serialize)]
pub struct HostFunction {
    /// Its line is the one with the most time.
    #[serde(flatten)]
    pub site: Site,
    pub activity: Activity,
    /// The function that it had called for most of that time, or the module that it imported.
    pub inside: Option<String>,
    #[serde(rename = "part")]
    pub blame: Blame,
    #[serde(rename = "idle_ns")]
    pub ns: u64,
    /// The part of that in which it was ready to run, and had no core.
    pub descheduled_ns: u64,
}

impl HostFunction {
    /// False where the stack has no function of the program's or of a library's.
    pub fn has_name(&self) -> bool {
        !self.site.function.starts_with('[')
    }

    /// Such as "computing in cv::resize" or "importing numpy".
    pub fn doing(&self) -> String {
        let verb = self.activity.verb();
        match (&self.inside, self.activity) {
            (Some(module), Activity::Importing) => format!("{verb} {module}"),
            (Some(function), _) => format!("{verb} in {function}"),
            (None, _) => verb.into(),
        }
    }

    /// Such as "load (train.py:12), sleeping".
    pub fn describe(&self) -> String {
        format!("{}, {}", self.site, self.doing())
    }

    pub fn remedy(&self) -> &'static str {
        match self.activity {
            _ if (self.inside.as_ref()).is_some_and(|it| it.starts_with("MPI_Init")) => {
                "Each job pays for starting MPI once, so give it more work"
            }
            Activity::Computing | Activity::File if self.blame == Blame::StartingUp => {
                "Save its result for later runs, do it after the first work is enqueued, or keep one process running for many inputs"
            }
            Activity::Computing => {
                "Enqueue the device's next work before computing, or move this code to another thread or into a kernel"
            }
            Activity::Importing => {
                "Import only what this run uses, or keep one process running for many inputs"
            }
            Activity::Sleeping => {
                "Remove the sleep, or wait for the event itself instead of polling"
            }
            Activity::File => {
                "Read the next input and write the last result on another thread while the device works"
            }
            Activity::Pipe | Activity::Socket => {
                "Speed up the other end, or keep several inputs in flight so that the device has work meanwhile"
            }
            Activity::Lock => {
                "Enqueue before waiting, or shorten what the other thread does first; `--format folded` shows what that is"
            }
            Activity::Child => "Start the child earlier, or enqueue work before waiting for it",
            Activity::Blocked => {
                "Enqueue the device's next work before this call, or make it on another thread"
            }
            Activity::Descheduled => {
                "Run fewer threads or ranks than there are free cores, or block instead of yielding"
            }
        }
    }
}

/// Sums by key, to find the largest.
struct Sums<K>(BTreeMap<K, u64>);

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Sums<K> {
    fn add(&mut self, key: K, ns: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(ns);
    }

    fn total(&self) -> u64 {
        self.0.values().fold(0, |sum, ns| sum.saturating_add(*ns))
    }

    fn largest(self) -> Option<(K, u64)> {
        self.0.into_iter().max_by_key(|(_, ns)| *ns)
    }
}

#[derive(Default)]
struct Group<'a> {
    lines: Sums<Option<u32>>,
    callees: Sums<&'a str>,
    descheduled_ns: u64,
    /// The time of its largest stack, and that stack from the function outwards.
    largest: (u64, &'a [Arc<HostFrame>]),
}

pub(crate) fn of_host(blamed: &[(&Stack, State, Blame, u64)]) -> Vec<HostFunction> {
    let mut groups = BTreeMap::<_, Group>::new();
    for &(stack, state, blame, ns) in blamed {
        let frames = &stack.frames[..];
        let chosen = stack.own_frame();
        let (inner, own) = (&frames[..chosen.unwrap_or(0)], chosen.map(|at| &frames[at]));
        let imported = imported(inner);
        let activity = match state {
            _ if imported.is_some() => Activity::Importing,
            State::Running | State::Descheduled => Activity::Computing,
            State::Sleep => Activity::Sleeping,
            State::File => Activity::File,
            State::Pipe => Activity::Pipe,
            State::Socket => Activity::Socket,
            State::Lock => Activity::Lock,
            State::Child => Activity::Child,
            State::Other => Activity::Blocked,
        };
        let line = own.and_then(|it| it.line);
        // Each call into a library is a step of its own. A function's arithmetic is not.
        let is_librarys = |it: &Arc<HostFrame>| {
            let is_inlined = it.module.is_some() && own.is_some_and(|own| own.module == it.module);
            it.owner == Owner::Library && !is_inlined
        };
        let is_step = imported.is_some() || inner.iter().any(is_librarys);
        let function = own.map_or_else(|| nobodys(frames), |it| &it.function);
        let file = own.and_then(|it| it.file.as_ref());
        let key = (
            blame,
            function,
            file,
            line.filter(|_| is_step),
            activity,
            imported,
        );
        let group = groups.entry(key).or_default();
        group.lines.add(line, ns);
        if let Some(own) = chosen.filter(|_| ns > group.largest.0) {
            group.largest = (ns, &frames[own..]);
        }
        // That a thread sleeps in the C library says nothing new.
        let is_telling = is_step || matches!(activity, Activity::Computing | Activity::Blocked);
        if let Some(callee) = imported.unwrap_or_else(|| callee(inner).filter(|_| is_telling)) {
            group.callees.add(callee, ns);
        }
        if state == State::Descheduled {
            group.descheduled_ns = group.descheduled_ns.saturating_add(ns);
        }
    }
    let mut all = Vec::from_iter(groups.into_iter().map(|(key, group)| {
        let ((blame, function, file, _, activity, _), ns) = (key, group.lines.total());
        let is_most = |(_, its): &(_, u64)| *its > ns / 2;
        // On a busy machine every function waits for a core, but one that yields does little else.
        let activity = match activity {
            Activity::Computing if group.descheduled_ns > ns - ns / 20 => Activity::Descheduled,
            activity => activity,
        };
        HostFunction {
            site: Site {
                function: function.into(),
                file: file.cloned(),
                line: group.lines.largest().and_then(|it| it.0),
                callers: callers(group.largest.1),
                address: None,
            },
            activity,
            inside: group
                .callees
                .largest()
                .filter(is_most)
                .map(|it| it.0.into()),
            blame,
            ns,
            descheduled_ns: group.descheduled_ns,
        }
    }));
    all.sort_by_key(|it| Reverse(it.ns));
    let mut listed = [0; 2];
    all.retain(|it| {
        listed[it.blame as usize] += 1;
        listed[it.blame as usize] <= LISTED_FUNCTIONS
    });
    all
}

/// Those of the first frame, as a call site has them.
fn callers(frames: &[Arc<HostFrame>]) -> Vec<Site> {
    let mut path = Vec::new();
    for frame in frames
        .iter()
        .filter(|it| it.owner == frames[0].owner && it.has_name())
    {
        crate::sites::extend(&mut path, frame.site());
    }
    path.split_off(path.len().min(1))
}

/// What the user's frame has called. A stripped binding or a private wrapper gives way to the
/// function behind it.
fn callee(inner: &[Arc<HostFrame>]) -> Option<&str> {
    let mut callees = inner.iter().rev().filter(|it| !is_in(it, "python"));
    let first = callees.next()?;
    let is_public = |frame: &HostFrame| {
        let is_private = frame.function.starts_with(['_', '<']) && !frame.function.ends_with("__")
            || DECORATORS.contains(&frame.function.as_str());
        frame.has_name() && !(is_private && frame.module.is_none())
    };
    let is_better = |it: &&Arc<HostFrame>| is_public(it) && it.owner != Owner::Runtime;
    let callee = (!is_public(first)).then(|| callees.find(is_better));
    Some(&callee.flatten().unwrap_or(first).function)
}

/// Whether the name of the frame's module begins so, after any `lib`.
fn is_in(frame: &HostFrame, start: &str) -> bool {
    let module = frame.module.as_deref();
    module.is_some_and(|it| it.trim_start_matches("lib").starts_with(start))
}

/// If the frames are within an `import`: the package, once its own code has begun to run.
fn imported(inner: &[Arc<HostFrame>]) -> Option<Option<&str>> {
    let scripts = inner.iter().rev().filter(|it| it.module.is_none());
    let mut scripts = scripts.filter_map(|it| Some((it.file.as_deref()?, &it.function)));
    scripts.find(|(file, _)| file.starts_with("<frozen importlib"))?;
    let module = scripts.find(|(_, function)| *function == "<module>");
    Some(module.map(|(file, _)| {
        let file = file
            .trim_end_matches("/__init__.py")
            .trim_end_matches(".py");
        let installed = file
            .split_once("-packages/")
            .and_then(|it| it.1.split('/').next());
        installed.unwrap_or(crate::sites::file_name(file))
    }))
}

/// A name for a stack that has no function of the program's or of a library's.
fn nobodys(frames: &[Arc<HostFrame>]) -> &'static str {
    let has_module = |start| frames.iter().any(|it| is_in(it, start));
    match frames {
        [] => "[no stack]",
        _ if frames.iter().any(|it| it.function == "Py_FinalizeEx") => "[Python's exit]",
        _ if has_module("ld-") => "[dynamic linker]",
        _ if has_module("python") || frames.iter().any(|it| it.module.is_none()) => {
            "[Python interpreter]"
        }
        _ => "[system libraries]",
    }
}

/// A function that a kernel spends time in, or the kernel's own code.
#[derive(Clone, Debug, Serialize)]
pub struct KernelFunction {
    pub name: String,
    /// Of the kernel's samples, from 0 to 1.
    pub share: f64,
    pub cpu_ns: u64,
}

/// A built-in function counts with all that it calls, since the kernel's source names only it.
pub(crate) fn of_kernel(stacks: &[(&Stack, u64)]) -> Vec<KernelFunction> {
    let mut sums = Sums::default();
    for &(stack, ns) in stacks {
        let kernel = stack.kernel.as_deref().unwrap_or_default();
        let is_kernels =
            |it: &&Arc<HostFrame>| pocl_kernel(&it.function).is_some() || it.function == kernel;
        let inner = stack.frames.iter().take_while(|it| !is_kernels(it));
        let called = inner.filter(|it| it.has_name()).last();
        sums.add(
            called.map_or(kernel, |it| it.function.trim_start_matches("_cl_")),
            ns,
        );
    }
    let total = sums.total().max(1) as f64;
    let mut all = Vec::from_iter(sums.0.into_iter().map(|(name, cpu_ns)| KernelFunction {
        name: name.into(),
        share: cpu_ns as f64 / total,
        cpu_ns,
    }));
    all.sort_by_key(|it| Reverse(it.cpu_ns));
    all.truncate(LISTED_FUNCTIONS);
    all
}
