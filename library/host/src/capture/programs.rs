//! What each program was built from. Sources go to the staging directory as they are given.

use super::Shadow;
use super::regions::Refusal;
use super::shims::{bytes, shims};
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use wavemeter_capture::staging::{PROGRAMS, Recipe};
use wavemeter_capture::{Language, Unit, info, objects};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Device, Opaque, Program, Text, list};

/// By handle. An entry stays until the address means another program, since kernels keep their
/// program alive. A program that is known only as a binary has none.
#[derive(Default)]
pub struct Programs(Mutex<rank::Shadows, FxHashMap<usize, Followed>>);

#[derive(Clone)]
struct Followed {
    recipe: Recipe,
    /// It was made from a binary of this recipe, so building it again changes nothing.
    is_built: bool,
}

fn hash(contents: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(contents);
    format!("{:016x}", hasher.finish())
}

fn text(text: Text<'_>) -> String {
    text.get().unwrap_or_default().to_string_lossy().into()
}

impl Shadow {
    /// How to build `program` again: from its source or IL if we saw that, or else its binary.
    pub(super) fn recipe(
        &self,
        program: Program<'_>,
        device: Device<'_>,
    ) -> Result<Recipe, Refusal> {
        if let Some(followed) = self.followed(program) {
            return Ok(followed.recipe);
        }
        let binary = objects::binary(program, device).unwrap_or_default();
        if binary.is_empty() {
            return Err("it is a built-in kernel, or its runtime gives no binary".into());
        }
        let recipe = self.new_recipe(Language::Binary, &binary);
        let mut recipe = recipe.ok_or("its binary could not be written; the disk may be full")?;
        let options = info!(
            [u8],
            clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS)
        );
        let options = options.unwrap_or_default();
        let options = CStr::from_bytes_until_nul(&options).unwrap_or_default();
        recipe.program.units[0].options = text(options.into());
        Ok(recipe)
    }

    /// False only if all of the program is source without includes, and lacks `word`.
    pub(super) fn may_mention(&self, recipe: &Recipe, word: &str) -> bool {
        recipe.program.units.iter().any(|unit| {
            let source = self
                .stored(&unit.file)
                .filter(|_| unit.language == Language::Source);
            let source = source.and_then(|path| fs::read_to_string(path).ok());
            source.is_none_or(|source| source.contains(word) || source.contains("include"))
        })
    }

    fn stored(&self, name: &str) -> Option<PathBuf> {
        Some(self.staging.as_ref()?.join(PROGRAMS).join(name))
    }

    /// Other threads and processes may be storing or reading the same file.
    fn store(&self, name: &str, contents: &[u8]) -> Option<()> {
        let partial = self.stored(&format!("partial-{}", crate::os::thread_id()))?;
        fs::write(&partial, contents).ok()?;
        fs::rename(partial, self.stored(name)?).ok()
    }

    fn new_recipe(&self, language: Language, contents: &[u8]) -> Option<Recipe> {
        let (file, mut recipe) = (hash(contents), Recipe::default());
        self.store(&file, contents)?;
        recipe.program.units.push(Unit {
            file,
            language,
            options: String::new(),
            constants: Vec::new(),
        });
        Some(recipe)
    }

    fn followed(&self, program: Program<'_>) -> Option<Followed> {
        self.programs.0.lock().get(&program.id()).cloned()
    }

    fn follow(&self, program: Program<'_>, recipe: Option<Recipe>, is_built: bool) {
        let mut programs = self.programs.0.lock();
        match recipe {
            Some(recipe) => programs.insert(program.id(), Followed { recipe, is_built }),
            None => programs.remove(&program.id()),
        };
    }

    fn change(&self, program: Program<'_>, change: impl FnOnce(&mut Recipe)) {
        let mut programs = self.programs.0.lock();
        if let Some(followed) = programs.get_mut(&program.id()).filter(|it| !it.is_built) {
            change(&mut followed.recipe);
        }
    }

    fn built(&self, program: Program<'_>, options: Text<'_>, headers: Vec<(String, String)>) {
        let directory = std::env::current_dir().unwrap_or_default();
        self.change(program, |recipe| {
            recipe.program.units[0].options = text(options);
            recipe.directory = directory.to_string_lossy().into_owned().into();
            recipe.named_headers = headers;
        });
    }

    fn linked(&self, inputs: &[Program<'_>], options: Text<'_>) -> Option<Recipe> {
        let mut linked = Recipe::default();
        for input in inputs {
            let recipe = self.followed(*input)?.recipe;
            linked.program.units.extend(recipe.program.units);
            linked.named_headers.extend(recipe.named_headers);
            linked.directory = recipe.directory;
        }
        linked.program.link_options = Some(text(options));
        Some(linked)
    }

    /// Notes the recipe of each binary that the program has read out, in case it comes back.
    ///
    /// # Safety
    /// `binaries` is the runtime's answer to `CL_PROGRAM_BINARIES`.
    unsafe fn exported(&self, program: Program<'_>, binaries: *const Opaque) -> Option<()> {
        let recipe = serde_json::to_vec(&self.followed(program)?.recipe).ok()?;
        let sizes = info!([usize], clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES)).ok()?;
        // SAFETY: there is a pointer for each size, and it is null or has that many bytes.
        unsafe {
            for (binary, size) in list(sizes.len() as u32, binaries)?.iter().zip(sizes) {
                self.store(&(hash(bytes(*binary, size)) + ".json"), &recipe)?;
            }
        }
        Some(())
    }

    fn recall(&self, binary: &[u8]) -> Option<Recipe> {
        let recipe = fs::read(self.stored(&(hash(binary) + ".json"))?);
        serde_json::from_slice(&recipe.ok()?).ok()
    }
}

