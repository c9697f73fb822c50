//! How the ranks of a parallel job find their common run, and which of them sums it up.
//!
//! They agree through files in the run's directory alone: `wavemeter run` is no MPI process. Each rank
//! makes a fixed number of calls there. Only the last to end looks at the others' files.

use super::inherited;
use super::passes::Ending;
use super::processes::Pid;
use rustc_hash::FxBuildHasher;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};
use wavemeter_recording::folder::{JOB_FILE, NewRun};
use wavemeter_recording::{Exit, Job, Rank, host_name, sharing};

/// A directory with a file for each rank that has not ended, which holds its machine's name. The
/// rank that can remove the directory is the last.
const RUNNING: &str = "running";
/// Exists while a rank sums up, and holds its machine's name.
const SUMMING_UP: &str = "summing-up";
/// Holds the number of ranks that had ended by the latest summary, or 0 if some had not.
const SUMMED_UP: &str = "summed-up";
const DEPUTY: &str = "deputy";
/// How long a rank waits for those that have not started or, if its program failed, not ended.
const GRACE: Duration = Duration::from_secs(2);
/// How long it waits for another rank's summary.
const LONGEST_SUMMARY: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(50);

/// This rank's place in its job's run.
pub struct Member {
    rank: Rank,
    /// Every rank holds the job's file for as long as it lives.
    _alive: Option<File>,
}

/// The right to sum up the job, and how many ranks have ended.
pub struct Summary(usize);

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
            [true, ..] if is_over(run) => None,
            [true, true, true, _] => Some(0),
            [true, _, _, true] => Some(1),
            [true, false, ..] => Some(2),
            _ => None,
        }
    };
    let (rank, mut alive) = (job.rank, None);
    let run = NewRun::join(folder, Some(&job), distance, |run| {
        // Some cluster file systems have no locks. A killed job then has no deputy.
        let file = File::open(run.join(JOB_FILE))?;
        alive = sharing::hold(&file).is_ok().then_some(file);
        mark_running(run, rank)
    })?;
    Ok((
        run,
        Some(Member {
            rank,
            _alive: alive,
        }),
    ))
}

fn mark_running(run: &Path, rank: Rank) -> io::Result<()> {
    let running = run.join(RUNNING);
    loop {
        match File::create_new(running.join(rank.rank.to_string())) {
            // The directory goes whenever all ranks so far have ended.
            Err(error) if error.kind() == ErrorKind::NotFound => match fs::create_dir(&running) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            },
            created => return created?.write_all(host_name().as_bytes()),
        }
    }
}

/// For each rank that has not ended, whether it is on this machine.
fn running_here(run: &Path) -> impl Iterator<Item = bool> {
    let entries = fs::read_dir(run.join(RUNNING))
        .into_iter()
        .flatten()
        .flatten();
    entries.map(|entry| is_this_machine(&entry.path()))
}

fn is_this_machine(file: &Path) -> bool {
    fs::read_to_string(file).is_ok_and(|its| its == host_name())
}

fn has_summary(run: &Path) -> bool {
    run.join(SUMMING_UP).exists() || run.join(SUMMED_UP).exists()
}

/// Whether no rank can be expected any more. Locks may hold on one machine only.
fn is_over(run: &Path) -> bool {
    let is_abandoned = || matches!(sharing::is_held(&run.join(JOB_FILE)), Ok(false));
    has_summary(run) || (is_abandoned() && running_here(run).all(|is_here| is_here))
}

