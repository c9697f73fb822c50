//! Finds the wanted launch, and enqueues copies of its memory before and after it.
//!
//! Nothing here waits: the launch may depend on a user event that the program sets later. The queue
//! gets the reads, the kernel, the reads again, and a marker that ends once the files are written.
//! The program gets that marker as its event, so that whatever follows the kernel follows the
//! reads too, and even a program that crashes next leaves a whole capture.

use super::Shadow;
use super::regions::{Refusal, Region};
use super::shims::shims;
use super::writer::{InFlight, Snapshot};
use crate::os::{ThreadClock, guard};
use regex_lite::Regex;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_capture::staging::{REQUEST, Request, Staged};
use wavemeter_capture::{Argument, Capture, Memory, VERSION, info, npy};
use wavemeter_opencl::calls::{Call, Outcome, clEnqueueNDRangeKernel};
use wavemeter_opencl::sys::{
    CL_COMPLETE, CL_EVENT_COMMAND_TYPE, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE,
};
use wavemeter_opencl::{Event, Kernel, Owned, Queue, Status, kind, list, wait_list};

const AMD: u32 = 0x1002;

pub struct Wanted {
    request: Request,
    kernel: Regex,
    /// The matching launches so far.
    seen: AtomicU64,
    /// The images of the one before the wanted launch.
    earlier_images: OnceLock<Vec<usize>>,
    /// The marker that the program got, and the kernel's own event. They are never released, so
    /// that the marker's address cannot come to mean another event.
    swapped: OnceLock<[Owned<kind::Event>; 2]>,
}

impl Wanted {
    pub fn read(staging: &Path) -> Option<Self> {
        let request = std::fs::read(staging.join(REQUEST)).ok()?;
        let request: Request = serde_json::from_slice(&request).ok()?;
        Some(Self {
            kernel: Regex::new(&request.kernel).ok()?,
            request,
            seen: AtomicU64::new(0),
            earlier_images: OnceLock::new(),
            swapped: OnceLock::new(),
        })
    }

    /// Counts a launch of a kernel that matches, and gives its name and position.
    fn count(&self, kernel: Kernel<'_>) -> Option<(String, u64)> {
        (self.seen.load(Relaxed) < self.request.launch).then_some(())?;
        let name = kernel.name(&mut Vec::new()).ok()?.to_str().ok()?.to_owned();
        (self.kernel.is_match(&name)).then(|| (name, self.seen.fetch_add(1, Relaxed) + 1))
    }
}

