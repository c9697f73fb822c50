//! Turns what the library left in the staging directory into a capture.

use crate::compare::{Comparison, Outputs};
use crate::includes::{Gathered, Search};
use crate::store::{self, Stored, plain_name};
use crate::worker::{Build, Parameter, Request, Setup, Worker};
use anyhow::{Result, bail};
use std::fs;
use std::io::Write;
use std::path::Path;
use wavemeter_capture::staging::{ANSWER, LAUNCH, PROGRAMS, Recipe, Staged};
use wavemeter_capture::{Language, Program, Storage, Value, npy};
use wavemeter_opencl::sys::*;

/// Completes the capture in `staging`, and replays it once to say whether its outputs match.
pub fn assemble(staging: &Path, staged: Staged) -> Result<(Stored, Comparison)> {
    let (directory, capture) = (staging.join(LAUNCH), staged.capture);
    let mut stored = Stored { directory, capture };
    fs::remove_file(stored.directory.join(ANSWER))?;
    stored.capture.program = gather(&stored, staged.recipe, &staging.join(PROGRAMS))?;
    stored.write_manifest()?;

    let kernel = stored.capture.kernel.clone();
    let new_worker = |stored: &Stored| Worker::new(Setup::of(stored, None));
    // A program that does not build here is reported by the replay below.
    let describe = Request::Describe(Build::original(&stored));
    let parameters: Vec<Parameter> = new_worker(&stored).ask(describe).unwrap_or_default();
    let arguments = stored.capture.arguments.iter_mut().enumerate();
    for ((position, argument), parameter) in arguments.zip(&parameters) {
        (argument.name, argument.type_name) = (parameter.name.clone(), parameter.type_name.clone());
        let is_value =
            matches!(&argument.value, Value::Bytes { bytes } if bytes.iter().any(|it| *it != 0));
        if is_value
            && (parameter.type_name.ends_with('*') || parameter.type_name.starts_with("image"))
        {
            bail!(
                "cannot capture {kernel}: argument {position} is memory that an extension created"
            );
        }
    }
    name_memory(&mut stored, &parameters)?;
    stored.capture.checksums = stored.checksums()?.into_iter().collect();
    stored.write_manifest()?;

    let replayed = new_worker(&stored).ask(Request::Verify);
    let replayed = replayed.unwrap_or_else(Comparison::failed);
    if staged.has_variables && !replayed.agrees() && replayed.outputs != Outputs::Failed {
        bail!(
            "cannot capture {kernel}: it depends on variables at program scope, which OpenCL \
             cannot save or restore. Pass them in a buffer"
        );
    }
    Ok((stored, replayed))
}

/// Writes the program's files, and gives the program with their new names.
fn gather(stored: &Stored, recipe: Recipe, staged: &Path) -> Result<Program> {
    let (mut program, originals) = (recipe.program, stored.originals());
    let name = regex_lite::escape(&stored.capture.kernel);
    let definition = regex_lite::Regex::new(&format!(r"\b{name}\s*\([^;]*\{{"))?;
    program.units.sort_by_cached_key(|unit| {
        let text = fs::read(staged.join(&unit.file)).unwrap_or_default();
        !definition.is_match(&String::from_utf8_lossy(&text))
    });
    fs::create_dir(&originals)?;
    let mut gathered = Gathered::new(&originals);
    for (position, unit) in program.units.iter_mut().enumerate() {
        let ending = match unit.language {
            Language::Source => "cl",
            Language::Il => "spv",
            Language::Binary => "bin",
        };
        let path = staged.join(&unit.file);
        unit.file = match position {
            0 => format!("kernel.{ending}"),
            _ => format!("unit-{position}.{ending}"),
        };
        if unit.language == Language::Source {
            let mut search = Search::new(&unit.options, &recipe.directory);
            let named = recipe.named_headers.iter();
            search.named = named
                .map(|(name, file)| (name.clone(), staged.join(file)))
                .collect();
            gathered.add(&unit.file, &path, &search)?;
        } else {
            fs::copy(path, originals.join(&unit.file))?;
        }
    }
    program.headers = gathered.headers.into_iter().map(|(name, _)| name).collect();
    for name in store::sources(&program) {
        fs::copy(originals.join(name), stored.directory.join(name))?;
    }
    Ok(program)
}

/// Names each memory file after its first argument, and gives it that argument's element type.
fn name_memory(stored: &mut Stored, parameters: &[Parameter]) -> Result<()> {
    let capture = &mut stored.capture;
    for (at, memory) in capture.memory.iter_mut().enumerate() {
        let mut arguments = capture.arguments.iter();
        let position = arguments
            .position(|it| matches!(it.value, Value::Memory { memory, .. } if memory == at));
        let parameter = position.and_then(|position| parameters.get(position));
        let name = match (position, parameter) {
            (_, Some(parameter)) if !parameter.name.is_empty() => plain_name(&parameter.name),
            (Some(position), _) => format!("argument-{position}"),
            (None, _) => format!("svm-{at}"),
        };
        let element = match memory.storage {
            Storage::Image(image) => channel_element(image.channel_type),
            _ => parameter.map_or(npy::BYTES, |it| &it.element),
        };
        if npy::element_size(element).is_some_and(|size| memory.size % size == 0) {
            memory.element = element.into();
        }
        let files = [Some(&mut memory.before), memory.after.as_mut()];
        for (file, ending) in files.into_iter().flatten().zip(["npy", "after.npy"]) {
            let staged = stored
                .directory
                .join(std::mem::replace(file, format!("{name}.{ending}")));
            let header = npy::header(&memory.element, memory.size);
            fs::OpenOptions::new()
                .write(true)
                .open(&staged)?
                .write_all(&header)?;
            fs::rename(staged, stored.directory.join(file))?;
        }
    }
    Ok(())
}

fn channel_element(channel_type: u32) -> &'static str {
    match channel_type {
        CL_SNORM_INT8 | CL_SIGNED_INT8 => "|i1",
        CL_SNORM_INT16 | CL_SIGNED_INT16 => "<i2",
        CL_UNORM_INT16 | CL_UNSIGNED_INT16 => "<u2",
        CL_SIGNED_INT32 => "<i4",
        CL_UNSIGNED_INT32 => "<u4",
        CL_HALF_FLOAT => "<f2",
        CL_FLOAT => "<f4",
        _ => npy::BYTES,
    }
}