/// Whether `condition` came to hold within `limit`.
fn wait_until(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() >= limit {
            return false;
        }
        std::thread::sleep(POLL);
    }
    true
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
    /// Notes that this rank's program has ended, and decides whether this rank sums up.
    ///
    /// That is the last one to end. But a launcher kills the others once a rank has failed, so
    /// such a rank sees to a summary before it goes.
    pub fn end(&self, run: &NewRun, ending: &Ending) -> Option<Summary> {
        let (path, running) = (run.path(), run.path().join(RUNNING));
        _ = fs::remove_file(running.join(self.rank.rank.to_string()));
        let is_hurried = ending.was_interrupted;
        if fs::remove_dir(&running).is_ok() {
            return self.as_last(run, is_hurried);
        }
        if ending.exit == Exit::Code(0) || is_hurried {
            return None;
        }
        let is_early = !wait_until(GRACE, || has_summary(path)) && running.exists();
        if is_early && claim(path) {
            return Some(Summary(0));
        }
        wait_until(LONGEST_SUMMARY, || !path.join(SUMMING_UP).exists());
        None
    }

    /// No other rank is running, but some may not have started.
    fn as_last(&self, run: &NewRun, is_hurried: bool) -> Option<Summary> {
        let (path, size) = (run.path(), self.rank.size as usize);
        let unless_hurried = |limit| if is_hurried { Duration::ZERO } else { limit };
        let ended = run.ranks().unwrap_or(size);
        // A rank that starts later takes over. It marks itself as running before it is counted.
        let has_newcomer = || path.join(RUNNING).exists();
        if ended < size
            && wait_until(unless_hurried(GRACE), || {
                has_newcomer() || run.ranks().is_ok_and(|now| now != ended)
            })
        {
            return None;
        }
        if has_newcomer() {
            return None;
        }
        // After so long, the rank that was summing up has been killed.
        if !wait_until(unless_hurried(LONGEST_SUMMARY), || claim(path)) && is_hurried {
            return None;
        }
        if size > 0 && ended >= size {
            _ = run.merge_manifests();
        }
        let covered = fs::read_to_string(path.join(SUMMED_UP)).ok();
        match covered.and_then(|count| count.parse::<usize>().ok()) {
            Some(covered) if covered >= ended || is_hurried => {
                _ = fs::remove_file(path.join(SUMMING_UP));
                None
            }
            _ => Some(Summary(ended)),
        }
    }

    /// Leaves a process behind that runs `sum_up` if the ranks are killed before any could, as
    /// MPICH kills them after `MPI_Abort`. That takes every machine's, so a job has one.
    pub fn post_deputy(&self, run: &Path, sum_up: impl FnOnce()) {
        if File::create_new(run.join(DEPUTY)).is_err() {
            return;
        }
        // SAFETY: this process has one thread. The deputy closes what it inherited, since the
        // launcher waits for the ends of its pipes, and never returns to code that owns any of it.
        unsafe {
            match libc::fork() {
                0 if libc::setsid() < 0 || libc::fork() != 0 => libc::_exit(0),
                0 => {
                    inherited::close_all(|_| true);
                    let _streams = [(); 3].map(|()| File::open("/dev/null"));
                    _ = catch_unwind(AssertUnwindSafe(|| stand_by(run, sum_up)));
                    libc::_exit(0)
                }
                child => _ = libc::waitpid(child, std::ptr::null_mut(), 0),
            }
        }
    }
}

/// Fails only if another rank is summing up. On a full disk there is a summary all the same.
fn claim(run: &Path) -> bool {
    let created = File::create_new(run.join(SUMMING_UP));
    let claimed = created.and_then(|mut file| file.write_all(host_name().as_bytes()));
    !claimed.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
}

impl Summary {
    pub fn finish(self, run: &Path) {
        _ = fs::write(run.join(SUMMED_UP), self.0.to_string());
        _ = fs::remove_file(run.join(SUMMING_UP));
    }
}

/// The deputy's life. Where locks hold on one machine only, other machines' ranks may still run.
fn stand_by(run: &Path, sum_up: impl FnOnce()) {
    if sharing::wait_until_free(&run.join(JOB_FILE)).is_err() {
        return;
    }
    let was_killed = match has_summary(run) {
        true => is_this_machine(&run.join(SUMMING_UP)),
        false => !run.join(RUNNING).exists() || running_here(run).any(|is_here| is_here),
    };
    if was_killed && let Ok(summary) = File::create(run.join("summary.txt")) {
        // SAFETY: the descriptor stays open, so nothing that refers to it dangles.
        unsafe { libc::dup2(summary.as_raw_fd(), libc::STDERR_FILENO) };
        sum_up();
        Summary(0).finish(run);
    }
}
