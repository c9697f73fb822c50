//! Builds a capture's program, and asks the compiler about its kernel's parameters.

use super::{Bench, Build, Parameter};
use crate::{includes, store};
use anyhow::{Context as _, Result, bail};
use std::ffi::{CStr, CString};
use std::ptr::null;
use wavemeter_capture::objects::created;
use wavemeter_capture::{Language, Unit, info, npy};
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Kernel, Owned, Program, Status, kind, next};

/// Options that only their own vendor's compiler takes.
const VENDORS_OWN: [&str; 5] = ["-cl-nv-", "-nv-", "-cl-amd-", "-cl-intel-", "-Wf,"];

/// OpenCL C's scalar types, with NumPy's names for them.
const SCALARS: [(&str, &str); 11] = [
    ("float", "<f4"),
    ("double", "<f8"),
    ("half", "<f2"),
    ("char", "|i1"),
    ("uchar", "|u1"),
    ("short", "<i2"),
    ("ushort", "<u2"),
    ("int", "<i4"),
    ("uint", "<u4"),
    ("long", "<i8"),
    ("ulong", "<u8"),
];

type Edit<'a> = &'a dyn Fn(Vec<u8>) -> Vec<u8>;

impl Bench {
    pub fn build(&self, build: &Build) -> Result<Owned<kind::Program>> {
        self.build_edited(build, &|source| source)
    }

    /// `edit` changes the source of the first unit.
    pub fn build_edited(&self, build: &Build, edit: Edit<'_>) -> Result<Owned<kind::Program>> {
        // Compilers disagree on how to quote a path, so the headers are found in `.`.
        std::env::set_current_dir(&build.directory)?;
        // Their caches may not notice that a header has changed, or that a line has moved.
        let mut sources = crc32fast::Hasher::new();
        for name in store::sources(&build.program) {
            sources.update(&includes::read_source(name.as_ref())?);
        }
        let ours = format!("-I . -DWAVEMETER_SOURCES={}", sources.finalize());
        let (device, cl, mut units) = (self.device, next(), Vec::new());
        for unit in &build.program.units {
            let program = self.create(
                unit,
                if units.is_empty() {
                    edit
                } else {
                    &|source| source
                },
            )?;
            let ours = if unit.language == Language::Source {
                &ours
            } else {
                ""
            };
            let options = self.options(&format!("{ours} {}", unit.options))?;
            let (handle, options, none) = (program.get(), options.as_c_str().into(), null());
            // SAFETY: the list has one device, and there is no header and no callback.
            self.check(handle, unsafe {
                match build.program.link_options {
                    None => cl.clBuildProgram(handle, 1, &device, options, none, none),
                    Some(_) => cl.clCompileProgram(
                        handle,
                        1,
                        &device,
                        options,
                        0,
                        null(),
                        null(),
                        none,
                        none,
                    ),
                }
            })?;
            units.push(program);
        }
        let Some(options) = &build.program.link_options else {
            return Ok(units.swap_remove(0));
        };
        let wants_names = build.program.units[0].options.ends_with(ARGUMENT_INFO);
        let link = |options: &str| {
            let (options, mut status) = (self.options(options)?, Status::CL_SUCCESS);
            let (options, inputs) = (options.as_c_str().into(), Owned::as_handles(&units));
            // SAFETY: the lists have the lengths given. A program that fails to link has a log.
            let linked = unsafe {
                let (count, inputs) = (inputs.len() as u32, inputs.as_ptr());
                let context = self.context.get();
                Owned::adopt(cl.clLinkProgram(
                    context,
                    1,
                    &device,
                    options,
                    count,
                    inputs,
                    null(),
                    null(),
                    &mut status,
                ))
            };
            self.check(linked.get(), status).map(|()| linked)
        };
        // PoCL keeps the parameters' names only if the linker is asked to, which others refuse.
        let named = wants_names.then(|| link(&format!("{options} {ARGUMENT_INFO}")).ok());
        named.flatten().map_or_else(|| link(options), Ok)
    }

    fn options(&self, options: &str) -> Result<CString> {
        let is_foreign = |word: &&str| {
            let is_ours = *word == "-nv-line-info";
            !self.is_original_device
                && !is_ours
                && VENDORS_OWN.iter().any(|it| word.starts_with(it))
        };
        let kept = options.split(' ').filter(|word| !is_foreign(word));
        Ok(CString::new(Vec::from_iter(kept).join(" ").trim())?)
    }

    fn create(&self, unit: &Unit, edit: Edit<'_>) -> Result<Owned<kind::Program>> {
        let mut bytes = std::fs::read(&unit.file)?;
        if unit.language == Language::Source {
            bytes = edit(includes::numbered(&unit.file, &bytes));
        }
        let (context, cl, data, size) = (
            self.context.get(),
            next(),
            bytes.as_ptr().cast(),
            bytes.len(),
        );
        // SAFETY: each list has one element, and each pointer the size that comes with it.
        unsafe {
            let program = created(|status| match unit.language {
                Language::Source => cl.clCreateProgramWithSource(context, 1, &data, &size, status),
                Language::Il => cl.clCreateProgramWithIL(context, data, size, status),
                Language::Binary => cl.clCreateProgramWithBinary(
                    context,
                    1,
                    &self.device,
                    &size,
                    &data,
                    null(),
                    status,
                ),
            });
            let program = program.with_context(|| {
                format!(
                    "this device does not take {}, which was captured without source on {}; give \
                     --device, or capture with the program's cache of binaries turned off",
                    unit.file, self.stored.capture.device
                )
            })?;
            for (id, value) in &unit.constants {
                let (size, value) = (value.len(), value.as_ptr().cast());
                cl.clSetProgramSpecializationConstant(program.get(), *id, size, value)
                    .check()?;
            }
            Ok(program)
        }
    }

