//! Programs: what each was built from, which tells kernels of one name apart and repeated builds
//! from new ones.

use super::Tracer;
use super::hook::{Around, hook};
use super::includes::Includes;
use crate::trace::build_log::{cut, first_error};
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use wavemeter_locks::{RwLock, rank};
use wavemeter_opencl::{Device, Opaque, Program, Status, Text, list};

/// By handle. An entry stays until the address means another program, since kernels keep their
/// program alive after its last release.
#[derive(Default)]
pub struct Programs(RwLock<rank::Programs, FxHashMap<usize, Hashes>>);

/// The same in every run, and 0 where we did not see the program being made.
#[derive(Clone, Default)]
struct Hashes {
    contents: u64,
    includes: Arc<Includes>,
    /// With the options of the latest build.
    built: u64,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Programs {
    /// As in [`wavemeter_recording::Shape::program`].
    pub fn identity(&self, program: Program<'_>) -> u64 {
        let programs = self.0.read();
        programs.get(&program.id()).map_or(0, |hashes| hashes.built)
    }

    fn get(&self, program: Program<'_>) -> Hashes {
        self.0
            .read()
            .get(&program.id())
            .cloned()
            .unwrap_or_default()
    }

    fn set(&self, program: Program<'_>, contents: u64, built: u64) {
        let mut programs = self.0.write();
        let hashes = programs.entry(program.id()).or_default();
        (hashes.contents, hashes.built) = (contents, built);
    }

    /// However the contents are split into `parts`, they have one hash.
    fn created<'a>(&self, program: Program<'_>, parts: impl Iterator<Item = &'a [u8]>) {
        let mut hasher = DefaultHasher::new();
        parts.for_each(|part| hasher.write(part));
        let (contents, built, includes) = (hasher.finish(), hasher.finish(), Arc::default());
        (self.0.write()).insert(
            program.id(),
            Hashes {
                contents,
                includes,
                built,
            },
        );
    }

    fn created_from_source(&self, program: Program<'_>, source: &[u8]) {
        self.created(program, [source].into_iter());
        let includes = Arc::new(Includes::of(source));
        self.0.write().entry(program.id()).or_default().includes = includes;
    }
}

/// # Safety
/// `data` is null or has `length` bytes.
unsafe fn bytes<'a>(data: Opaque, length: usize) -> &'a [u8] {
    match data.is_null() {
        true => &[],
        // SAFETY: the caller's promise.
        false => unsafe { std::slice::from_raw_parts(data.cast(), length) },
    }
}

hook!(clCreateProgramWithSource => {
    class: Build,
    // SAFETY: the runtime has read the same strings. One without a length ends in a 0.
    after: |call, around, _, outcome| unsafe {
        if outcome.status().is_ok() {
            let strings = list(call.count, call.strings).unwrap_or_default();
            let lengths = list(call.count, call.lengths).unwrap_or_default();
            let parts = strings.iter().enumerate().map(|(at, &text)| match lengths.get(at) {
                None | Some(0) if !text.is_null() => CStr::from_ptr(text.cast()).to_bytes(),
                length => bytes(text, length.copied().unwrap_or(0)),
            });
            around.tracer.programs.created_from_source(outcome.output, &Vec::from_iter(parts).concat());
        }
    },
});

hook!(clCreateProgramWithBinary => {
    class: Build,
    // SAFETY: the runtime has read the same binaries.
    after: |call, around, _, outcome| unsafe {
        if outcome.status().is_ok() {
            let binaries = list(call.num_devices, call.binaries).unwrap_or_default();
            let lengths = list(call.num_devices, call.lengths).unwrap_or_default();
            let parts = binaries.iter().zip(lengths).map(|(data, length)| bytes(*data, *length));
            around.tracer.programs.created(outcome.output, parts);
        }
    },
});

hook!(clCreateProgramWithIL, clCreateProgramWithILKHR => {
    class: Build,
    after: |call, around, _, outcome| {
        if outcome.status().is_ok() {
            // SAFETY: the runtime has read the same bytes.
            let module = unsafe { bytes(call.il, call.length) };
            around.tracer.programs.created(outcome.output, [module].into_iter());
        }
    },
});

hook!(clCreateProgramWithBuiltInKernels => {
    class: Build,
    after: |call, around, _, outcome| {
        if outcome.status().is_ok() {
            let names = call.kernel_names.get().map(CStr::to_bytes);
            around.tracer.programs.created(outcome.output, names.into_iter());
        }
    },
});

