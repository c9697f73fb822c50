//! The worker's side: launches with restored inputs, checked and timed.

use super::{Bench, Build, Change, Facts, LONG_LIMIT, Reply, Request, Setup, Tried, cores, device};
use crate::compare::{Comparison, Outputs, differing};
use crate::speedup::FEWEST_PAIRS;
use crate::{cuda, store::Stored};
use anyhow::{Result, bail, ensure};
use serde_json::{Value, to_value};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};
use wavemeter_capture::Storage;
use wavemeter_opencl::sys::*;
use wavemeter_opencl::{Owned, kind};

/// A changed launch may take this long, and so many times the unchanged one's time on top.
const GRACE: Duration = Duration::from_secs(3);
const SLOWEST: u32 = 20;
/// Timing goes on until this time is spent, or there are so many launches.
const QUICK: Duration = Duration::from_millis(100);
const THOROUGH: Duration = Duration::from_millis(400);
const MOST_LAUNCHES: usize = 300;
/// A thorough timing has time for so many of the program's pauses on top.
const PAUSES: u32 = 40;

/// Answers requests from standard input until it ends. `setup` is the worker's one argument.
pub fn serve(setup: &str) -> Result<()> {
    let setup: Setup = serde_json::from_str(setup)?;
    // A kernel's printf goes to standard output, so the replies move away from there.
    let replies = File::from(rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?);
    let nowhere = File::create("/dev/null")?;
    // SAFETY: both descriptors are open, and nothing has buffered any output yet.
    unsafe { libc::dup2(nowhere.as_raw_fd(), libc::STDOUT_FILENO) };
    let stored = Stored::open_unverified(&setup.directory);
    let bench = match stored.and_then(|stored| Bench::new(stored, setup.device)) {
        Ok(bench) => bench,
        Err(error) => {
            return send(&replies, Reply::Done(Err(format!("{error:#}")))).and(Err(error));
        }
    };
    let mut server = Server {
        bench,
        replies,
        dirty: BTreeSet::new(),
        reference: None,
    };
    if let Some(launches) = setup.launches {
        let (launch, _) = server.unchanged()?;
        return (1..launches).try_for_each(|_| server.run(&launch));
    }
    for line in io::stdin().lines() {
        let answer = server.answer(serde_json::from_str(&line?)?);
        send(
            &server.replies,
            Reply::Done(answer.map_err(|error| format!("{error:#}"))),
        )?;
    }
    Ok(())
}

fn send(mut replies: &File, reply: Reply) -> Result<()> {
    Ok(replies.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?)
}

struct Prepared {
    kernel: Owned<kind::Kernel>,
    group: Option<Vec<usize>>,
}

/// What one launch left behind.
struct Results {
    /// `None` for memory that equals the captured input.
    memory: Vec<Option<Vec<u8>>>,
    overruns: Vec<(usize, usize)>,
    time: Duration,
}

struct Server {
    bench: Bench,
    replies: File,
    /// The memory that the latest launches change, which is restored before the next.
    dirty: BTreeSet<usize>,
    /// Of the unchanged launch, which variants are compared with.
    reference: Option<Rc<Results>>,
}

impl Server {
    fn answer(&mut self, request: Request) -> Result<Value> {
        Ok(match request {
            Request::Describe(build) => to_value(self.bench.describe(build)?),
            Request::Facts => to_value(self.facts()?),
            Request::Verify => to_value(self.verify()?),
            Request::Time => to_value(self.time()?),
            Request::Overwrites(memory) => to_value(self.overwrites(memory)?),
            Request::Try {
                change,
                cleared,
                thorough,
            } => to_value(self.try_out(&change, &cleared, thorough)?),
            Request::Repeat(build, time) => {
                let (mut launch, _) = self.unchanged()?;
                launch.kernel = self.bench.kernel(&build)?;
                let began = Instant::now();
                while self.run(&launch).map(|()| began.elapsed() < time)? {}
                to_value(())
            }
            Request::SampleOnGpu => to_value(self.through_cuda()?.sample()?),
            Request::CountFlops => to_value(self.through_cuda()?.count_flops()?),
        }?)
    }

