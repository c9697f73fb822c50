//! A copy, on the device, of all that a launch can write, so that the launch can be undone.

use super::Shadow;
use super::regions::{Object, Refusal, View};
use wavemeter_capture::objects::{self, create_buffer, enqueued};
use wavemeter_capture::{Image, info};
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Device, Event, Kernel, Opaque, Owned, Program, Queue, Status};
use wavemeter_opencl::{kind, next, wait_list};

/// A view and its copy. An SVM copy is freed on drop, so that must come after its commands.
struct Part {
    view: View,
    copy: Storage,
}

enum Storage {
    Buffer(Owned<kind::Memory>),
    Svm(Owned<kind::Context>, usize),
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Self::Svm(context, address) = self {
            // SAFETY: the allocation is ours, and `Backup` is dropped only when no command uses it.
            unsafe { next().clSVMFree(context.get(), *address as Opaque) };
        }
    }
}

/// Drop it only when its commands have ended.
pub struct Backup(Vec<Part>);

impl Backup {
    /// Makes room for what a launch of `kernel` could write now, unless it has other effects too.
    pub fn new(queue: Queue<'_>, kernel: Kernel<'_>) -> Result<Self, Refusal> {
        check_effects(kernel.program()?, queue.device()?)?;
        let context = queue.context()?;
        let regions = Shadow::current().reach(kernel)?.regions;
        let views = regions.into_iter().flat_map(|region| region.views);
        let no_room = "the device has no room for a copy of its arguments";
        let part = |view: View| {
            let size = view.bytes.len();
            let copy = match view.object {
                Object::Svm(_) if view.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0 => {
                    Err("it uses fine-grained SVM, which the host may write meanwhile")?
                }
                // SAFETY: the context is alive.
                Object::Svm(_) => match unsafe { next().clSVMAlloc(context, 0, size, 0) }.addr() {
                    0 => Err(no_room)?,
                    address => Storage::Svm(context.retain(), address),
                },
                _ => Storage::Buffer(create_buffer(context, 0, size).map_err(|_| no_room)?),
            };
            Ok(Part { view, copy })
        };
        let writable = views.filter(|view| view.flags & CL_MEM_READ_ONLY == 0);
        writable.map(part).collect::<Result<_, _>>().map(Self)
    }

    /// Enqueues the copying of each part, after `waits`, and adds its event to `events`.
    pub fn save(
        &self,
        queue: Queue<'_>,
        waits: &[Event<'_>],
        events: &mut Vec<Owned<kind::Event>>,
    ) -> Result<(), Status> {
        (self.0.iter()).try_for_each(|part| part.copy(queue, true, waits).map(|it| events.push(it)))
    }

    /// Likewise, in the other direction.
    pub fn restore(
        &self,
        queue: Queue<'_>,
        waits: &[Event<'_>],
        events: &mut Vec<Owned<kind::Event>>,
    ) -> Result<(), Status> {
        (self.0.iter())
            .try_for_each(|part| part.copy(queue, false, waits).map(|it| events.push(it)))
    }
}

impl Part {
    fn copy(
        &self,
        queue: Queue<'_>,
        saves: bool,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Status> {
        fn ordered<T>(saves: bool, own: T, copy: T) -> (T, T) {
            if saves { (own, copy) } else { (copy, own) }
        }
        let ((count, list), size, cl) = (wait_list(waits), self.view.bytes.len(), next());
        // SAFETY: the copy has the view's size, and the list has that many events.
        unsafe {
            enqueued(|event| match (&self.view.object, &self.copy) {
                (Object::Buffer(own), Storage::Buffer(copy)) => {
                    let (from, to) = ordered(saves, own.get(), copy.get());
                    cl.clEnqueueCopyBuffer(queue, from, to, 0, 0, size, count, list, event)
                }
                (Object::Image(own, image), Storage::Buffer(copy)) => {
                    let (own, copy) = (own.get(), copy.get());
                    let (origin, region) = (Image::ORIGIN.as_ptr(), image.region.as_ptr());
                    match saves {
                        true => cl.clEnqueueCopyImageToBuffer(
                            queue, own, copy, origin, region, 0, count, list, event,
                        ),
                        false => cl.clEnqueueCopyBufferToImage(
                            queue, copy, own, 0, origin, region, count, list, event,
                        ),
                    }
                }
                (Object::Svm(own), Storage::Svm(_, copy)) => {
                    let (from, to) = ordered(saves, *own as Opaque, *copy as Opaque);
                    cl.clEnqueueSVMMemcpy(queue, 0, to, from, size, count, list, event)
                }
                _ => Status::CL_INVALID_MEM_OBJECT,
            })
        }
    }
}

fn has(text: &[u8], word: &str) -> bool {
    (text.windows(word.len())).any(|window| window == word.as_bytes())
}

/// Refuses a program whose kernels can print, or keep state in variables of the program. The binary
/// decides, but a runtime may take long to give it, so it is asked for only if the source has a hint.
fn check_effects(program: Program<'_>, device: Device<'_>) -> Result<(), Refusal> {
    /// What a call of `printf` leaves in a binary of AMD's, NVIDIA's, and PoCL's two kinds.
    const PRINTING: [&str; 4] = [
        "amdhsa.printf",
        "vprintf",
        "pocl_printf_format",
        "printf_alloc",
    ];
    let source = info!([u8], clGetProgramInfo(program, CL_PROGRAM_SOURCE)).unwrap_or_default();
    let options = CL_PROGRAM_BUILD_OPTIONS;
    let options = info!([u8], clGetProgramBuildInfo(program, device, options)).unwrap_or_default();
    let hinted = |word| has(&source, word) || has(&options, word);
    if source.len() > 1 && !["printf", "include", "-cl-std"].into_iter().any(hinted) {
        return Ok(());
    }
    let binary = objects::binary(program, device)?;
    let has_variables = match binary.starts_with(b"\x7fELF") {
        // AMD's runtime counts the code among the variables, so its sections must tell.
        true => has(&binary, ".data\0") || has(&binary, ".bss\0"),
        false => {
            let size = CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE;
            info!(usize, clGetProgramBuildInfo(program, device, size)).is_ok_and(|size| size > 0)
        }
    };
    match () {
        () if PRINTING.iter().any(|word| has(&binary, word)) => Err("its program calls printf")?,
        () if has_variables => Err("its program has global variables")?,
        () => Ok(()),
    }
}
