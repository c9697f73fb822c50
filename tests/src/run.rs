//! Describes one run: `[wavemeter-sim --] [wavemeter run --] PROGRAM`.

use crate::process::TIME_LIMIT;
use crate::{Folder, Outcome, Running, artifact, library, paths, scratch};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::time::Duration;
use std::{env, fmt};

/// The subfolder that [`Run::profile`] records into.
pub(crate) const RECORDING: &str = "out";

/// The version of ROCm that runs over the simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    Trixie,
    Forky,
    /// The only one with AMD's own aqlprofile.
    Rocm7,
}

impl Stack {
    const ALL: [Self; 3] = [Self::Trixie, Self::Forky, Self::Rocm7];

    /// Whether the stack's OpenCL and HIP offer this simulated GPU.
    pub fn knows(self, gpu: &str) -> bool {
        match gpu {
            "gfx803" => self == Self::Trixie,
            "gfx950" => self == Self::Rocm7,
            "gfx1151" | "gfx1200" | "gfx1201" => self != Self::Trixie,
            _ => true,
        }
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Trixie => "trixie",
            Self::Forky => "forky",
            Self::Rocm7 => "rocm7",
        })
    }
}

/// Every stack, or those that `cargo xtask test` chose or found. [`Run::sim`] uses the first.
pub fn stacks() -> Vec<Stack> {
    let mut stacks = Stack::ALL.to_vec();
    if let Ok(chosen) = env::var("WAVEMETER_TEST_STACK") {
        stacks.retain(|stack| chosen.split(' ').any(|name| stack.to_string() == name));
        assert!(!stacks.is_empty(), "{chosen} is not trixie, forky or rocm7");
    }
    stacks
}

/// An executable with its first arguments. Any path or name converts into one.
#[derive(Clone, Debug)]
pub struct Program(Vec<OsString>);

impl<T: AsRef<OsStr>> From<T> for Program {
    fn from(executable: T) -> Self {
        Self(vec![executable.as_ref().to_owned()])
    }
}

/// A scenario of `tests/client`, named `module::function`.
pub fn client(scenario: &str) -> Program {
    Program(vec![artifact("wavemeter-client").into(), scenario.into()])
}

/// The `wavemeter` command, on a machine whose only OpenCL platform is PoCL.
pub fn wavemeter(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    Run::pocl(artifact("wavemeter")).args(args)
}

