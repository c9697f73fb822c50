//! Gives the frames of sampled stacks their names and their owners.

use crate::sites::owners::{Owner, Owners, Project};
use crate::sites::symbols;
use crate::sites::wrappers::Role;
use crate::sites::{file_name, plain_name};
use crate::{Index, Site};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::sync::Arc;
use wavemeter_sampler::{Frame, Samples, StackId, State};

/// Beyond this many, new stacks keep only their outer frames.
const MAX_STACKS: usize = 200_000;
const OUTER_FRAMES: usize = 4;
/// How their file names begin. The last is that of mpi4py.
const MPI_LIBRARIES: &[&str] = &["libmpi", "libopen-pal", "MPI."];
const FILE_CALLS: &[&str] = &[
    "read", "readv", "pread", "preadv", "write", "writev", "pwrite", "pwritev", "sendfile",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct HostFrame {
    /// Without a symbol, the module's name in brackets.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The file name of a native frame's executable or library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip)]
    pub(crate) owner: Owner,
}

impl HostFrame {
    pub(crate) fn site(&self) -> Site {
        Site {
            function: self.function.clone(),
            file: self.file.clone(),
            line: self.line,
            ..Site::default()
        }
    }

    pub(crate) fn has_name(&self) -> bool {
        !self.function.starts_with('[')
    }
}

impl std::fmt::Display for HostFrame {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{} ({}:{line})", self.function, file_name(file)),
            _ => f.write_str(&self.function),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Stack {
    /// From the innermost. There are none if the thread's could not be had.
    pub frames: Arc<[Arc<HostFrame>]>,
    /// The name of the kernel that a CPU device is running here.
    pub kernel: Option<String>,
    /// A device's runtime started this thread.
    pub(crate) is_runtimes: bool,
    /// The thread is within a device's runtime.
    pub is_in_call: bool,
}

impl Stack {
    /// The position of the innermost function of the user's; failing that, of a library's.
    pub(crate) fn own_frame(&self) -> Option<usize> {
        let position = |owner, must_have_name: bool| {
            let mut frames = self.frames.iter();
            frames.position(|it| it.owner == owner && (it.has_name() || !must_have_name))
        };
        (position(Owner::User, true).or_else(|| position(Owner::User, false)))
            .or_else(|| position(Owner::Library, true))
    }

    /// From the outermost: the user's frames, what each of them called, and the innermost.
    pub fn outline(&self) -> impl Iterator<Item = &Arc<HostFrame>> {
        let is_users = |at: usize| {
            self.frames
                .get(at)
                .is_some_and(|it| it.owner == Owner::User)
        };
        let kept = (0..self.frames.len()).rev();
        let kept = kept.filter(move |at| *at == 0 || is_users(*at) || is_users(at + 1));
        kept.map(|at| &self.frames[at])
    }

    /// False for a library's pool of threads that waits for work.
    pub fn is_programs(&self, state: State) -> bool {
        match state {
            State::Running | State::Descheduled => !self.frames.is_empty(),
            _ => self.frames.iter().any(|it| it.owner == Owner::User),
        }
    }

    /// Whether the thread is in a call to MPI.
    pub fn is_mpi(&self) -> bool {
        let mut modules = self.frames.iter().filter_map(|it| it.module.as_deref());
        modules.any(|name| MPI_LIBRARIES.iter().any(|it| name.starts_with(it)))
    }

    pub(crate) fn is_in_file_call(&self) -> bool {
        let mut inner = self
            .frames
            .iter()
            .take_while(|it| it.owner == Owner::Runtime)
            .take(4);
        inner.any(|it| it.module.is_some() && FILE_CALLS.contains(&it.function.as_str()))
    }
}

/// What is needed only while the run is read.
#[derive(Default)]
pub(crate) struct Lookup {
    frames: FxHashSet<Arc<HostFrame>>,
    /// By the addresses of their frames.
    stacks: FxHashMap<Vec<usize>, usize>,
    native: FxHashMap<(usize, u64, Detail, Project), Vec<Arc<HostFrame>>>,
}

/// How much is worth knowing of a native frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Detail {
    /// As much as its owner deserves: lines for the user's code, and functions for the rest.
    ByOwner,
    /// The function by which the program entered a device's runtime.
    Entry,
    /// Only the module, within a runtime. Its compiler's symbols would take long to read.
    Module,
    /// A kernel on a CPU device, with its lines.
    Kernel,
}

/// The stacks of one process, as far as they have been asked for.
pub(crate) struct Resolved<'a> {
    samples: &'a Samples,
    executable: Option<usize>,
    stacks: FxHashMap<StackId, usize>,
    /// These two go by addresses within `samples`.
    modules: FxHashMap<usize, usize>,
    scripts: FxHashMap<(usize, usize, u32, Project), Arc<HostFrame>>,
}

