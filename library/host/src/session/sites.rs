//! Gives each path through the program a number in the recording, and knows it again cheaply.

use crate::os::python::Python;
use crate::os::stack::{self, Depth, Trace};
use crate::os::{self, Mapped};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::Hasher;
use std::ops::Range;
use std::rc::Rc;
use wavemeter_recording::{ModuleId, Recorder, Site, SiteId, with_room};

/// A thread that has seen this many paths forgets them all. Recursion can make any number.
const MAX_KNOWN: usize = 4096;
/// How many paths of one depth are compared with the stack before it is unwound instead.
const MAX_OF_ONE_DEPTH: usize = 256;

type Path = Rc<(Trace, SiteId)>;

/// The sites that one thread has been at.
#[derive(Default)]
pub(super) struct KnownSites {
    /// By depth, and by a hash of what does not show in the machine's stack: the Python frames, and
    /// which libraries have been closed.
    paths: FxHashMap<(Depth, u64), Vec<Path>>,
    latest: Option<(u64, Path)>,
    count: usize,
    /// Looked for at the first site.
    python: Option<Option<Python>>,
}

impl KnownSites {
    #[inline]
    pub fn here(&mut self, recorder: &Recorder) -> SiteId {
        stack::with_depth(|depth| {
            let script = self.script_hash();
            match &self.latest {
                Some((its, path)) if *its == script && path.0.is_current(depth) => path.1,
                _ => self.look_up(recorder, (depth, script)),
            }
        })
    }

    #[inline(never)]
    fn look_up(&mut self, recorder: &Recorder, key @ (depth, script): (Depth, u64)) -> SiteId {
        let paths = self.paths.get_mut(&key).map_or(&mut [][..], |paths| paths);
        let path = match paths.iter().position(|path| path.0.is_current(depth)) {
            Some(found) => {
                // Paths in use drift to the front.
                paths.swap(found, found / 2);
                paths[found / 2].clone()
            }
            None => with_room(|| self.add(recorder, key)),
        };
        self.latest.insert((script, path)).1.1
    }

    #[inline(always)]
    fn script_hash(&mut self) -> u64 {
        match self.python {
            Some(None) => os::unloads::known(),
            _ => self.python_hash(),
        }
    }

    #[inline(never)]
    fn python_hash(&mut self) -> u64 {
        let Some(python) = self.python.get_or_insert_with(Python::find) else {
            return os::unloads::known();
        };
        let mut hasher = FxHasher::with_seed(os::unloads::known() as usize);
        python.look(&mut hasher);
        hasher.finish()
    }

    #[cold]
    fn add(&mut self, recorder: &Recorder, key: (Depth, u64)) -> Path {
        let (trace, addresses) = Trace::capture(key.0);
        let mut site = Site {
            frames: frames(&addresses, recorder),
            ..Site::default()
        };
        if let Some(Some(python)) = &mut self.python {
            let name = |text: String| recorder.name(text.as_bytes());
            let places = python.places();
            (site.script)
                .extend(places.map(|(file, function, line)| (name(file), name(function), line)));
        }
        let id = recorder.site(&site);
        self.count += 1;
        if self.count > MAX_KNOWN {
            self.paths.clear();
            self.count = 1;
        }
        let paths = self.paths.entry(key).or_default();
        paths.truncate(MAX_OF_ONE_DEPTH - 1);
        paths.push_mut(Rc::new((trace, id))).clone()
    }
}

/// The trace from the first frame that is not ours. Generated code ends it.
fn frames(addresses: &[usize], recorder: &Recorder) -> Vec<(ModuleId, u64)> {
    let mut seen = Vec::<(Range<usize>, usize, Option<ModuleId>)>::new();
    let located = addresses.iter().map_while(|&address| {
        let at = seen
            .iter()
            .position(|(segment, ..)| segment.contains(&address));
        let at = at.or_else(|| {
            let mapped = Mapped::containing(address)?;
            let is_ours = mapped.segment.contains(&(frames as *const ()).addr());
            let id = (!is_ours).then(|| recorder.module(&mapped.module));
            seen.push((mapped.segment, mapped.bias, id));
            Some(seen.len() - 1)
        })?;
        let (_, bias, module) = seen[at];
        Some(module.map(|module| (module, address.wrapping_sub(bias) as u64)))
    });
    located.flatten().collect()
}