pub(crate) fn owned(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<OsString> {
    args.into_iter().map(|arg| arg.as_ref().into()).collect()
}

#[derive(Clone)]
struct Simulator {
    stack: Stack,
    args: Vec<OsString>,
}

#[derive(Clone)]
#[must_use = "nothing runs until `succeed`, `finish` or `spawn`"]
pub struct Run {
    simulator: Option<Simulator>,
    profile: Option<Vec<OsString>>,
    program: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    folder: Option<Folder>,
    limit: Duration,
}

impl Run {
    /// A program that needs no particular device.
    pub fn new(program: impl Into<Program>) -> Self {
        Self {
            simulator: None,
            profile: None,
            program: program.into().0,
            env: Vec::new(),
            folder: None,
            limit: TIME_LIMIT,
        }
        // Cargo points this at its build folder, which would hide a library that is not found.
        .env_remove("LD_LIBRARY_PATH")
    }

    /// A program whose only OpenCL platform is PoCL, which really executes kernels.
    pub fn pocl(program: impl Into<Program>) -> Self {
        Self::new(program)
            .env("OCL_ICD_VENDORS", paths::pocl_vendors())
            .env("POCL_CACHE_DIR", scratch("pocl-cache"))
    }

    /// A program whose only OpenCL platform is Mesa's rusticl, on its CPU device llvmpipe.
    pub fn rusticl(program: impl Into<Program>) -> Self {
        let vendors = paths::vendors_of("rusticl/libRusticlOpenCL.so.1", "cargo xtask setup");
        Self::new(program)
            .env("OCL_ICD_VENDORS", vendors)
            .env("LP_CL", "1")
            .env("RUSTICL_ENABLE", "llvmpipe")
    }

    /// A program whose only OpenCL platform is Intel's runtime for CPUs. Debian does not have it, so
    /// a test that uses it is marked `#[ignore]` and has `intel` in its name.
    pub fn intel(program: impl Into<Program>) -> Self {
        let library = "intel/lib/intel-ocl-cpu/libintelocl.so";
        Self::new(program).env(
            "OCL_ICD_VENDORS",
            paths::vendors_of(library, "cargo xtask intel"),
        )
    }

    /// The same for PoCL 7, and `pocl7` in the test's name.
    pub fn pocl7(program: impl Into<Program>) -> Self {
        let vendors = paths::vendors_of("pocl7/lib/libpocl.so.2", "cargo xtask pocl7");
        Self::pocl(program).env("OCL_ICD_VENDORS", vendors)
    }

    /// A program on AMD's runtimes over simulated `gpus`, such as `gfx90a` or `gfx90a,gfx1100`.
    pub fn sim(gpus: &str, program: impl Into<Program>) -> Self {
        let simulator = Some(Simulator {
            stack: stacks()[0],
            args: owned(["--gpu", gpus]),
        });
        Self {
            simulator,
            ..Self::new(program)
        }
    }

    pub fn stack(mut self, stack: Stack) -> Self {
        self.simulator().stack = stack;
        self
    }

    /// The library to load as aqlprofile, `stand-in` or `none`.
    pub fn aqlprofile(self, path: impl AsRef<OsStr>) -> Self {
        self.sim_args([OsStr::new("--aqlprofile"), path.as_ref()])
    }

    /// For what only the stand-in does, even on a stack that has AMD's aqlprofile.
    pub fn on_stand_in(self) -> Self {
        self.env("WAVEMETER_SIM_AQLPROFILE", "stand-in")
    }

    /// Makes the `nth` such call fail, from 1.
    pub fn failing(self, call: &str, nth: u64) -> Self {
        self.on_stand_in()
            .sim_args(["--fail", &format!("{call}:{nth}")])
    }

    /// Further flags of `wavemeter-sim`.
    pub fn sim_args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.simulator().args.extend(owned(args));
        self
    }

    fn simulator(&mut self) -> &mut Simulator {
        self.simulator.as_mut().expect("start from Run::sim")
    }

    /// Loads `libwavemeter.so` by hand: counter functions and plugins work, nothing is recorded.
    pub fn attached(self) -> Self {
        let library = library();
        self.env("LD_PRELOAD", &library)
            .env("OPENCL_LAYERS", &library)
            .env("HSA_TOOLS_LIB", format!("\"{}\"", library.display()))
            .env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1")
    }

    /// Runs under `wavemeter run -d out`.
    pub fn traced(self) -> Self {
        self.profile([""; 0])
    }

    /// Runs under `wavemeter run -d out FLAGS`.
    pub fn profile(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.profile.get_or_insert_default().extend(owned(flags));
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.program.extend(owned(args));
        self
    }

    /// Sets a variable for the outermost process.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.env.push((name.into(), None));
        self
    }

    /// Works in `folder` instead of a new one.
    pub fn in_folder(mut self, folder: &Folder) -> Self {
        self.folder = Some(folder.clone());
        self
    }

    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Runs to the end, and fails the test unless the exit status is 0.
    #[track_caller]
    pub fn succeed(self) -> Outcome {
        let outcome = self.finish();
        outcome.assert_code(0);
        outcome
    }

    /// Runs to the end, whatever the exit status.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.spawn().finish()
    }

    /// Finishes a simulated run, and gives the simulator's counts of calls and live objects.
    pub fn summarised(self) -> (Outcome, HashMap<String, String>) {
        let outcome = self.sim_args(["--summary", "summary"]).finish();
        let text = outcome.folder.read("summary");
        let rows = text.lines().filter_map(|line| line.split_once(' '));
        let summary = rows.map(|(key, value)| (key.into(), value.into()));
        (outcome, summary.collect())
    }

    pub fn spawn(self) -> Running {
        let mut words: Vec<OsString> = Vec::new();
        if let Some(Simulator { stack, args }) = self.simulator {
            words.push(artifact("wavemeter-sim").into());
            words.extend([owned(["--stack", &stack.to_string()]), args].concat());
            words.push("--".into());
        }
        if let Some(flags) = self.profile {
            words.push(artifact("wavemeter").into());
            words.extend([owned(["run", "-d", RECORDING]), flags].concat());
            words.push("--".into());
        }
        words.extend(self.program);

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        for (name, value) in self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Running::start(command, self.folder.unwrap_or_default(), self.limit)
    }
}
