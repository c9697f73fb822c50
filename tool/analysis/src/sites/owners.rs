//! Names each frame and says whose code it is. Call sites and host samples both go by this.
//!
//! The user's project is where the executable, the source of its `main`, and the outermost script
//! lie. Code is the user's if it lies there too, or belongs to no other project or installation.

use super::homes::{Home, Homes, Kind};
use super::symbols::{Frame, Symbols};
use super::wrappers::{self, Role};
use crate::text;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::path::Path;
use wavemeter_recording::Module;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    User,
    Library,
    /// A runtime, a loader, a language's own library or a binding.
    Runtime,
}

/// What is known of the user's project in one stack.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Project {
    /// Of the executable, of the source of `main`, and of the outermost script.
    homes: [Option<Home>; 3],
    /// The user builds with lines, so a library without them is someone else's.
    has_lines: bool,
    /// The sources are on this machine, so one that is not is someone else's.
    has_sources: bool,
    /// The program is a text, as with `python -c`. Libraries give `exec` texts of the same name.
    is_text: bool,
}

pub struct KnownModule {
    module: Module,
    pub path: String,
    pub role: Role,
    /// `None` for a file that is gone, or is not the one that ran.
    symbols: OnceCell<Option<Symbols>>,
    project: Option<Project>,
}

impl KnownModule {
    pub fn symbols(&self) -> Option<&Symbols> {
        let open = || Symbols::open(&self.module, Path::new(&self.path));
        self.symbols.get_or_init(open).as_ref()
    }

    /// The frames at `address`, with their lines. There is at least one.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let frames = self.symbols().map(|symbols| symbols.frames(address));
        frames.unwrap_or_else(|| vec![Frame::default()])
    }
}

/// Resolves the frames of any number of processes, reading each module at most once.
#[derive(Default)]
pub struct Owners {
    pub modules: Vec<KnownModule>,
    positions: FxHashMap<Module, usize>,
    homes: Homes,
    scripts: FxHashMap<String, Option<Home>>,
}

impl Owners {
    /// A position in [`Self::modules`].
    pub fn module(&mut self, module: &Module) -> usize {
        if let Some(known) = self.positions.get(module) {
            return *known;
        }
        let path = text::decode(&module.path);
        self.positions.insert(module.clone(), self.modules.len());
        self.modules.push(KnownModule {
            module: module.clone(),
            role: wrappers::role(&path),
            path,
            symbols: OnceCell::new(),
            project: None,
        });
        self.modules.len() - 1
    }

    /// `scripts` are the files of the stack's Python frames, from the outermost.
    pub fn project<'a>(
        &mut self,
        executable: Option<usize>,
        scripts: impl Iterator<Item = &'a str>,
    ) -> Project {
        let mut project = executable.map_or_else(Project::default, |it| self.project_of(it));
        let mut scripts = scripts.peekable();
        project.is_text = scripts.peek().is_some_and(|file| is_text(file));
        let mut homes = scripts
            .filter(|file| !file.starts_with('<'))
            .map(|it| self.script_home(it));
        let is_installed =
            |home: &Option<Home>| home.is_some_and(|it| it.kind == Kind::Installation);
        project.homes[2] = homes.find(|home| !is_installed(home)).flatten();
        project
    }

    fn project_of(&mut self, executable: usize) -> Project {
        let known = &mut self.modules[executable];
        let project = known.project.unwrap_or_else(|| {
            let source = known.symbols().and_then(Symbols::main_source);
            let source_home = source.as_ref().and_then(|it| self.homes.of(it));
            Project {
                homes: [self.homes.of(&known.path), source_home, None],
                has_lines: known.symbols().is_some_and(|it| it.has_lines),
                has_sources: source.is_none_or(|it| Path::new(&it).exists()),
                is_text: false,
            }
        });
        *known.project.insert(project)
    }

    fn script_home(&mut self, file: &str) -> Option<Home> {
        let known = self.scripts.get(file).copied();
        known.unwrap_or_else(|| {
            *self
                .scripts
                .entry(file.into())
                .or_insert(self.homes.of(file))
        })
    }

    pub fn of_script(&mut self, file: &str, project: Project) -> Owner {
        match () {
            _ if project.is_text && is_text(file) => Owner::User,
            _ if wrappers::is_wrapper_script(file) => Owner::Runtime,
            _ => project.owner(self.script_home(file)),
        }
    }

    /// Whose a module is, as far as that shows without its lines. Those are slow to read.
    pub fn of_module(&mut self, module: usize, project: Project) -> Owner {
        let known = &self.modules[module];
        let has_lines = || known.symbols().is_none_or(|it| it.has_lines);
        match known.role {
            Role::Executable => Owner::User,
            Role::Library => match project.owner(self.homes.of(&known.path)) {
                Owner::User if project.has_lines && !has_lines() => Owner::Library,
                owner => owner,
            },
            _ => Owner::Runtime,
        }
    }

    /// Whose a frame is, in a module of `owner`'s. A header's code is compiled into its user's.
    pub fn of_frame(&mut self, frame: &Frame, owner: Owner, project: Project) -> Owner {
        if frame.symbol.as_deref().is_some_and(wrappers::is_wrapper) {
            return Owner::Runtime;
        }
        let Some((file, _)) = frame.place.as_ref().filter(|_| owner == Owner::User) else {
            return owner;
        };
        let path = Path::new(file);
        match self.homes.of(file) {
            None if project.has_sources && path.has_root() && !path.exists() => Owner::Library,
            home => project.owner(home),
        }
    }
}

impl Project {
    fn owner(self, home: Option<Home>) -> Owner {
        match home.is_none() || self.homes.contains(&home) {
            true => Owner::User,
            false => Owner::Library,
        }
    }
}

fn is_text(file: &str) -> bool {
    matches!(file, "<string>" | "<stdin>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_from_a_string_is_the_users_only_where_the_script_began_in_one() {
        let mut owners = Owners::default();
        for (outermost, owner) in [("<string>", Owner::User), ("train.py", Owner::Runtime)] {
            let project = owners.project(None, [outermost].into_iter());
            assert_eq!(owners.of_script("<string>", project), owner);
        }
    }
}