// In each of these, the runtime has just read the same arguments.
shims! {
    // SAFETY: a string without a length ends in a 0.
    clCreateProgramWithSource => after |shadow, call, program| unsafe {
        let lengths = list(call.count, call.lengths).unwrap_or_default();
        let strings = list(call.count, call.strings).unwrap_or_default().iter().enumerate();
        let parts = strings.map(|(at, &string)| match lengths.get(at) {
            None | Some(0) if !string.is_null() => CStr::from_ptr(string.cast()).to_bytes(),
            length => bytes(string, length.copied().unwrap_or(0)),
        });
        let mut source = Vec::from_iter(parts).concat();
        // Some programs count the terminator in the length.
        source.retain(|byte| *byte != 0);
        shadow.follow(program, shadow.new_recipe(Language::Source, &source), false)
    };
    clCreateProgramWithIL => after |shadow, call, program| {
        // SAFETY: see above.
        let module = unsafe { bytes(call.il, call.length) };
        shadow.follow(program, shadow.new_recipe(Language::Il, module), false)
    };
    clCreateProgramWithBinary => after |shadow, call, program| {
        // SAFETY: see above. A call without a device has failed.
        let binary = unsafe { bytes(*call.binaries, *call.lengths) };
        shadow.follow(program, shadow.recall(binary), true)
    };
    clCreateProgramWithBuiltInKernels => after |shadow, _, program| shadow.follow(program, None, true);
    clSetProgramSpecializationConstant => after |shadow, call, _| {
        // SAFETY: see above.
        let constant = (call.spec_id, unsafe { bytes(call.spec_value, call.spec_size) }.into());
        shadow.change(call.program, |recipe| recipe.program.units[0].constants.push(constant))
    };
    clBuildProgram => after |shadow, call, _| shadow.built(call.program, call.options, Vec::new());
    // SAFETY: see above.
    clCompileProgram => after |shadow, call, _| unsafe {
        let headers = list(call.num_input_headers, call.input_headers).unwrap_or_default();
        let names = list(call.num_input_headers, call.header_include_names).unwrap_or_default();
        let named = headers.iter().zip(names).filter_map(|(header, name)| {
            let file = shadow.followed(*header)?.recipe.program.units.swap_remove(0).file;
            Some((text(CStr::from_ptr(name.cast()).into()), file))
        });
        shadow.built(call.program, call.options, named.collect())
    };
    clLinkProgram => after |shadow, call, program| {
        // SAFETY: see above.
        let inputs = unsafe { list(call.num_input_programs, call.input_programs) };
        shadow.follow(program, shadow.linked(inputs.unwrap_or_default(), call.options), true)
    };
    clGetProgramInfo => after |shadow, call, _| if call.name == CL_PROGRAM_BINARIES {
        // SAFETY: it is that answer, or null if only its size was asked for.
        unsafe { shadow.exported(call.program, call.value.cast()) };
    };
}
