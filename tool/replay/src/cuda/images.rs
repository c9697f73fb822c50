//! OpenCL's images as CUDA's arrays, textures and surfaces. The layouts are those of `cuda.h`.
//!
//! OpenCL's PTX names an image and a sampler in each instruction, and CUDA wants one object for the
//! pair. The objects are made before the PTX is compiled, so their handles can be constants in it.

use super::driver::{Handle, cu};
use anyhow::{Context, Result, bail, ensure};
use regex_lite::{Captures, Regex};
use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use wavemeter_capture::{Capture, Image, Storage, Value};
use wavemeter_opencl::sys::*;

const SURFACE_LOAD_AND_STORE: u32 = 2;
const READ_AS_INTEGER: u32 = 1;
const NORMALIZED_COORDINATES: u32 = 2;
const HOST: u32 = 1;
const ARRAY: u32 = 3;
/// PTX's names for CUDA's address modes, in the order of their numbers.
const ADDRESS_MODES: [&str; 4] = ["wrap", "clamp_to_edge", "mirror", "clamp_to_border"];

#[repr(C)]
struct ArrayDescription {
    size: [usize; 3],
    format: u32,
    channels: u32,
    flags: u32,
}

/// One side of a `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Default)]
struct Side {
    origin: [usize; 2],
    kind: u32,
    host: *const u8,
    device: u64,
    array: Handle,
    pitch: usize,
}

#[repr(C)]
struct Copy2d([Side; 2], [usize; 2]);

/// A `CUDA_RESOURCE_DESC` of an array, whose type is 0.
#[repr(C)]
struct Resource(u32, Handle, [u64; 16]);

/// A `CUDA_TEXTURE_DESC`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sampling {
    address_modes: [u32; 3],
    is_linear: u32,
    flags: u32,
    unused: [u32; 21],
}

const _: () = assert!(
    size_of::<ArrayDescription>() == 40
        && size_of::<Copy2d>() == 128
        && size_of::<Resource>() == 144
        && size_of::<Sampling>() == 104
);

