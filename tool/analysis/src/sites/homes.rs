//! Which project or installation a file belongs to, by what lies in the directories above it.

use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

/// What only the top of an installation has: Spack's, conda's, a Python's, or any prefix.
const INSTALLATION: &[&str] = &[
    ".spack",
    "conda-meta",
    "pyvenv.cfg",
    "os.py",
    "lib/pkgconfig",
    "lib/cmake",
    "lib64/pkgconfig",
    "lib64/cmake",
    "share/man",
];
/// Python's own names for where packages are installed. These hold even if the files are gone.
const PYTHON_PACKAGES: &[&str] = &["site-packages", "dist-packages"];
/// A project that is not under version control reaches up as far as these do.
const BUILD_FILES: &[&str] = &[
    "CMakeLists.txt",
    "Makefile",
    "meson.build",
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
];
const LISTED_ENTRIES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Home {
    /// Equal for the files of one project or installation.
    id: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Installation,
    Repository,
    Sources,
}

#[derive(Default)]
pub struct Homes(FxHashMap<PathBuf, Option<Home>>);

impl Homes {
    /// `None` for a file that belongs to none.
    pub fn of(&mut self, file: &str) -> Option<Home> {
        // A compiler may name a source as `build/../src/main.c`.
        let mut directory = PathBuf::new();
        for part in Path::new(file)
            .parent()
            .filter(|it| it.has_root())?
            .iter()
            .take(64)
        {
            if part == ".." {
                directory.pop();
            } else {
                directory.push(part);
            }
        }
        self.of_directory(&directory)
    }

    fn of_directory(&mut self, directory: &Path) -> Option<Home> {
        if let Some(known) = self.0.get(directory) {
            return *known;
        }
        let outer = self.of_directory(directory.parent()?);
        let has = |names: &[&str]| names.iter().any(|name| directory.join(name).exists());
        let is_installation = || {
            // `pip install --target` leaves only each package's metadata.
            let entries = directory.read_dir().into_iter().flatten().flatten();
            let mut entries = entries.take(LISTED_ENTRIES);
            PYTHON_PACKAGES.iter().any(|name| directory.ends_with(name))
                || has(INSTALLATION)
                || entries.any(|it| it.file_name().as_encoded_bytes().ends_with(b".dist-info"))
        };
        let is_within_project = outer.is_some_and(|it| it.kind != Kind::Installation);
        let kind = match () {
            _ if has(&[".git"]) => Some(Kind::Repository),
            _ if has(BUILD_FILES) => (!is_within_project).then_some(Kind::Sources),
            _ => is_installation().then_some(Kind::Installation),
        };
        // A package may have been installed with its build files.
        let is_package = || {
            directory
                .iter()
                .any(|part| PYTHON_PACKAGES.iter().any(|it| part == *it))
        };
        let kind = kind.filter(|kind| *kind != Kind::Sources || !is_package());
        let id = self.0.len();
        let home = kind.map(|kind| Home { id, kind }).or(outer);
        self.0.insert(directory.into(), home);
        home
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_ends_where_another_or_an_installation_begins() {
        let top = tempfile::tempdir().unwrap();
        for file in [
            "app/.git/HEAD",
            "app/solver/CMakeLists.txt",
            "app/vendor/blas/.git",
            "app/env/pyvenv.cfg",
            "plain/Makefile",
            "plain/src/Makefile",
            "opt/lib/pkgconfig/blas.pc",
            "target/grad-1.dist-info/RECORD",
        ] {
            let path = top.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let mut homes = Homes::default();
        let mut home = |file| homes.of(top.path().join(file).to_str().unwrap());
        let app = home("app/main.c");
        assert_eq!(app.unwrap().kind, Kind::Repository);
        assert_eq!(home("app/solver/step.c"), app);
        assert_eq!(home("opt/../app/main.c"), app);
        assert_ne!(home("app/vendor/blas/gemm.c"), app);
        assert_eq!(home("plain/src/a.c"), home("plain/b.c"));
        assert_eq!(home("plain/b.c").unwrap().kind, Kind::Sources);
        for installed in [
            "app/env/bin/tool",
            "opt/lib/libblas.so",
            "target/grad/ops.py",
        ] {
            assert_eq!(home(installed).unwrap().kind, Kind::Installation);
        }
        assert_eq!(home("loose/script.py"), home("other.py"));
    }
}
