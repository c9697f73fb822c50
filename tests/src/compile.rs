//! Builds the C and C++ clients of `tests/programs`.

use crate::{Run, repository, scratch, tool};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{fs, process};

/// Builds `tests/programs/SOURCE` against the OpenCL loader.
pub fn c_program(source: &str) -> PathBuf {
    Compile::new(source).args(["-lOpenCL"]).program()
}

/// One compiler call, with warnings as errors and the project's headers in reach.
/// Equal calls are made once in a test run, however many tests ask.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Compile {
    compiler: PathBuf,
    source: PathBuf,
    args: Vec<OsString>,
}

impl Compile {
    /// `source` is absolute or relative to `tests/programs`; its ending selects C or C++.
    pub fn new(source: impl AsRef<Path>) -> Self {
        let source = repository("tests/programs").join(source);
        let is_c = source.extension().is_some_and(|ending| ending == "c");
        Self {
            compiler: if is_c { "cc" } else { "c++" }.into(),
            source,
            args: Vec::new(),
        }
    }

    pub fn compiler(mut self, name: &str) -> Self {
        self.compiler = tool(name);
        self
    }

    /// Further flags, sources and libraries; they follow the source on the command line.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(crate::run::owned(args));
        self
    }

    pub fn program(self) -> PathBuf {
        self.once("")
    }

    /// A shared library, named after the source: `x.c` gives `x.so`.
    pub fn library(self) -> PathBuf {
        self.args(["-shared", "-fPIC"]).once("so")
    }

    fn once(self, ending: &str) -> PathBuf {
        type Built = HashMap<Compile, Arc<OnceLock<PathBuf>>>;
        static BUILT: LazyLock<parking_lot::Mutex<Built>> = LazyLock::new(Default::default);
        let slot = Arc::clone(BUILT.lock().entry(self.clone()).or_default());
        slot.get_or_init(|| self.build(ending)).clone()
    }

    fn build(&self, ending: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let folder = scratch(&format!("programs/{:016x}", hasher.finish()));
        // Another test process may be running the last build, so replace it in one step.
        let partial = folder.join(format!("partial-{}", process::id()));
        Run::new(&self.compiler)
            .args(["-O1", "-g", "-pthread", "-Wall", "-Wextra", "-Werror", "-I"])
            .args([&repository("include"), &self.source])
            .args(&self.args)
            .arg("-o")
            .arg(&partial)
            .succeed();
        let name = self.source.file_name().expect("a source is a file");
        let output = folder.join(name).with_extension(ending);
        fs::rename(partial, &output).expect("the compiler wrote its output");
        output
    }
}
