//! Turns a recorded stack into the one place that the program's author would point to.

mod symbols;
mod wrappers;

use crate::text;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::fmt;
use std::path::Path;
use symbols::{Frame, Symbols};
use wavemeter_recording::reader::Definitions;
use wavemeter_recording::{self as recording, Module, NameId, SiteId};
use wrappers::Owner;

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
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = &self.function;
        match (&self.file, self.line, &self.address) {
            (Some(file), Some(line), _) => write!(f, "{function} ({}:{line})", file_name(file)),
            (.., Some(address)) if address != function => write!(f, "{function} ({address})"),
            _ => f.write_str(function),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Resolves the sites of any number of processes, reading each module at most once.
#[derive(Default)]
pub struct Sites {
    /// `None` for a file that is gone, or is not the one that ran.
    modules: FxHashMap<Module, Option<Symbols>>,
}

impl Sites {
    /// The innermost frame that is the user's own; failing that, one of an installed program or
    /// library. Runtimes and wrappers are passed over.
    pub fn resolve(&mut self, definitions: &Definitions, id: SiteId) -> Option<Site> {
        let stack = definitions.sites.get(&id)?;
        let script = |owner| script_site(definitions, stack, owner);
        self.native_site(definitions, stack, Owner::User)
            .or_else(|| script(Owner::User))
            .or_else(|| script(Owner::Installed))
            .or_else(|| self.native_site(definitions, stack, Owner::Installed))
    }

    fn native_site(
        &mut self,
        definitions: &Definitions,
        stack: &recording::Site,
        wanted: Owner,
    ) -> Option<Site> {
        for (module, return_address) in &stack.frames {
            let module = definitions.modules.get(module)?;
            let path = text::decode(&module.path);
            match wrappers::owner_of_module(&path) {
                // What lies further out is the interpreter's business.
                Owner::Interpreter => return None,
                owner if owner != wanted => continue,
                _ => {}
            }
            // The return address may already belong to the next line.
            let address = return_address.saturating_sub(1);
            let symbols = self.modules.entry(module.clone());
            let symbols = symbols.or_insert_with(|| Symbols::open(module, Path::new(&path)));
            let frames = symbols.as_ref().map(|symbols| symbols.frames(address));
            let mut frames = frames.unwrap_or_else(|| vec![Frame::default()]).into_iter();
            if let Some(frame) = frames.find(|frame| !wrappers::is_wrapper(frame)) {
                return Some(native(frame, format!("{}+{address:#x}", file_name(&path))));
            }
        }
        None
    }
}

fn native(frame: Frame, address: String) -> Site {
    let name = frame
        .symbol
        .map(|symbol| recording::demangle(symbol.as_bytes()));
    let (file, line) = frame.place.unzip();
    Site {
        function: name.map_or_else(|| address.clone(), |name| plain(&name).into()),
        address: line.is_none().then_some(address),
        file,
        line,
    }
}

/// Without the parameters, or the hash that Rust appends.
fn plain(name: &str) -> &str {
    let is_hash =
        |hash: &str| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    match name.rsplit_once("::h") {
        Some((path, hash)) if is_hash(hash) => path,
        _ => text::without_signature(name),
    }
}

fn script_site(definitions: &Definitions, stack: &recording::Site, wanted: Owner) -> Option<Site> {
    let name = |id: NameId| definitions.name(id).map(text::decode);
    // A deep stack is cut short, and then ends in some function.
    let outermost = stack.script.last();
    let outermost =
        outermost.filter(|(_, function, _)| name(*function).as_deref() == Some("<module>"));
    let outermost = outermost
        .and_then(|(file, ..)| name(*file))
        .unwrap_or_default();
    stack.script.iter().find_map(|&(file, function, line)| {
        let file =
            name(file).filter(|file| wrappers::owner_of_script(file, &outermost) == wanted)?;
        Some(Site {
            function: name(function)?,
            file: Some(file),
            line: (line > 0).then_some(line),
            address: None,
        })
    })
}