    fn facts(&mut self) -> Result<Facts> {
        let kernel = self.bench.kernel(&Build::original(&self.bench.stored))?;
        let (kernel, device) = (kernel.get(), self.bench.device);
        let required: [usize; 3] = kernel.on_device(device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?;
        Ok(Facts {
            device: device.name()?,
            runtime: device::runtime(device),
            largest_group: device.info(CL_DEVICE_MAX_WORK_ITEM_SIZES)?,
            most_items: kernel.on_device(device, CL_KERNEL_WORK_GROUP_SIZE)?,
            group_is_fixed: required != [0; 3],
            local_bytes: kernel.on_device(device, CL_KERNEL_LOCAL_MEM_SIZE)?,
        })
    }

    fn unchanged(&mut self) -> Result<(Prepared, Rc<Results>)> {
        let launch = Prepared {
            kernel: self.bench.kernel(&Build::original(&self.bench.stored))?,
            group: self.bench.stored.capture.group.clone(),
        };
        let reference = match self.reference.take() {
            Some(reference) => reference,
            None => {
                let (first, device) = (self.checked(&launch, &[], LONG_LIMIT)?, self.bench.device);
                // Beside a host that computes, there is no core for each.
                let capture = &self.bench.stored.capture;
                let seen = capture.pace.zip(capture.original_ns);
                if device.is_cpu() && seen.is_none_or(|(pace, ns)| pace.busy_ns < ns / 2) {
                    cores::part_threads(device.info::<u32>(CL_DEVICE_MAX_COMPUTE_UNITS)? as usize);
                }
                Rc::new(first)
            }
        };
        self.dirty.extend(reference.changed());
        Ok((launch, self.reference.insert(reference).clone()))
    }

    fn allow(&self, time: Duration) -> Result<()> {
        send(&self.replies, Reply::Within(time))
    }

    fn restore(&self) -> Result<()> {
        (self.dirty.iter()).try_for_each(|&at| self.bench.restore(at))
    }

    fn enqueue(&self, launch: &Prepared) -> Result<Owned<kind::Event>> {
        (self.bench).enqueue(launch.kernel.get(), launch.group.as_deref())
    }

    fn run(&self, launch: &Prepared) -> Result<()> {
        self.restore()?;
        self.bench.finish(&self.enqueue(launch)?).map(drop)
    }

    /// `earlier` are the results of the same launch.
    fn timed(&self, launch: &Prepared, earlier: &Results) -> Result<u64> {
        let launch = (launch.kernel.get(), launch.group.as_deref());
        self.bench.time(|| self.restore(), launch, earlier.time)
    }

    fn thorough_budget(&self) -> Duration {
        THOROUGH + PAUSES * self.bench.pause()
    }

    /// Launches with the `cleared` memory set to zero, and reads everything back.
    fn checked(
        &mut self,
        launch: &Prepared,
        cleared: &[usize],
        limit: Duration,
    ) -> Result<Results> {
        self.allow(LONG_LIMIT)?;
        self.restore()?;
        for &at in cleared {
            self.bench
                .write(at, &vec![0; self.bench.inputs[at].len()])?;
        }
        let event = self.enqueue(launch)?;
        // PoCL compiles for each group size here, and that does not count towards the limit.
        while self.bench.device.is_cpu() && event.get().status()? > CL_RUNNING {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.allow(limit)?;
        let time = Duration::from_nanos(self.bench.finish(&event)?);
        self.allow(LONG_LIMIT)?;
        let changed = |(at, input): (usize, &Vec<u8>)| {
            self.bench
                .read(at)
                .map(|bytes| (bytes != *input).then_some(bytes))
        };
        let results = Results {
            memory: self
                .bench
                .inputs
                .iter()
                .enumerate()
                .map(changed)
                .collect::<Result<_>>()?,
            overruns: self.bench.overruns()?,
            time,
        };
        self.dirty = results.changed().collect();
        Ok(results)
    }

    fn bytes<'a>(&'a self, memory: &'a [Option<Vec<u8>>], at: usize) -> &'a [u8] {
        memory[at].as_ref().unwrap_or(&self.bench.inputs[at])
    }

    fn compare(&self, expected: &[Option<Vec<u8>>], actual: &[Option<Vec<u8>>]) -> Comparison {
        let stored = &self.bench.stored;
        let each = stored
            .capture
            .memory
            .iter()
            .enumerate()
            .map(|(at, memory)| {
                let (expected, actual) = (self.bytes(expected, at), self.bytes(actual, at));
                let normalized = matches!(memory.storage, Storage::Image(it) if it.is_normalized());
                Comparison::of(
                    stored.memory_name(at),
                    &memory.element,
                    normalized,
                    expected,
                    actual,
                )
            });
        each.fold(Comparison::default(), Comparison::worse)
    }

    fn verify(&mut self) -> Result<Comparison> {
        let (launch, reference) = self.unchanged()?;
        let stored = &self.bench.stored;
        let captured = stored.capture.memory.iter().map(|memory| {
            memory
                .after
                .as_ref()
                .map(|it| stored.read_memory(it, memory.size))
                .transpose()
        });
        let with_capture = self.compare(&captured.collect::<Result<Vec<_>>>()?, &reference.memory);
        // A race may come out the same twice, so a mismatch is given more chances to show as one.
        let repeats = if with_capture.outputs == Outputs::Identical {
            1
        } else {
            3
        };
        for _ in 0..repeats {
            let again = self.checked(&launch, &[], LONG_LIMIT)?;
            let with_itself = self.compare(&reference.memory, &again.memory);
            if with_itself.outputs != Outputs::Identical {
                let outputs = Outputs::Unstable;
                return Ok(Comparison {
                    outputs,
                    ..with_itself.worse(with_capture)
                });
            }
        }
        Ok(with_capture)
    }

    fn time(&mut self) -> Result<(Vec<u64>, Option<String>)> {
        let ((launch, reference), mut times) = (self.unchanged()?, Vec::new());
        let (began, budget) = (Instant::now(), self.thorough_budget());
        while times.len() < 3 || times.len() < MOST_LAUNCHES && began.elapsed() < budget {
            self.allow_long_launch(&reference)?;
            times.push(self.timed(&launch, &reference)?);
        }
        let overrun = reference.overruns.first();
        Ok((
            times,
            overrun.map(|(at, _)| self.bench.stored.memory_name(*at).into()),
        ))
    }

    /// Short launches go without a message each, which would wake the parent and disturb them.
    fn allow_long_launch(&self, reference: &Results) -> Result<()> {
        match reference.time > QUICK {
            true => self.allow(reference.limit()),
            false => Ok(()),
        }
    }

    /// A program that repeats a launch leaves the right results in its outputs beforehand, and then
    /// a variant that writes nothing would look right. This finds the outputs that can be cleared.
    fn overwrites(&mut self, at: usize) -> Result<bool> {
        let (launch, reference) = self.unchanged()?;
        let zeros = vec![0; self.bench.inputs[at].len()];
        if self.bench.inputs[at] == zeros {
            return Ok(false);
        }
        let mut results = self.checked(&launch, &[at], reference.limit())?;
        ensure!(
            results.overruns == reference.overruns,
            "it wrote out of bounds"
        );
        let (expected, actual) = (
            self.bytes(&reference.memory, at),
            self.bytes(&results.memory, at),
        );
        let is_overwritten =
            actual != zeros && differing(expected, actual, 1).all(|it| actual[it] == 0);
        results.memory[at].clone_from(&reference.memory[at]);
        Ok(is_overwritten && results.memory == reference.memory)
    }

    fn judge(&self, expected: &Results, actual: &Results) -> Result<Comparison> {
        let known = BTreeSet::from_iter(&expected.overruns);
        if let Some((at, _)) = actual.overruns.iter().find(|it| !known.contains(it)) {
            bail!("it wrote outside of {}", self.bench.stored.memory_name(*at));
        }
        Ok(self.compare(&expected.memory, &actual.memory))
    }

    fn try_out(&mut self, change: &Change, cleared: &[usize], thorough: bool) -> Result<Tried> {
        let (unchanged, reference) = self.unchanged()?;
        let (kernel, group) = (self.bench.kernel(&change.build)?, change.group.clone());
        let local_bytes = kernel
            .get()
            .on_device(self.bench.device, CL_KERNEL_LOCAL_MEM_SIZE)?;
        let (variant, limit) = (Prepared { kernel, group }, reference.limit());

        let results = self.checked(&variant, &[], limit)?;
        let mut outputs = self.judge(&reference, &results)?;
        if outputs.agrees() && !cleared.is_empty() {
            let expected = self.checked(&unchanged, cleared, LONG_LIMIT)?;
            let actual = self.checked(&variant, cleared, limit)?;
            outputs = outputs.worse(self.judge(&expected, &actual)?);
        }
        let mut pairs = Vec::new();
        if outputs.agrees() {
            self.dirty = reference
                .changed()
                .chain(results.changed())
                .chain(cleared.to_vec())
                .collect();
            self.restore()?;
            self.dirty = reference.changed().chain(results.changed()).collect();
            let (fewest, budget) = if thorough {
                (FEWEST_PAIRS + 1, self.thorough_budget())
            } else {
                (1, QUICK)
            };
            self.allow(limit + budget)?;
            let began = Instant::now();
            while pairs.len() < fewest || pairs.len() < MOST_LAUNCHES && began.elapsed() < budget {
                if began.elapsed() > budget {
                    self.allow(limit)?;
                }
                // Each goes first in turn, so that neither profits from the other.
                let mut pair = [0; 2];
                for which in [pairs.len() % 2, 1 - pairs.len() % 2] {
                    let (launch, earlier) =
                        [(&unchanged, &*reference), (&variant, &results)][which];
                    pair[which] = self.timed(launch, earlier)?;
                }
                pairs.push(pair);
            }
            // A race in the variant gets a second chance to show.
            let again = self.checked(&variant, &[], limit)?;
            outputs = outputs.worse(self.judge(&reference, &again)?);
        }
        pairs.retain(|_| outputs.agrees());
        Ok(Tried {
            outputs,
            pairs,
            local_bytes,
        })
    }

    /// The unchanged launch as a CUDA kernel that is known to give the same outputs.
    fn through_cuda(&mut self) -> Result<cuda::Launcher<'_>> {
        let (launch, reference) = self.unchanged()?;
        let mut launcher = cuda::Launcher::new(&self.bench, reference.changed().collect())?;
        let outputs = launcher.outputs()?;
        if !self.compare(&reference.memory, &outputs).agrees() {
            // The outputs of a launch with a race prove nothing either way.
            self.run(&launch)?;
            let again = (0..outputs.len()).map(|at| self.bench.read(at).map(Some));
            let again = again.collect::<Result<Vec<_>>>()?;
            let has_race = !self.compare(&reference.memory, &again).agrees();
            ensure!(has_race, "the kernel gives other outputs through CUDA");
        }
        Ok(launcher)
    }
}

impl Results {
    fn changed(&self) -> impl Iterator<Item = usize> {
        (0..self.memory.len()).filter(|at| self.memory[*at].is_some())
    }

    fn limit(&self) -> Duration {
        GRACE + SLOWEST * self.time
    }
}