hook!(clSetProgramSpecializationConstant => {
    after: |call, around, _, outcome| {
        if outcome.output.is_ok() {
            // SAFETY: the runtime has read the same bytes.
            let value = unsafe { bytes(call.spec_value, call.spec_size) };
            let programs = &around.tracer.programs;
            let Hashes { contents, built, .. } = programs.get(call.program);
            programs.set(call.program, hash((contents, call.spec_id, value)), built);
        }
    },
});

hook!(clBuildProgram => {
    class: Build,
    after: |call, around, _, outcome| {
        // SAFETY: the program's own list.
        let devices = unsafe { list(call.num_devices, call.device_list) };
        let contents = around.tracer.programs.get(call.program).contents;
        let build = Build { program: call.program, devices, options: call.options, contents, inputs: None };
        build.record(around, outcome.output);
    },
});

hook!(clCompileProgram => {
    class: Build,
    after: |call, around, _, outcome| {
        // SAFETY: the program's own lists.
        let (devices, inputs) = unsafe {
            (list(call.num_devices, call.device_list), list(call.num_input_headers, call.input_headers))
        };
        let contents = around.tracer.programs.get(call.program).contents;
        let build = Build { program: call.program, devices, options: call.options, contents, inputs };
        build.record(around, outcome.output);
    },
});

hook!(clLinkProgram => {
    class: Build,
    after: |call, around, _, outcome| {
        // SAFETY: the program's own lists.
        let (devices, inputs) = unsafe {
            (list(call.num_devices, call.device_list), list(call.num_input_programs, call.input_programs))
        };
        around.tracer.programs.created(outcome.output, std::iter::empty());
        let contents = hash("linked");
        let build = Build { program: outcome.output, devices, options: call.options, contents, inputs };
        build.record(around, outcome.status());
    },
});

struct Build<'a> {
    program: Program<'a>,
    /// Empty for all of the program's.
    devices: Option<&'a [Device<'a>]>,
    options: Text<'a>,
    contents: u64,
    /// Headers, or what is linked.
    inputs: Option<&'a [Program<'a>]>,
}

impl Build<'_> {
    fn record(&self, around: &mut Around<'_>, status: Status) {
        let has_log = matches!(
            status,
            Status::CL_BUILD_PROGRAM_FAILURE
                | Status::CL_COMPILE_PROGRAM_FAILURE
                | Status::CL_LINK_PROGRAM_FAILURE
        );
        let options = self.options.get().unwrap_or_default().to_string_lossy();
        let shown = wavemeter_recording::secrets::mask(options.trim());
        // After any other error, the handles may be what was wrong.
        if !status.is_ok() && !has_log {
            return around.note(cut(&shown));
        }
        let identity = self.identify(around.tracer, options.trim());
        let Some(record) = &mut around.record else {
            return;
        };
        let devices = match self.devices {
            Some(named @ [_, ..]) => named.to_vec(),
            _ => self.program.devices().unwrap_or_default(),
        };
        record.detail.subject = identity;
        if let [only] = devices[..] {
            record.detail.device = around.tracer.device(only).id;
        }
        let logs = devices.iter().filter(|_| has_log);
        let log = String::from_iter(logs.flat_map(|device| self.program.build_log(*device)));
        around.note(cut(if has_log { first_error(&log) } else { &shown }));
    }

    /// 0 if an equal build might yet give another program.
    fn identify(&self, tracer: &Tracer, options: &str) -> u64 {
        let inputs = self.inputs.unwrap_or_default().iter();
        let inputs = Vec::from_iter(inputs.map(|input| tracer.programs.identity(*input)));
        let is_known = self.contents != 0 && !inputs.contains(&0);
        let built = is_known.then(|| hash((self.contents, options, inputs)));
        let _uncancelled = wavemeter_locks::Uncancelled::begin();
        let (files, is_whole) = tracer.programs.get(self.program).includes.hash(options);
        let built = built.map_or(0, |built| files.map_or(built, |files| hash((built, files))));
        tracer.programs.set(self.program, self.contents, built);
        if is_whole { built } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_has_one_hash_however_it_is_split() {
        let hash_of = |parts: &[&str]| {
            let programs = Programs::default();
            programs.created(Program::NULL, parts.iter().map(|part| part.as_bytes()));
            programs.identity(Program::NULL)
        };
        assert_eq!(
            hash_of(&["kernel void", " f() {}"]),
            hash_of(&["kernel void f() {}"])
        );
        assert_ne!(
            hash_of(&["kernel void g() {}"]),
            hash_of(&["kernel void f() {}"])
        );
    }
}
