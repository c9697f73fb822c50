//! Rewrites the PTX of NVIDIA's OpenCL compiler so that the CUDA driver can launch it.

use super::images::{self, Sampling};
use anyhow::{Context, Result, ensure};
use regex_lite::{Captures, Regex};
use wavemeter_capture::{Capture, Value};

/// The alignment of OpenCL's largest type.
const LOCAL_ALIGNMENT: usize = 128;
const LOCAL: &str = "wavemeter_local";

pub struct Geometry {
    pub groups: [u32; 3],
    pub group: [u32; 3],
    offset: [u32; 3],
    dimensions: u32,
}

impl Geometry {
    pub fn new(global: &[usize], offset: &[usize], group: &[usize]) -> Result<Self> {
        let mut geometry = Self {
            groups: [1; 3],
            group: [1; 3],
            offset: [0; 3],
            dimensions: global.len() as u32,
        };
        let narrow = |size: usize| u32::try_from(size).context("the grid is too large for CUDA");
        for at in 0..global.len() {
            ensure!(
                global[at].is_multiple_of(group[at]),
                "CUDA has no groups of unequal size"
            );
            geometry.groups[at] = narrow(global[at] / group[at])?;
            geometry.group[at] = narrow(group[at])?;
            geometry.offset[at] = narrow(offset[at])?;
        }
        Ok(geometry)
    }

    /// What OpenCL's driver puts in `%envreg<number>`.
    fn register(&self, number: usize) -> Option<u32> {
        match number {
            // The id of the first group, for a launch that the driver has split.
            0..3 => Some(0),
            3..6 => Some(self.offset[number - 3]),
            6..9 => Some(self.groups[number - 6]),
            9 => Some(self.dimensions),
            _ => None,
        }
    }
}

/// Gives the PTX of the captured kernel for this one launch, and its dynamic shared memory.
/// `object` is as for [`images::bind`].
pub fn adapt(
    ptx: &str,
    capture: &Capture,
    geometry: &Geometry,
    object: &mut dyn FnMut(usize, Option<Sampling>) -> Result<u64>,
) -> Result<(String, u32)> {
    let kernel = regex_lite::escape(&capture.kernel);
    let entry = Regex::new(&format!(r"(?m)^.*\.entry\s+{kernel}\s*\(([^)]*)\)"))?;
    let mut text = without_other_kernels(ptx.trim_end_matches('\0'), &capture.kernel);
    let found = entry
        .captures(&text)
        .context("the runtime's binary is not PTX with this kernel")?;
    let (start, parameters) = (found.get(0).map_or(0, |it| it.start()), found[1].to_owned());
    text.insert_str(
        start,
        &format!(".extern .shared .align {LOCAL_ALIGNMENT} .b8 {LOCAL}[];\n"),
    );

    let names = parameters
        .split(',')
        .map(|it| it.split_whitespace().last().unwrap_or_default());
    let names = Vec::from_iter(names);
    if [".texref", ".surfref", ".samplerref"]
        .iter()
        .any(|it| parameters.contains(it))
    {
        text = images::bind(&text, &names, capture, object)?;
    }

    // A local argument becomes a part of CUDA's one dynamic array.
    let mut shared = 0;
    for ((parameter, name), argument) in parameters.split(',').zip(names).zip(&capture.arguments) {
        if let (true, Value::Local { size }) = (parameter.contains(".shared"), &argument.value) {
            let name = regex_lite::escape(name);
            let load = Regex::new(&format!(r"ld\.param\.\w(\d+)\s+(%\w+),\s*\[{name}\]"))?;
            text = load
                .replace_all(&text, format!("mov.u$1 $2, {LOCAL}+{shared}"))
                .into();
            shared += size.next_multiple_of(LOCAL_ALIGNMENT);
        }
    }
    text = Regex::new(r"\.ptr\s+\.(shared|const)(\s+\.align\s+\d+)?")?
        .replace_all(&text, "")
        .into();
    // CUDA cannot pass a buffer as constant memory, so all constants move to global memory.
    if parameters.contains(".const") {
        text = Regex::new(r"\.const\b")?
            .replace_all(&text, ".global")
            .into();
    }
    let text = Regex::new(r"%envreg(\d+)")?.replace_all(&text, |found: &Captures| {
        let value = found[1]
            .parse()
            .ok()
            .and_then(|number| geometry.register(number));
        value.map_or(found[0].into(), |value| value.to_string())
    });
    ensure!(
        !text.contains("%envreg"),
        "the kernel reads state that only OpenCL's driver has"
    );
    Ok((text.into(), shared.try_into()?))
}

/// Other kernels may use what CUDA refuses, and take time to compile.
fn without_other_kernels(ptx: &str, kernel: &str) -> String {
    let (mut kept, mut depth) = (String::new(), None);
    for line in ptx.split_inclusive('\n') {
        let code = line.split("//").next().unwrap_or(line);
        let name = code
            .split_once(".entry")
            .and_then(|(_, rest)| rest.split('(').next());
        if name.is_some_and(|name| name.trim() != kernel) {
            depth = Some(0);
        }
        let Some(open) = depth else {
            kept += line;
            continue;
        };
        let [opens, closes] = ['{', '}'].map(|brace| code.matches(brace).count());
        depth = (closes == 0 || open + opens > closes).then(|| open + opens - closes);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use wavemeter_capture::Argument;

    const PTX: &str = "\
.const .align 4 .b8 TABLE[4] = {3, 1, 4, 1};
.entry k2(
	.param .texref k2_param_0
)
{
	{ // callseq 0 }
	mov.b32 %r1, %envreg31;
	}
}
.entry k(
	.param .u64 .ptr .shared .align 4 k_param_0,
	.param .u64 .ptr .global .align 4 k_param_1,
	.param .u64 .ptr .const .align 4 k_param_2,
	.param .u64 .ptr .shared .align 1 k_param_3
)
{
	ld.param.u64 	%rd1, [k_param_0];
	ld.param.u64 	%rd2, [k_param_1];
	ld.param.u64 	%rd4, [k_param_3];
	mov.b32 	%r1, %envreg4;
	mov.b32 	%r2, %envreg6;
	ld.const.u32 	%r3, [%rd3];
}
\0";

    #[test]
    fn local_arguments_constants_and_sizes_become_cuda_s() {
        // The second is a null buffer, which is passed like local memory.
        let arguments = [130, 8, 8, 32].map(|size| Argument {
            name: String::new(),
            type_name: String::new(),
            value: Value::Local { size },
        });
        let capture = Capture {
            kernel: "k".into(),
            arguments: arguments.into(),
            ..Capture::default()
        };
        let geometry = Geometry::new(&[64, 16], &[32, 5], &[8, 4]).unwrap();
        let (text, shared) = adapt(PTX, &capture, &geometry, &mut |_, _| unreachable!()).unwrap();
        assert_eq!(shared, 384);
        for expected in [
            "mov.u64 %rd1, wavemeter_local+0;",
            "%rd2, [k_param_1];",
            "mov.u64 %rd4, wavemeter_local+256;",
            "%r1, 5;",
            "%r2, 8;",
            "ld.global.u32",
        ] {
            assert!(text.contains(expected), "{expected} in {text}");
        }
        for gone in ["k2", "callseq", ".const", ".ptr .shared"] {
            assert!(!text.contains(gone), "{gone} in {text}");
        }
        assert!(
            adapt(
                &PTX.replace("%envreg6", "%envreg20"),
                &capture,
                &geometry,
                &mut |_, _| unreachable!()
            )
            .is_err()
        );
    }
}