/// Enqueues reads of all `regions`, one after another and after `waits`. Gives the last one, if
/// there is any.
fn read(
    queue: Queue<'_>,
    regions: &[Region],
    into: &mut Snapshot,
    waits: &[Event<'_>],
) -> Result<Option<Owned<kind::Event>>, Status> {
    let mut last: Option<Owned<kind::Event>> = None;
    for (at, region) in regions.iter().enumerate() {
        for view in &region.views {
            let host = into.part(at)[view.bytes.start - region.bytes.start..].as_mut_ptr();
            let previous = last.as_ref().map(|event| [event.get()]);
            let waits = previous.as_ref().map_or(waits, |event| event);
            // SAFETY: the view lies within its region, and a snapshot is freed only once it is read.
            let event = unsafe { view.read(queue, host.cast(), waits) }?;
            into.hold(last.insert(event));
        }
    }
    Ok(last)
}

/// A launch whose inputs are being read.
struct Prepared {
    staged: Staged,
    regions: Vec<Region>,
    before: Snapshot,
    after: Snapshot,
    inputs_read: Option<Owned<kind::Event>>,
}

impl Shadow {
    /// `make` makes the program's call with the wait list and event of the launch that it is given.
    ///
    /// # Safety
    /// `call` has the program's own arguments.
    unsafe fn launch<'a>(
        &'static self,
        call: clEnqueueNDRangeKernel<'a>,
        make: impl Fn(clEnqueueNDRangeKernel<'_>) -> Outcome<Status>,
    ) -> Outcome<Status> {
        let counted = guard(None, || self.wanted.as_ref()?.count(call.kernel));
        let (Some(wanted), Some((name, position))) = (&self.wanted, counted) else {
            return make(call);
        };
        if position + 1 == wanted.request.launch {
            let images = || self.reach(call.kernel).unwrap_or_default().images();
            guard((), || _ = wanted.earlier_images.set(images()));
        }
        // SAFETY: the caller's promise.
        let prepare = || Some(unsafe { self.prepare(call, &name, wanted) });
        let prepared = (position == wanted.request.launch).then(|| guard(None, prepare));
        let prepared = prepared.flatten();

        let (mut ours, mut event) = (call, Event::NULL);
        if let Some(Ok(prepared)) = &prepared {
            ours.event = &raw mut event;
            if prepared.inputs_read.is_some() {
                let (count, list) = wait_list(Owned::as_handles(prepared.inputs_read.as_slice()));
                (ours.wait_count, ours.waits) = (count, list.cast());
            }
        }
        let outcome = make(ours);
        // SAFETY: it is null, or the launch's new event.
        let event = unsafe { Owned::adopt(event) };
        if !outcome.output.is_ok() {
            wanted.seen.fetch_sub(1, Relaxed);
            return outcome;
        }
        let Some(prepared) = prepared else {
            return outcome;
        };
        let marker = guard(None, || {
            let marker = prepared.and_then(|it| self.complete(call.queue, it, event.clone()));
            marker.map_err(|cause| self.refuse(&name, cause)).ok()
        });
        if !event.get().is_null() && !call.event.is_null() {
            if let Some(marker) = &marker {
                _ = wanted.swapped.set([marker.clone(), event.clone()]);
            }
            // SAFETY: the program's own place for the event.
            unsafe { call.event.write(marker.unwrap_or(event).leak()) };
        }
        outcome
    }

    /// # Safety
    /// `call` has the program's own arguments.
    unsafe fn prepare(
        &self,
        call: clEnqueueNDRangeKernel<'_>,
        name: &str,
        wanted: &Wanted,
    ) -> Result<Prepared, Refusal> {
        let (request, dimensions) = (&wanted.request, call.dimensions.min(3));
        // SAFETY: each list is null, or as long as the program says.
        let (waits, [global, offset, group]) = unsafe {
            let sizes = [call.global, call.offset, call.local];
            let sizes = sizes.map(|sizes| list(dimensions, sizes).map(<[_]>::to_vec));
            (list(call.wait_count, call.waits), sizes)
        };
        let waits = waits.ok_or(Status::CL_INVALID_EVENT_WAIT_LIST)?;
        let global = global.filter(|sizes| !sizes.is_empty() && !sizes.contains(&0));
        let global = global.ok_or("this launch has no work-items; choose another with --launch")?;

        let reach = self.reach(call.kernel)?;
        let earlier_images = wanted.earlier_images.get().map_or(&[][..], Vec::as_slice);
        let has_new_images = reach.images() != earlier_images;
        let sizes = Vec::from_iter(reach.regions.iter().map(|region| region.bytes.len()));
        let total = sizes.iter().sum::<usize>() as u64;
        if total > request.max_size {
            return Err(Refusal(format!(
                "its arguments reach {total} bytes, and the limit is {}. Raise --max-size, if \
                 memory and disk have room for twice as much",
                request.max_size
            )));
        }
        let (program, device) = (call.kernel.program()?, call.queue.device()?);
        let recipe = self.recipe(program, device)?;
        if self.has_device_queue() && self.may_mention(&recipe, "get_default_queue") {
            return Err("its program may use the default queue for device-side enqueue".into());
        }
        let memory = reach.regions.iter().enumerate().map(|(at, region)| Memory {
            storage: region.storage(),
            size: region.bytes.len(),
            flags: region.views[0].flags,
            element: npy::BYTES.into(),
            before: format!("{at}.npy"),
            after: Some(format!("{at}.after.npy")),
        });
        let arguments = reach.arguments.into_iter().map(|value| Argument {
            name: String::new(),
            type_name: String::new(),
            value,
        });
        let query = CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE;
        let variables = info!(usize, clGetProgramBuildInfo(program, device, query)).unwrap_or(0);
        let staged = Staged {
            capture: Capture {
                version: VERSION,
                kernel: name.into(),
                launch: request.launch,
                device: device.name()?,
                offset: offset.unwrap_or_else(|| vec![0; global.len()]),
                global,
                group: group.filter(|sizes| !sizes.contains(&0)),
                arguments: arguments.collect(),
                memory: memory.collect(),
                ..Capture::default()
            },
            recipe,
            // AMD's runtime counts the code in as well.
            has_variables: variables > 0 && device.vendor_id()? != AMD,
            delay_ns: 0,
            computed_ns: 0,
            has_new_images,
        };
        let (mut before, after) = (Snapshot::new(&sizes)?, Snapshot::new(&sizes)?);
        Ok(Prepared {
            inputs_read: read(call.queue, &reach.regions, &mut before, waits)?,
            staged,
            regions: reach.regions,
            before,
            after,
        })
    }

    /// Enqueues what follows the kernel, and gives the marker.
    fn complete(
        &'static self,
        queue: Queue<'_>,
        mut prepared: Prepared,
        kernel: Owned<kind::Event>,
    ) -> Result<Owned<kind::Event>, Refusal> {
        let outputs_read = read(
            queue,
            &prepared.regions,
            &mut prepared.after,
            &[kernel.get()],
        )?;
        let outputs_read = outputs_read.unwrap_or_else(|| kernel.clone());
        let written = queue.context()?.create_user_event()?;
        let marker = queue.marker(&[outputs_read.get(), written.get()]);
        let marker = marker.unwrap_or_else(|_| outputs_read.clone());
        prepared.after.hold(&kernel);
        prepared.after.hold(&marker);
        let in_flight = InFlight {
            staged: prepared.staged,
            before: prepared.before,
            after: prepared.after,
            svm: self.svm_allocations(),
            kernel,
            outputs_read,
            enqueuer: ThreadClock::of_this_thread().and_then(|it| it.ns().map(|ns| (it, ns))),
        };
        let started = self.write_later(in_flight, written.clone());
        started.inspect_err(|_| _ = written.get().set_status(CL_COMPLETE))?;
        _ = queue.flush();
        Ok(marker)
    }

    /// The kernel's own event if `event` is the marker that stands for it, or else `event`.
    fn unswapped<'a>(&'a self, event: Event<'a>) -> Event<'a> {
        match self.wanted.as_ref().and_then(|wanted| wanted.swapped.get()) {
            Some([marker, kernel]) if marker.get() == event => kernel.get(),
            _ => event,
        }
    }
}

// Each call is made with the program's arguments, or with events of ours that are alive.
shims! {
    // SAFETY: see above.
    clEnqueueNDRangeKernel => instead |shadow, call, real| unsafe {
        shadow.launch(call, |launch| launch.make(real))
    };
    clEnqueueTask => instead |shadow, call, real| {
        let (queue, kernel) = (call.queue, call.kernel);
        let launch = clEnqueueNDRangeKernel {
            queue,
            kernel,
            dimensions: 1,
            offset: &0,
            global: &1,
            local: &1,
            wait_count: call.wait_count,
            waits: call.waits,
            event: call.event,
            lifetime: PhantomData,
        };
        // SAFETY: see above.
        unsafe {
            shadow.launch(launch, |it| {
                Outcome::new(real.clEnqueueTask(it.queue, it.kernel, it.wait_count, it.waits, it.event))
            })
        }
    };
    clGetEventProfilingInfo => instead |shadow, mut call, real| {
        call.event = shadow.unswapped(call.event);
        // SAFETY: see above.
        unsafe { call.make(real) }
    };
    clGetEventInfo => instead |shadow, mut call, real| {
        if call.name == CL_EVENT_COMMAND_TYPE {
            call.event = shadow.unswapped(call.event);
        }
        // SAFETY: see above.
        unsafe { call.make(real) }
    };
}
