//! The OpenCL side of Begin and End on an AMD GPU: they travel as launches of an empty kernel,
//! which `windows` replaces.

use super::kernels::MARKER_KERNEL;
use super::windows::Windows;
use super::{Gpu, attachment, topology};
use crate::counting::cl_amd::{ClockProvider, Commands, Failure, Opened, Provider, Ticket};
use crate::os::guard;
use crate::session;
use std::sync::Arc;
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::sys::CL_COMPLETE;
use wavemeter_opencl::{self as cl, Context, Event, Owned, Queue, kind};
use wavemeter_perfcounters::blocks::Family;
use wavemeter_perfcounters::{Clocks, Device, Error};

inventory::submit!(Provider { open });
inventory::submit!(ClockProvider { clocks });

struct MarkerLaunches {
    gpu: &'static Gpu,
    windows: &'static Windows,
    /// By queue, so that no kernel of ours keeps a context alive after the program is done with it.
    markers: Mutex<rank::MarkerKernels, Vec<(usize, Arc<Marker>)>>,
}

/// The empty kernel of one context.
struct Marker {
    context: usize,
    kernel: Owned<kind::Kernel>,
}

fn clocks(device: cl::Device<'_>) -> Option<Clocks> {
    let gpu = topology::find(attachment(session::current())?, device)?;
    Some(Clocks::of(gpu.hsa.pci))
}

fn open(device: cl::Device<'_>) -> Option<Opened> {
    let attachment = attachment(session::current())?;
    let gpu = topology::find(attachment, device)?;
    if std::env::var("AMD_DIRECT_DISPATCH").is_ok_and(|value| value != "0") {
        return Some(Err(Error::Unavailable(
            "with AMD_DIRECT_DISPATCH, command queues cannot be told apart; unset it".into(),
        )));
    }
    let commands = |windows| MarkerLaunches {
        gpu,
        windows,
        markers: Mutex::default(),
    };
    Some(
        gpu.windows(attachment)
            .map(|windows| Box::new(commands(windows)) as _),
    )
}

impl MarkerLaunches {
    fn marker(&self, matches: impl Fn(usize, &Marker) -> bool) -> Option<Arc<Marker>> {
        let markers = self.markers.lock();
        markers
            .iter()
            .find(|(queue, marker)| matches(*queue, marker))
            .map(|(_, marker)| marker.clone())
    }
}

impl Commands for MarkerLaunches {
    fn device(&self) -> &Arc<Device> {
        &self.windows.device
    }

    fn prepare(&self, queue: Queue<'_>) -> Result<(), Failure> {
        if self.marker(|known, _| known == queue.id()).is_some() {
            return Ok(());
        }
        self.gpu.check_queues()?;
        let power = Family::of(&self.gpu.hsa.arch)
            .and_then(|family| Clocks::of(self.gpu.hsa.pci).power_warning(family));
        power.inspect(|warning| self.gpu.session.warn(warning));

        let (context, device) = (queue
            .context()
            .and_then(|context| Ok((context, queue.device()?))))
        .map_err(|status| Failure::OpenCl(status, "the queue has no context"))?;
        let marker = match self.marker(|_, marker| marker.context == context.id()) {
            Some(marker) => marker,
            None => Arc::new(Marker::build(context, device)?),
        };
        self.markers.lock().push((queue.id(), marker));
        Ok(())
    }

    fn enqueue(
        &self,
        queue: Queue<'_>,
        ticket: Ticket,
        waits: &[Event<'_>],
    ) -> Result<Owned<kind::Event>, Failure> {
        let marker = self
            .marker(|known, _| known == queue.id())
            .ok_or(Error::NotBegun)?;
        let token = self.windows.deposit(ticket);
        let windows = self.windows;
        let event = queue.launch(marker.kernel.get(), (token as usize, 1), waits);
        let event = event.map_err(|status| {
            windows.withdraw(token);
            Failure::OpenCl(status, "the runtime refused the command")
        })?;
        // A command whose wait list fails makes no packet.
        if !waits.is_empty() {
            let withdraw_if_unused = move |_| guard((), || drop(windows.withdraw(token)));
            let _ = event.get().on_reaching(CL_COMPLETE, withdraw_if_unused);
        }
        Ok(event)
    }

    fn queue_released(&self, queue: Queue<'_>) {
        let released: Vec<_> = self
            .markers
            .lock()
            .extract_if(.., |(known, _)| *known == queue.id())
            .collect();
        // Outside the lock: the last one releases a kernel.
        drop(released);
    }
}

impl Marker {
    fn build(context: Context<'_>, device: cl::Device<'_>) -> Result<Self, Failure> {
        let source = format!("kernel void {}(void) {{}}", MARKER_KERNEL.to_string_lossy());
        let kernel = context.build_kernel(device, &source, MARKER_KERNEL);
        let cause = "cannot build the empty kernel that marks Begin and End";
        Ok(Self {
            context: context.id(),
            kernel: kernel.map_err(|status| Failure::OpenCl(status, cause))?,
        })
    }
}
