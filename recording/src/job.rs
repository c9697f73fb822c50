//! What MPI launchers and Slurm say about this process.

use serde::{Deserialize, Serialize};

/// A process's place in a parallel job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub rank: u32,
    /// The number of ranks; 0 if the launcher does not say.
    pub size: u32,
}

/// MPI comes first: under `mpirun` in a Slurm allocation, `SLURM_PROCID` numbers the nodes'
/// daemons, not the ranks.
const RANK_AND_SIZE: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PMIX_RANK", "PMIX_SIZE"),
];

/// Variables that all ranks of one launch share, and that tend to differ between launches.
const JOB_IDENTITY: [&str; 6] = [
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "PMIX_NAMESPACE",
    "OMPI_MCA_orte_precondition_transports",
    "PBS_JOBID",
    "LSB_JOBID",
];

impl Rank {
    pub fn from_env() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.trim().parse().ok();
        RANK_AND_SIZE.into_iter().find_map(|(rank, size)| {
            Some(Self {
                rank: number(rank)?,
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
        for name in JOB_IDENTITY {
            hasher.write(std::env::var(name).unwrap_or_default().as_bytes());
        }
        let key = format!("{:016x}-{}", hasher.finish(), rank.size);
        Some(Self { key, rank })
    }
}

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}
