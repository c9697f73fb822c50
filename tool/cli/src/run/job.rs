//! How the ranks of a parallel job find their common run, and which of them sums it up.
//!
//! They agree through files in the run's folder alone: `wavemeter run` is no MPI process.

use super::passes::Ending;
use super::processes::Pid;
use rustc_hash::FxBuildHasher;
use rustix::fs::{FlockOperation, flock};
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use wavemeter_recording::folder::{ENDED, NewRun};
use wavemeter_recording::{Exit, Job, Rank, host_name};

/// A rank's file holds its machine's name, and is locked for as long as the rank lives.
const PRESENT: &str = "present";
/// It has done all that it had to.
const LEFT: &str = "left";
/// Made by the rank that sums up before all have ended.
const EARLY_SUMMARY: &str = "summarized-early";
/// Made once any summary is complete.
const SUMMED_UP: &str = "summed-up";
/// How long a rank waits for those that have not started or, if its program failed, not ended.
const GRACE: Duration = Duration::from_secs(2);

/// This rank's place in its job's run.
pub struct Member {
    folder: PathBuf,
    rank: Rank,
    _alive: File,
}

/// Makes a run in `folder`, or joins that of this process's job.
pub fn begin(folder: &Path, command: &[String]) -> io::Result<(NewRun, Option<Member>)> {
    let Some(mut job) = Job::from_env().filter(|job| job.rank.size != 1) else {
        return Ok((NewRun::create(folder, Job::from_env().as_ref())?, None));
    };
    let launcher = launcher();
    let hydra = launcher.and_then(hydra_address);
    let is_named = hydra.is_some() || Job::is_named();
    let name = format!("{}-{:x}", job.key, FxBuildHasher.hash_one(hydra));
    let ours = [
        name,
        host_name(),
        launcher.map_or(0, |pid| pid.0).to_string(),
        format!("{:x}", FxBuildHasher.hash_one(command)),
    ];
    job.key = ours.join("\n");
    // Where the launcher gives a job no name, it is told from others by what is known of it. Ranks
    // on one machine have the same launcher or, under a wrapper, at least the same command.
    let distance = |key: &str, run: &Path| {
        let same = Vec::from_iter(key.lines().zip(&ours).map(|(its, ours)| its == ours));
        match same[..] {
            [true, ..] if is_named => Some(0),
            [true, ..] if run.join(EARLY_SUMMARY).exists() || Census::of(run).all_gone() => None,
            [true, true, true, _] => Some(0),
            [true, _, _, true] => Some(1),
            [true, false, ..] => Some(2),
            _ => None,
        }
    };
    let run = NewRun::join(folder, Some(&job), distance)?;
    let member = Member::enter(run.path(), job.rank)?;
    Ok((run, Some(member)))
}

/// The process that started this machine's ranks: the nearest ancestor that is no rank itself.
fn launcher() -> Option<Pid> {
    let mut ancestors = std::iter::successors(Pid(std::process::id()).parent(), |pid| pid.parent());
    ancestors.find(|pid| Rank::from_variables(|name| pid.variable(name)).is_none())
}

/// MPICH's and Intel's launcher names a job in no variable, but all its proxies call one port.
fn hydra_address(proxy: Pid) -> Option<String> {
    let mut arguments = proxy.arguments().into_iter();
    arguments.find(|word| word == "--control-port" || word == "--upstream-port")?;
    arguments.next()
}

impl Member {
    fn enter(folder: &Path, rank: Rank) -> io::Result<Self> {
        // It is locked before it gets its name, lest another rank take this one for dead.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let is_locked = flock(&file, FlockOperation::LockExclusive).is_ok();
        // Without locks, as on some cluster file systems, every rank is as if on another machine.
        file.write_all(
            if is_locked {
                host_name()
            } else {
                String::new()
            }
            .as_bytes(),
        )?;
        let alive = file.persist(folder.join(format!("manifest-{}.{PRESENT}", rank.rank)))?;
        let folder = folder.into();
        Ok(Self {
            folder,
            rank,
            _alive: alive,
        })
    }