    fn check(&self, program: Program<'_>, status: Status) -> Result<()> {
        if status.is_ok() {
            return Ok(());
        }
        let log = program.build_log(self.device).unwrap_or_default();
        let mut lines = log.lines().map(str::trim).filter(|line| !line.is_empty());
        match lines
            .clone()
            .find(|line| line.contains("error"))
            .or(lines.next())
        {
            Some(line) => bail!("it does not build: {line}"),
            None => bail!("it does not build: {status}"),
        }
    }

    pub fn describe(&self, build: Build) -> Result<Vec<Parameter>> {
        let build = build.with_options(ARGUMENT_INFO);
        let kernel = create_kernel(&self.build(&build)?, &self.stored.capture.kernel)?;
        let count = self.stored.capture.arguments.len() as u32;
        let parameters = (0..count).map(|position| parameter(kernel.get(), position));
        let mut parameters = parameters.collect::<Result<Vec<_>>>()?;

        let is_unknown =
            |it: &&mut Parameter| it.element == npy::BYTES && scalar(pointee(it)).is_none();
        let pointers = parameters
            .iter_mut()
            .filter(|it| it.type_name.ends_with('*'));
        let unknown = Vec::from_iter(pointers.filter(is_unknown));
        let probes = unknown
            .iter()
            .enumerate()
            .map(|(at, it)| type_probe(at, pointee(it)));
        let probes = String::from_iter(probes);
        let append = |source: Vec<u8>| [&source, probes.as_bytes()].concat();
        if let Some(Ok(program)) = (!probes.is_empty()).then(|| self.build_edited(&build, &append))
        {
            for (at, parameter) in unknown.into_iter().enumerate() {
                let probe = create_kernel(&program, &format!("wavemeter_type_{at}"));
                let size = |probe: Owned<kind::Kernel>| {
                    probe
                        .get()
                        .on_device::<[usize; 3]>(self.device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE)
                        .ok()
                };
                if let Some([code @ 2..=3, _, _]) = probe.ok().and_then(size) {
                    parameter.element = SCALARS[code - 2].1.into();
                }
            }
        }
        Ok(parameters)
    }
}

const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

pub fn create_kernel(program: &Owned<kind::Program>, name: &str) -> Result<Owned<kind::Kernel>> {
    let text = CString::new(name)?;
    // SAFETY: the program is alive, and the name is a C string.
    let kernel = unsafe {
        created(|status| next().clCreateKernel(program.get(), text.as_c_str().into(), status))
    };
    kernel.with_context(|| format!("it has no kernel called {name}"))
}

fn parameter(kernel: Kernel<'_>, position: u32) -> Result<Parameter> {
    let text = |name| -> Result<String> {
        let bytes = info!([u8], clGetKernelArgInfo(kernel, position, name))?;
        Ok(CStr::from_bytes_until_nul(&bytes)?.to_string_lossy().into())
    };
    let qualifiers = info!(
        u64,
        clGetKernelArgInfo(kernel, position, CL_KERNEL_ARG_TYPE_QUALIFIER)
    )?;
    let access = info!(
        u32,
        clGetKernelArgInfo(kernel, position, CL_KERNEL_ARG_ACCESS_QUALIFIER)
    )?;
    let type_name = text(CL_KERNEL_ARG_TYPE_NAME)?;
    let is_const = qualifiers & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0
        && type_name.ends_with('*')
        || access == CL_KERNEL_ARG_ACCESS_READ_ONLY && type_name.starts_with("image");
    let mut parameter = Parameter {
        name: text(CL_KERNEL_ARG_NAME)?,
        type_name: format!("{}{type_name}", if is_const { "const " } else { "" }),
        element: String::new(),
    };
    parameter.element = scalar(pointee(&parameter)).unwrap_or(npy::BYTES).into();
    Ok(parameter)
}

fn pointee(parameter: &Parameter) -> &str {
    parameter
        .type_name
        .trim_start_matches("const ")
        .trim_end_matches('*')
        .trim()
}

/// The element of a built-in scalar or vector type.
fn scalar(name: &str) -> Option<&'static str> {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    SCALARS
        .iter()
        .find(|(scalar, _)| *scalar == name)
        .map(|(_, element)| *element)
}

/// A kernel whose required group size is 2 if `name` is a typedef of floats, and 3 for doubles.
/// Only the compiler knows which of a source's conditional typedefs holds.
fn type_probe(number: usize, name: &str) -> String {
    let is = |scalar: &str| {
        let widths = ["", "2", "3", "4", "8", "16"];
        widths
            .map(|width| format!("__builtin_types_compatible_p({name}, {scalar}{width})"))
            .join("+")
    };
    format!(
        "\n#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n\
         __attribute__((reqd_work_group_size(1+{float}+2*({double}),1,1)))\n#else\n\
         __attribute__((reqd_work_group_size(1+{float},1,1)))\n#endif\n\
         __kernel void wavemeter_type_{number}(__global int *unused) {{}}\n",
        float = is("float"),
        double = is("double"),
    )
}
