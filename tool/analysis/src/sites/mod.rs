//! Turns a recorded stack into the place that the program's author would point to, and its callers.

mod homes;
pub(crate) mod owners;
pub(crate) mod symbols;
pub(crate) mod wrappers;

use crate::text;
use owners::{Owner, Owners, Project};
use serde::Serialize;
use std::fmt;
use symbols::Frame;
use wavemeter_recording::reader::Definitions;
use wavemeter_recording::{self as recording, Module, SiteId};
use wrappers::Role;

const MAX_CALLERS: usize = 3;

/// A place in the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Site {
    /// Without symbols, the module and the offset in it.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Only where there is no line: the module's file name and the call's address in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The nearest few, from the innermost. A function that recurs is there once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<Site>,
}

/// The alternate form, `{:#}`, adds the nearest caller, as the site may be in a mere wrapper.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = &self.function;
        match (&self.file, self.line, &self.address) {
            (Some(file), Some(line), _) => write!(f, "{function} ({}:{line})", file_name(file)),
            (.., Some(address)) if address != function => write!(f, "{function} ({address})"),
            _ => f.write_str(function),
        }?;
        match self.callers.first().filter(|_| f.alternate()) {
            Some(caller) => write!(f, ", called from {caller}"),
            None => Ok(()),
        }
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Resolves the sites of any number of processes, reading each module at most once.
#[derive(Default)]
pub struct Sites {
    pub(crate) owners: Owners,
}

/// A recorded stack, with its modules and names looked up.
struct CallStack {
    /// The native frames within the innermost Python frame, or all if there is none.
    native: Vec<(usize, u64)>,
    script: Vec<Site>,
    project: Project,
}

impl Sites {
    /// The innermost frame that is the user's own; failing that, one of a library. Runtimes and
    /// bindings are passed over.
    pub fn resolve(&mut self, definitions: &Definitions, id: SiteId) -> Option<Site> {
        let stack = self.stack(definitions, definitions.sites.get(&id)?);
        let mut path = Vec::new();
        self.add_native(&stack, Owner::User, &mut path);
        self.add_script(&stack, Owner::User, &mut path);
        if path.is_empty() {
            self.add_script(&stack, Owner::Library, &mut path);
        }
        if path.is_empty() {
            self.add_native(&stack, Owner::Library, &mut path);
        }
        let mut path = path.into_iter();
        let site = path.next()?;
        let callers = path.collect();
        Some(Site { callers, ..site })
    }

    /// The frames at an address of a module's file, from the innermost inlined one.
    pub fn locate(&mut self, module: &Module, address: u64) -> Vec<Site> {
        let module = self.owners.module(module);
        let module = &self.owners.modules[module];
        let frames = module.frames(address).into_iter();
        frames.map(|it| native(it, &module.path, address)).collect()
    }

    fn stack(&mut self, definitions: &Definitions, stack: &recording::Site) -> CallStack {
        // A deep stack is cut short, and may not reach the executable.
        let is_executable =
            |it: &Module| wrappers::role(&text::decode(&it.path)) == Role::Executable;
        let executables = definitions.modules.iter().filter(|it| is_executable(it.1));
        let executable = executables
            .min_by_key(|(id, _)| id.0)
            .map(|it| self.owners.module(it.1));
        let native = stack.frames.iter().map_while(|(module, return_address)| {
            let module = self.owners.module(definitions.modules.get(module)?);
            // The return address may already belong to the next line.
            (self.owners.modules[module].role != Role::Interpreter)
                .then_some((module, return_address.saturating_sub(1)))
        });
        let native = Vec::from_iter(native);
        let name = |id| definitions.name(id).map(text::decode);
        let script = Vec::from_iter(stack.script.iter().filter_map(|&(file, function, line)| {
            Some(Site {
                function: name(function)?,
                file: Some(name(file)?),
                line: (line > 0).then_some(line),
                ..Site::default()
            })
        }));
        let files = script.iter().rev().filter_map(|it| it.file.as_deref());
        CallStack {
            project: self.owners.project(executable, files),
            native,
            script,
        }
    }

    fn add_native(&mut self, stack: &CallStack, wanted: Owner, path: &mut Vec<Site>) {
        for &(module, address) in &stack.native {
            let owner = self.owners.of_module(module, stack.project);
            // Beyond the C library there is only the program's entry point.
            let is_libc = file_name(&self.owners.modules[module].path).starts_with("libc.");
            if path.len() > MAX_CALLERS || is_libc && !path.is_empty() {
                return;
            }
            if owner != wanted && owner != Owner::User {
                continue;
            }
            for frame in self.owners.modules[module].frames(address) {
                if self.owners.of_frame(&frame, owner, stack.project) == wanted {
                    extend(
                        path,
                        native(frame, &self.owners.modules[module].path, address),
                    );
                }
            }
        }
    }

    fn add_script(&mut self, stack: &CallStack, wanted: Owner, path: &mut Vec<Site>) {
        for site in &stack.script {
            let file = site.file.as_deref().unwrap_or_default();
            if self.owners.of_script(file, stack.project) == wanted {
                extend(path, site.clone());
            }
        }
    }
}

/// Adds the next frame outwards to a site and its callers.
pub(crate) fn extend(path: &mut Vec<Site>, site: Site) {
    let recurs = |it: &Site| (&it.function, &it.file) == (&site.function, &site.file);
    if path.len() <= MAX_CALLERS && !path.iter().any(recurs) {
        path.push(site);
    }
}

fn native(frame: Frame, module: &str, address: u64) -> Site {
    let address = format!("{}+{address:#x}", file_name(module));
    let (file, line) = frame.place.unzip();
    Site {
        function: frame
            .symbol
            .map_or_else(|| address.clone(), |it| plain_name(&it)),
        address: line.is_none().then_some(address),
        file,
        line,
        callers: Vec::new(),
    }
}

/// Demangled, and without the parameters or the hash that Rust appends.
pub(crate) fn plain_name(symbol: &str) -> String {
    let name = recording::demangle(symbol.as_bytes());
    if name == symbol {
        return name;
    }
    let path = wrappers::without_rust_hash(&name, "::h", "");
    path.unwrap_or_else(|| text::without_signature(&name))
        .into()
}