    /// Notes that this rank's program has ended, and decides whether this rank sums up.
    ///
    /// That is the last one to end. But a launcher kills the others once a rank has failed, so
    /// such a rank does it before it goes.
    pub fn sums_up(&self, run: &NewRun, ending: &Ending) -> io::Result<bool> {
        let (failed, was_told_to_end) = (ending.exit != Exit::Code(0), ending.was_interrupted);
        run.mark_ended()?;
        let early = self.folder.join(EARLY_SUMMARY);
        let start = Instant::now();
        loop {
            let census = Census::of(&self.folder);
            let (size, is_late) = (self.rank.size as usize, start.elapsed() > GRACE);
            return match census.running {
                // Nobody can know who is last, so each rank reports what there is.
                _ if size == 0 => Ok(true),
                _ if was_told_to_end && early.exists() => Ok(false),
                0 if census.arrived >= size => run.claim_summary(),
                1.. if !failed || was_told_to_end => Ok(false),
                _ if is_late || was_told_to_end => Ok(File::create_new(early).is_ok()),
                _ => {
                    std::thread::sleep(GRACE / 100);
                    continue;
                }
            };
        }
    }

    pub fn leave(self, has_summed_up: bool) {
        if has_summed_up {
            _ = fs::write(self.folder.join(SUMMED_UP), "");
        }
        _ = fs::write(
            self.folder
                .join(format!("manifest-{}.{LEFT}", self.rank.rank)),
            "",
        );
    }

    /// Leaves a process behind that runs `sum_up` if this machine's ranks are killed before any
    /// could, as MPICH kills them after `MPI_Abort`. That takes every machine's, so a job has one.
    pub fn post_deputy(&self, sum_up: impl FnOnce()) {
        if File::create_new(self.folder.join("deputy")).is_err() {
            return;
        }
        // SAFETY: this process has one thread. The deputy closes what it inherited, since the
        // launcher waits for the ends of its pipes, and never returns to code that owns any of it.
        unsafe {
            match libc::fork() {
                0 if libc::setsid() < 0 || libc::fork() != 0 => libc::_exit(0),
                0 => {
                    if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) == 0 {
                        let _streams = [(); 3].map(|()| File::open("/dev/null"));
                        _ = catch_unwind(AssertUnwindSafe(|| self.stand_by(sum_up)));
                    }
                    libc::_exit(0)
                }
                child => _ = libc::waitpid(child, std::ptr::null_mut(), 0),
            }
        }
    }

    fn stand_by(&self, sum_up: impl FnOnce()) {
        let mut census = Census::of(&self.folder);
        while census.alive_here > 0 {
            std::thread::sleep(GRACE / 20);
            census = Census::of(&self.folder);
        }
        if census.killed > 0
            && !self.folder.join(SUMMED_UP).exists()
            && let Ok(summary) = File::create(self.folder.join("summary.txt"))
        {
            // SAFETY: the descriptor stays open, so nothing that refers to it dangles.
            unsafe { libc::dup2(summary.as_raw_fd(), libc::STDERR_FILENO) };
            sum_up();
        }
    }
}

/// The ranks of a run, as far as this machine can tell.
#[derive(Default)]
struct Census {
    arrived: usize,
    /// Their programs have not ended. Those of other machines may have been killed unseen.
    running: usize,
    killed: usize,
    alive_here: usize,
}

impl Census {
    fn of(run: &Path) -> Self {
        let mut census = Self::default();
        let machine = host_name();
        let paths = fs::read_dir(run)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for manifest in paths.filter(|path| NewRun::is_manifest(path)) {
            let present = manifest.with_extension(PRESENT);
            let is_here = fs::read_to_string(&present).is_ok_and(|its| its == machine);
            let is_free = |file| flock(&file, FlockOperation::NonBlockingLockShared).is_ok();
            let is_gone = is_here && File::open(present).is_ok_and(is_free);
            census.arrived += 1;
            census.alive_here += usize::from(is_here && !is_gone);
            census.running += usize::from(!is_gone && !manifest.with_extension(ENDED).exists());
            census.killed += usize::from(is_gone && !manifest.with_extension(LEFT).exists());
        }
        census
    }

    fn all_gone(&self) -> bool {
        self.running + self.alive_here == 0
    }
}