impl<'a> Resolved<'a> {
    pub fn new(
        samples: &'a Samples,
        all: impl DoubleEndedIterator<Item = StackId>,
        index: &mut Index,
    ) -> Self {
        let mut this = Self {
            samples,
            executable: None,
            stacks: FxHashMap::default(),
            modules: FxHashMap::default(),
            scripts: FxHashMap::default(),
        };
        // The process may have been a shell at first, so its last stacks count.
        let (owners, _) = index.stack_lookup();
        let mut modules = all
            .rev()
            .flat_map(|id| samples.frames(id))
            .filter_map(|frame| {
                let Frame::Native { module, .. } = frame else {
                    return Some(None);
                };
                let module = this.module(module, owners);
                match owners.modules[module].role {
                    Role::Executable => Some(Some(module)),
                    Role::Interpreter => Some(None),
                    _ => None,
                }
            });
        this.executable = modules.next().flatten();
        this
    }

    fn module(&mut self, module: &Arc<wavemeter_recording::Module>, owners: &mut Owners) -> usize {
        let known = self.modules.entry(Arc::as_ptr(module).addr());
        *known.or_insert_with(|| owners.module(module))
    }

    /// A position in [`Index::stacks`].
    pub fn stack(&mut self, id: StackId, index: &mut Index) -> usize {
        if let Some(known) = self.stacks.get(&id) {
            return *known;
        }
        let next = index.stacks.len();
        let (owners, lookup) = index.stack_lookup();
        let (mut frames, stack) = self.resolve(id, owners, lookup);
        let key = |frames: &[Arc<HostFrame>]| {
            Vec::from_iter(frames.iter().map(|it| Arc::as_ptr(it).addr()))
        };
        if next >= MAX_STACKS && !lookup.stacks.contains_key(&key(&frames)) {
            frames.truncate(OUTER_FRAMES);
        }
        let position = *lookup.stacks.entry(key(&frames)).or_insert(next);
        if position == next {
            index.stacks.push(Stack {
                frames: frames.into_iter().rev().collect(),
                ..stack
            });
        }
        self.stacks.insert(id, position);
        position
    }

