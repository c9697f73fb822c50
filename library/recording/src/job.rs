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
const MPI_RANK_AND_SIZE: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
];

/// Variables that all ranks of one launch share, and that tend to differ between launches.
const JOB_IDENTITY: [&str; 3] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"];
/// Those that are sure to.
const LAUNCH_IDENTITY: [&str; 8] = [
    "SLURM_STEP_ID",
    "PMIX_NAMESPACE",
    "OMPI_MCA_orte_precondition_transports",
    "PMI_JOBID",
    "PALS_APID",
    "ALPS_APP_ID",
    "FLUX_JOB_ID",
    "MPIRUN_ID",
];

impl Rank {
    pub fn from_env() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// The rank that these variables give a process.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.trim().parse().ok();
        let pair = |(rank, size)| {
            Some(Self {
                rank: number(rank)?,
                size: number(size).unwrap_or(0),
            })
        };
        // A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is alone.
        let batch = variable("SLURM_SUBMIT_DIR").is_some() && variable("SLURM_STEP_ID").is_none();
        let tasks = match variable("SLURM_STEP_NUM_TASKS") {
            Some(_) => "SLURM_STEP_NUM_TASKS",
            None => "SLURM_NTASKS",
        };
        let slurm = (!batch).then_some(("SLURM_PROCID", tasks));
        let pmix = [("PMIX_RANK", "PMIX_SIZE")];
        MPI_RANK_AND_SIZE
            .into_iter()
            .chain(slurm)
            .chain(pmix)
            .find_map(pair)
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
        LAUNCH_IDENTITY
            .iter()
            .any(|name| std::env::var_os(name).is_some())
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
    }
}