impl Sampling {
    fn new(address_mode: &str, is_linear: bool, is_normalized: bool) -> Self {
        let mode = ADDRESS_MODES.iter().position(|it| *it == address_mode);
        Self {
            address_modes: [mode.unwrap_or(1) as u32; 3],
            is_linear: is_linear.into(),
            flags: if is_normalized {
                NORMALIZED_COORDINATES
            } else {
                0
            },
            unused: [0; 21],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Array(Handle, Image);

impl Array {
    pub fn new(image: Image) -> Result<Self> {
        let channels = [CL_R, CL_RG, CL_RGBA]
            .iter()
            .position(|it| *it == image.channel_order);
        let (Some(variety), CL_MEM_OBJECT_IMAGE2D) = (channels, image.image_type) else {
            bail!("only 2D images in the orders R, RG and RGBA can be passed through CUDA");
        };
        let format = match image.channel_type {
            CL_UNSIGNED_INT8 => 0x01,
            CL_UNSIGNED_INT16 => 0x02,
            CL_UNSIGNED_INT32 => 0x03,
            CL_SIGNED_INT8 => 0x08,
            CL_SIGNED_INT16 => 0x09,
            CL_SIGNED_INT32 => 0x0a,
            CL_HALF_FLOAT => 0x10,
            CL_FLOAT => 0x20,
            CL_UNORM_INT8 => 0xc0 + variety as u32,
            CL_UNORM_INT16 => 0xc3 + variety as u32,
            CL_SNORM_INT8 => 0xc6 + variety as u32,
            CL_SNORM_INT16 => 0xc9 + variety as u32,
            _ => bail!("CUDA has no images of this channel type"),
        };
        let description = ArrayDescription {
            size: [image.region[0], image.region[1], 0],
            format,
            channels: 1 << variety,
            flags: SURFACE_LOAD_AND_STORE,
        };
        let mut array: Handle = null_mut();
        // SAFETY: the signature in cuda.h.
        unsafe { cu!(cuArray3DCreate_v2(&raw mut array, &raw const description)) }?;
        Ok(Self(array, image))
    }

    /// # Safety
    /// `host` has the image's size, and is writable unless this `uploads`.
    pub unsafe fn copy(self, host: *const u8, uploads: bool) -> Result<()> {
        let Self(array, image) = self;
        let pitch = image.region[0] * image.pixel_size;
        let host = Side {
            kind: HOST,
            host,
            pitch,
            ..Side::default()
        };
        let array = Side {
            kind: ARRAY,
            array,
            ..Side::default()
        };
        let sides = if uploads {
            [host, array]
        } else {
            [array, host]
        };
        let copy = Copy2d(sides, [pitch, image.region[1]]);
        // SAFETY: the signature in cuda.h, and the caller's promise.
        unsafe { cu!(cuMemcpy2D_v2(&raw const copy)) }
    }

    /// The handle of a new texture, or without `sampling` of a surface.
    pub fn object(self, sampling: Option<Sampling>) -> Result<u64> {
        let (resource, mut handle) = (Resource(0, self.0, [0; 16]), 0u64);
        let (resource, out) = (&raw const resource, &raw mut handle);
        // SAFETY: the signatures in cuda.h.
        unsafe {
            match sampling {
                None => cu!(cuSurfObjectCreate(out, resource))?,
                Some(mut sampling) => {
                    let is_integer =
                        (CL_SIGNED_INT8..=CL_UNSIGNED_INT32).contains(&self.1.channel_type);
                    sampling.flags |= if is_integer { READ_AS_INTEGER } else { 0 };
                    cu!(cuTexObjectCreate(
                        out,
                        resource,
                        &raw const sampling,
                        null::<c_void>()
                    ))?;
                }
            }
        }
        Ok(handle)
    }
}

/// Rewrites every use of an image. `parameters` has the PTX names of the kernel's parameters, and
/// `object` makes a texture or surface of one of the capture's memories.
pub fn bind(
    ptx: &str,
    parameters: &[&str],
    capture: &Capture,
    object: &mut dyn FnMut(usize, Option<Sampling>) -> Result<u64>,
) -> Result<String> {
    let (mut images, mut samplers) = (HashMap::new(), HashMap::new());
    for (&name, argument) in parameters.iter().zip(&capture.arguments) {
        match argument.value {
            Value::Memory { memory, .. } => {
                if let Storage::Image(image) = capture.memory[memory].storage {
                    images.insert(name, (memory, image));
                }
            }
            Value::Sampler {
                normalized,
                addressing,
                filter,
            } => {
                let mode = match addressing {
                    CL_ADDRESS_REPEAT => "wrap",
                    CL_ADDRESS_MIRRORED_REPEAT => "mirror",
                    CL_ADDRESS_CLAMP => "clamp_to_border",
                    _ => "clamp_to_edge",
                };
                samplers.insert(
                    name,
                    Sampling::new(mode, filter == CL_FILTER_LINEAR, normalized != 0),
                );
            }
            _ => {}
        }
    }
    let declaration = Regex::new(r"\.global\s+\.samplerref\s+(\S+)\s*=\s*\{([^}]*)\};")?;
    for found in declaration.captures_iter(ptx) {
        let (_, [name, fields]) = found.extract();
        let has = |field: &str| fields.contains(field);
        let mode = ADDRESS_MODES
            .into_iter()
            .find(|mode| has(&format!("addr_mode_0 = {mode}")));
        let is_normalized = !has("force_unnormalized_coords = 1");
        let sampling = Sampling::new(
            mode.unwrap_or_default(),
            has("filter_mode = linear"),
            is_normalized,
        );
        samplers.insert(name, sampling);
    }

    let access = Regex::new(r"^(.*\b(?:tex|suld|sust)\.[^\[]*)\[(\S+),(?: ([^\s{]+),)?(.*)$")?;
    let query = Regex::new(r"\b(?:txq|suq)\.(\w+)\.b32\s+(%\w+),\s*\[(\S+)\];")?;
    let integer_read =
        Regex::new(r"^(.*tex\.2d\.v4\.\w+)\.s32\s+(\{.*\}), \[image, \{(\S+), (\S+)\}\];")?;
    let image_of = |name: &str| {
        images
            .get(name)
            .context("the kernel passes an image to a function")
    };
    let mut handles = HashMap::new();
    let mut accessed = |found: Captures| {
        let sampler = found
            .get(3)
            .map(|name| samplers.get(name.as_str()).copied());
        ensure!(
            sampler != Some(None),
            "the kernel passes a sampler to a function"
        );
        let key @ (memory, sampling) = (image_of(&found[2])?.0, sampler.flatten());
        let handle = handles
            .get(&key)
            .copied()
            .map_or_else(|| object(memory, sampling), Ok)?;
        handles.insert(key, handle);
        let mut instruction = format!("{}[image,{}", &found[1], &found[4]);
        // CUDA applies the address mode only to coordinates that are floats.
        if let Some(found) = integer_read.captures(&instruction) {
            let (_, [before, results, x, y]) = found.extract();
            instruction = format!(
                ".reg .f32 x, y; cvt.rn.f32.s32 x, {x}; cvt.rn.f32.s32 y, {y}; \
                 {before}.f32 {results}, [image, {{x, y}}];"
            );
        }
        Ok(format!(
            "{{ .reg .b64 image; mov.b64 image, {handle}; {instruction}\n}}"
        ))
    };
    let queried = |found: Captures| {
        let image = image_of(&found[3])?.1;
        let value = match &found[1] {
            "width" => image.region[0],
            "height" => image.region[1],
            "channel_order" => image.channel_order as usize,
            "channel_data_type" => image.channel_type as usize,
            other => bail!("the kernel asks for an image's {other}"),
        };
        Ok((
            found[0].to_owned(),
            format!("mov.b32 {}, {value};", &found[2]),
        ))
    };
    let mut bound = String::new();
    for line in declaration.replace_all(ptx, "").lines() {
        if let Some(found) = line.contains('[').then(|| access.captures(line)).flatten() {
            bound += &accessed(found)?;
        } else if let Some(found) = line.contains("q.").then(|| query.captures(line)).flatten() {
            let (instruction, constant) = queried(found)?;
            bound += &line.replace(&instruction, &constant);
        } else {
            bound += line;
        }
        bound.push('\n');
    }
    let opaque = [".param .texref", ".param .surfref", ".param .samplerref"];
    let bound = opaque
        .iter()
        .fold(bound, |text, it| text.replace(it, ".param .u64"));
    Ok(bound.replace(", texmode_independent", ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pair_of_image_and_sampler_becomes_one_object() {
        let capture = include_bytes!("../../tests/fixtures/version-1/capture.json");
        let ptx = "\
.target sm_90, texmode_independent
.global .samplerref samp$6 = { addr_mode_0 = clamp_to_border, filter_mode = linear };
.entry blend(.param .texref p0, .param .samplerref p1, .param .surfref p4) {
	tex.2d.v4.s32.s32 	{%r0, %r1, %r2, %r3}, [p0, p1, {%r8, %r9}];
	tex.2d.v4.f32.f32 	{%f0, %f1, %f2, %f3}, [p0, samp$6, {%f8, %f9}];
	@%p1 tex.2d.v4.s32.s32 	{%r0, %r1, %r2, %r3}, [p0, p1, {%r9, %r8}];
	suq.width.b32 	%r7, [p4];
	sust.p.2d.v4.b32.trap 	[p4, {%r1, %r2}], {%r0, %r1, %r2, %r3};
}";
        let mut made = Vec::new();
        let mut object = |memory, sampling| {
            made.push((memory, sampling));
            Ok(made.len() as u64)
        };
        let names = ["p0", "p1", "p2", "p3", "p4"];
        let bound = bind(ptx, &names, &crate::parse(capture).unwrap(), &mut object).unwrap();
        let [given, declared] = [("clamp_to_edge", false), ("clamp_to_border", true)]
            .map(|(mode, both)| Some(Sampling::new(mode, both, both)));
        assert_eq!(made, [(0, given), (0, declared), (3, None)]);
        for expected in [
            "image, 1; .reg .f32 x, y; cvt.rn.f32.s32 x, %r9; cvt.rn.f32.s32 y, %r8; ",
            "@%p1 tex.2d.v4.s32.f32 {%r0, %r1, %r2, %r3}, [image, {x, y}];",
            "image, 3; \tsust.p.2d.v4.b32.trap \t[image, {%r1, %r2}], {%r0",
            "mov.b32 %r7, 16;",
        ] {
            assert!(bound.contains(expected), "{bound}");
        }
        assert!(
            !bound.contains("ref") && !bound.contains("texmode"),
            "{bound}"
        );
    }
}