    /// The frames from the outermost, and all else that is known of the stack.
    fn resolve(
        &mut self,
        id: StackId,
        owners: &mut Owners,
        lookup: &mut Lookup,
    ) -> (Vec<Arc<HostFrame>>, Stack) {
        let stored = Vec::from_iter(self.samples.frames(id));
        let scripts = stored.iter().rev().filter_map(|frame| match frame {
            Frame::Script { file, .. } => Some(&**file),
            Frame::Native { .. } => None,
        });
        let project = owners.project(self.executable, scripts);
        let (mut frames, mut kernel) = (Vec::<Arc<HostFrame>>::new(), None);
        let (mut detail, mut is_runtimes) = (Detail::ByOwner, false);
        for frame in stored.into_iter().rev() {
            let (module, address) = match frame {
                Frame::Native { module, address } => (self.module(module, owners), *address),
                Frame::Script {
                    file,
                    function,
                    line,
                } => {
                    let [file_at, function_at] = [file, function].map(|it| Arc::as_ptr(it).addr());
                    let known = self.scripts.entry((file_at, function_at, *line, project));
                    frames.push(Arc::clone(known.or_insert_with(|| {
                        lookup.frame(HostFrame {
                            function: function.to_string(),
                            file: Some(file.to_string()),
                            line: Some(*line).filter(|line| *line > 0),
                            module: None,
                            owner: owners.of_script(file, project),
                        })
                    })));
                    continue;
                }
            };
            let known = &owners.modules[module];
            detail = match (detail, known.role) {
                (Detail::ByOwner, Role::DeviceRuntime) => {
                    is_runtimes = frames
                        .iter()
                        .all(|it| it.owner == Owner::Runtime && it.module.is_some());
                    Detail::Entry
                }
                (Detail::ByOwner | Detail::Kernel, _) => detail,
                // The runtime has called back into the program.
                (_, Role::Executable) => {
                    is_runtimes = false;
                    Detail::ByOwner
                }
                (_, Role::Library) if !file_name(&known.path).starts_with("lib") => {
                    let symbol = known.symbols().and_then(|it| it.export(address));
                    kernel = symbol.and_then(pocl_kernel).map(String::from);
                    if kernel.is_some() {
                        Detail::Kernel
                    } else {
                        Detail::Module
                    }
                }
                _ => Detail::Module,
            };
            for frame in lookup.native(module, address, detail, project, owners) {
                let repeats = frames
                    .last()
                    .is_some_and(|last| !frame.has_name() && last.module == frame.module);
                if !repeats {
                    frames.push(frame);
                }
            }
        }
        let stack = Stack {
            frames: Arc::default(),
            kernel,
            is_runtimes,
            is_in_call: detail != Detail::ByOwner,
        };
        (frames, stack)
    }
}

/// PoCL compiles a kernel into a function that runs one work-group.
pub(crate) fn pocl_kernel(symbol: &str) -> Option<&str> {
    let name = symbol.strip_prefix("_pocl_kernel_")?;
    Some(name.strip_suffix("_workgroup").unwrap_or(name))
}

impl Lookup {
    fn frame(&mut self, frame: HostFrame) -> Arc<HostFrame> {
        let known = self
            .frames
            .get(&frame)
            .cloned()
            .unwrap_or_else(|| frame.into());
        self.frames.insert(known.clone());
        known
    }

    /// The frames at one address, from the outermost of those that were inlined.
    fn native(
        &mut self,
        module: usize,
        address: u64,
        detail: Detail,
        project: Project,
        owners: &mut Owners,
    ) -> Vec<Arc<HostFrame>> {
        let key = (module, address, detail, project);
        if let Some(known) = self.native.get(&key) {
            return known.clone();
        }
        let owner = match detail {
            Detail::ByOwner => owners.of_module(module, project),
            _ => Owner::Runtime,
        };
        let known = &owners.modules[module];
        let name = match file_name(&known.path).trim_matches(['[', ']']) {
            "" => "generated code".to_string(),
            name => name.into(),
        };
        let bare = |symbol: Option<&str>| {
            let (symbol, place) = (symbol.map(String::from), None);
            vec![symbols::Frame { symbol, place }]
        };
        let found = match detail {
            Detail::Module => bare(None),
            Detail::Entry => bare(known.symbols().and_then(|it| it.export(address))),
            _ if owner == Owner::User
                || detail == Detail::Kernel && known.role == Role::Library =>
            {
                known.frames(address)
            }
            _ => bare(known.symbols().and_then(|it| it.function(address))),
        };
        let frames = Vec::from_iter(found.into_iter().rev().map(|frame| {
            let owner = owners.of_frame(&frame, owner, project);
            let (file, line) = frame.place.unzip();
            self.frame(HostFrame {
                function: frame
                    .symbol
                    .map_or_else(|| format!("[{name}]"), |it| plain_name(&it)),
                file,
                line: line.filter(|line| *line > 0),
                module: Some(name.clone()),
                owner,
            })
        }));
        self.native.insert(key, frames.clone());
        frames
    }
}
