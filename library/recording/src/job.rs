//! What MPI launchers, batch systems and torchrun say about this process.

use serde::{Deserialize, Serialize};

/// A process's place in a parallel job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub rank: u32,
    /// The number of ranks; 0 if the launcher does not say.
    pub size: u32,
}

/// Each launcher's variables for the rank and the size, and one that must be set too. Launchers start
/// one another, and the innermost comes first: under `srun torchrun`, Slurm numbers only the nodes.
const RANK_VARIABLES: [[&str; 3]; 10] = [
    ["RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ""],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", ""],
    ["PMI_RANK", "PMI_SIZE", ""],
    // DeepSpeed and others follow torchrun.
    ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
    ["FLUX_TASK_RANK", "FLUX_JOB_SIZE", ""],
    ["PALS_RANKID", "PMI_SIZE", ""],
    [
        "SLURM_PROCID",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_STEP_NUM_TASKS",
    ],
    ["SLURM_PROCID", "SLURM_NTASKS", ""],
    ["PMIX_RANK", "PMIX_SIZE", ""],
];

/// Variables that all ranks of one launch share, and that tend to differ between launches.
const JOB_IDENTITY: [&str; 5] = [
    "SLURM_JOB_ID",
    "PBS_JOBID",
    "LSB_JOBID",
    "MASTER_ADDR",
    "MASTER_PORT",
];
/// Those that are sure to.
const LAUNCH_IDENTITY: [&str; 9] = [
    "SLURM_STEP_ID",
    "PMIX_NAMESPACE",
    "OMPI_MCA_orte_precondition_transports",
    "PMI_JOBID",
    "PALS_APID",
    "ALPS_APP_ID",
    "FLUX_JOB_ID",
    "MPIRUN_ID",
    "TORCHELASTIC_RUN_ID",
];

impl Rank {
    pub fn from_env() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// The rank that these variables give a process.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.trim().parse().ok();
        let is_set = |name: &str| variable(name).is_some();
        // A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is no rank.
        let is_batch = is_set("SLURM_SUBMIT_DIR") && !is_set("SLURM_STEP_ID");
        RANK_VARIABLES.into_iter().find_map(|[rank, size, sign]| {
            let applies =
                (sign.is_empty() || is_set(sign)) && !(is_batch && rank == "SLURM_PROCID");
            Some(Self {
                rank: number(rank).filter(|_| applies)?,
                size: number(size).unwrap_or(0),
            })
        })
    }
}

/// One rank's view of a parallel job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// Equal for all ranks of the job.
    pub key: String,
    pub rank: Rank,
}

impl Job {
    pub fn from_env() -> Option<Self> {
        use std::hash::Hasher;
        let rank = Rank::from_env()?;
        // Hashed, because Open MPI's value is the job's transport key and recordings get shared.
        let mut hasher = rustc_hash::FxHasher::default();
        for name in JOB_IDENTITY.into_iter().chain(LAUNCH_IDENTITY) {
            hasher.write(std::env::var(name).unwrap_or_default().as_bytes());
        }
        let key = format!("{:016x}-{}", hasher.finish(), rank.size);
        Some(Self { key, rank })
    }

    /// Whether the launcher has given this launch a name, so that no other has its key.
    pub fn is_named() -> bool {
        // That is torchrun's default.
        let names = |name: &&str| std::env::var_os(name).is_some_and(|value| value != "none");
        LAUNCH_IDENTITY.iter().any(names)
    }
}

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank_in(environment: &str) -> Option<(u32, u32)> {
        let variable = |name: &str| {
            let mut pairs = environment
                .split(' ')
                .filter_map(|pair| pair.split_once('='));
            pairs
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.into())
        };
        Rank::from_variables(variable).map(|rank| (rank.rank, rank.size))
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let batch = "SLURM_SUBMIT_DIR=/ SLURM_PROCID=1 SLURM_NTASKS=8";
        assert_eq!(rank_in(""), None);
        assert_eq!(rank_in(batch), None);
        let step = format!("{batch} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2");
        assert_eq!(rank_in(&step), Some((1, 2)));
        let mpi = format!("{step} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6");
        assert_eq!(rank_in(&mpi), Some((5, 6)));
        let torch = "RANK=9 WORLD_SIZE=16";
        for (more, rank) in [
            (torch.into(), (1, 2)),
            (format!("{torch} LOCAL_RANK=1"), (9, 16)),
            (
                format!("{torch} TORCHELASTIC_RUN_ID=none PMI_RANK=1"),
                (9, 16),
            ),
            ("FLUX_TASK_RANK=3 FLUX_JOB_SIZE=4".into(), (3, 4)),
            ("PALS_RANKID=7".into(), (7, 0)),
        ] {
            assert_eq!(rank_in(&format!("{step} {more}")), Some(rank), "{more}");
        }
    }
}
