//! The files that share a prefix.

use super::sheet::{Form, Sheet};
use super::stats::{self, Stats};
use super::untimed::Untimed;
use super::{Destination, Topic, agents};
use crate::Names;
use crate::output::Draft;
use rustc_hash::FxHashMap;
use std::io;
use std::path::PathBuf;
use wavemeter_analysis::{Report, Source};
use wavemeter_recording::{Api, Function};

const API: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";
const STATS: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";
/// Programs put step numbers into range names. Beyond this many names, the rest share a row.
const MAX_NAMES: usize = 10_000;

/// A file with a row for each record. They are in the order of [`TRACES`].
#[derive(Clone, Copy)]
pub enum Trace {
    Kernels,
    Copies,
    Markers,
    Counters,
    HipCalls,
    OpenClCalls,
    Allocations,
    Samples,
}

impl Trace {
    pub fn of(function: &Function) -> Self {
        match function.api {
            Api::Hip => Self::HipCalls,
            _ => Self::OpenClCalls,
        }
    }
}

struct About {
    topic: Topic,
    form: Form,
    /// The file of its statistics, and its row in `domain_stats`.
    stats: Option<(&'static str, &'static str)>,
    /// Whether our own layout has it even without a row.
    always: bool,
}

const TRACES: [About; 8] = [
    About {
        topic: Topic::Kernels,
        form: Form {
            kind: "kernel_trace",
            columns: "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,\
                Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,\
                Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,\
                Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z",
            ours: ",Process_Id,Rank",
        },
        stats: Some(("kernel_stats", "KERNEL_DISPATCH")),
        always: true,
    },
    About {
        topic: Topic::Copies,
        form: Form {
            kind: "memory_copy_trace",
            columns: "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,\
                Correlation_Id,Start_Timestamp,End_Timestamp",
            ours: ",Bytes,Command,Process_Id,Rank",
        },
        stats: Some(("memory_copy_stats", "MEMORY_COPY")),
        always: true,
    },
    About {
        topic: Topic::Markers,
        form: Form {
            kind: "marker_api_trace",
            columns: API,
            ours: ",Rank",
        },
        stats: Some(("marker_api_stats", "MARKER_API")),
        always: true,
    },
    About {
        topic: Topic::Counters,
        form: Form {
            kind: "counter_collection",
            columns: "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,\
                Kernel_Id,Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,\
                Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,\
                End_Timestamp",
            ours: ",Launch,Pass,Rank",
        },
        stats: None,
        always: true,
    },
    About {
        topic: Topic::Calls,
        form: Form {
            kind: "hip_api_trace",
            columns: API,
            ours: ",Status,Error,Site,Rank",
        },
        stats: Some(("hip_api_stats", "HIP_API")),
        always: false,
    },
    About {
        topic: Topic::Calls,
        form: Form {
            kind: "opencl_api_trace",
            columns: API,
            ours: ",Status,Error,Site,Rank",
        },
        stats: Some(("opencl_api_stats", "OPENCL_API")),
        always: false,
    },
    About {
        topic: Topic::Allocations,
        form: Form {
            kind: "memory_allocation_trace",
            columns: "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,\
                Start_Timestamp,End_Timestamp",
            ours: ",Function,Site,Process_Id,Rank",
        },
        stats: Some(("memory_allocation_stats", "MEMORY_ALLOCATION")),
        always: false,
    },
    About {
        topic: Topic::Counters,
        form: Form {
            kind: "counter_samples",
            columns: "Agent_Id,Process_Id,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp",
            ours: ",Rank",
        },
        stats: None,
        always: false,
    },
];

pub struct Set {
    pub place: Destination,
    topics: Option<Vec<Topic>>,
    sheets: [Option<Sheet>; TRACES.len()],
    /// By subject. Boxed, as a table of 100,000 has a third of its places empty and grows by copying.
    pub kernels: FxHashMap<usize, Box<Stats>>,
    named: [FxHashMap<String, Stats>; TRACES.len()],
    /// Calls that were only added up. They have no times, so they are in no slice.
    unrecorded: Vec<(Trace, String, Stats)>,
    pub untimed: Untimed,
}

impl Set {
    pub fn new(place: Destination, topics: Option<Vec<Topic>>) -> Self {
        let sheets = TRACES.each_ref().map(|about| {
            let wanted = topics.as_ref().is_none_or(|it| it.contains(&about.topic));
            wanted.then(|| Sheet::new(&place.prefix, &about.form, topics.is_none()))
        });
        Self {
            place,
            topics,
            sheets,
            kernels: FxHashMap::default(),
            named: Default::default(),
            unrecorded: Vec::new(),
            untimed: Untimed::default(),
        }
    }

    /// `None` if that file is not wanted.
    #[inline]
    pub fn sheet(&mut self, trace: Trace) -> Option<&mut Sheet> {
        self.sheets[trace as usize].as_mut()
    }

    pub fn stats(&mut self, trace: Trace, name: &str) -> &mut Stats {
        let all = &mut self.named[trace as usize];
        let fits = all.len() < MAX_NAMES || all.contains_key(name);
        let name = if fits { name } else { "(other names)" };
        if !all.contains_key(name) {
            all.insert(name.into(), Stats::default());
        }
        all.get_mut(name).expect("it was just added")
    }

    pub fn end_process(&mut self, source: &Source) -> io::Result<()> {
        let definitions = source.definitions;
        for (id, totals) in definitions.calls.iter().filter(|_| source.file.pass == 0) {
            if let Some(function) = definitions.functions.get(id) {
                let stats = Stats::added_up(totals.unrecorded, totals.unrecorded_ns);
                (self.unrecorded).push((Trace::of(function), function.name.clone(), stats));
            }
        }
        self.sheets.iter_mut().flatten().try_for_each(Sheet::rest)
    }

    /// Each file whole, or its name if it is left out.
    pub fn close(
        mut self,
        report: &Report,
        names: Names,
    ) -> io::Result<Vec<Result<Draft, PathBuf>>> {
        let has_every_call = (self.unrecorded.iter()).all(|(.., stats)| stats.is_empty());
        let unrecorded = std::mem::take(&mut self.unrecorded).into_iter();
        for (trace, name, stats) in unrecorded.filter(|_| report.run.slice.is_none()) {
            self.stats(trace, &name).merge(&stats);
        }
        let estimates = std::mem::take(&mut self.untimed).estimates(report);
        for (subject, direction, stats) in &estimates {
            match direction {
                Some(direction) => self.stats(Trace::Copies, direction).merge(stats),
                None => self.kernels.entry(*subject).or_default().merge(stats),
            }
        }
        let (prefix, ours) = (&self.place.prefix, self.topics.is_none());
        let with_stats = self.topics.is_none_or(|it| it.contains(&Topic::Stats));
        let stats_sheet = |kind| {
            let (columns, ours) = (STATS, ",Estimated_Calls");
            Sheet::new(
                prefix,
                &Form {
                    kind,
                    columns,
                    ours,
                },
                // Estimates need their mark, in any layout.
                !estimates.is_empty(),
            )
        };
        let (mut files, mut domains) = (Vec::new(), Vec::new());
        for ((about, sheet), mut named) in TRACES.iter().zip(self.sheets).zip(self.named) {
            let Some(sheet) = sheet else { continue };
            files.push(sheet.close(ours && about.always)?);
            if let Some((kind, domain)) = about.stats.filter(|_| with_stats) {
                let mut sheet = stats_sheet(kind);
                let name = |subject: usize| names.of(&report.index.subjects[subject]);
                let kernels =
                    (self.kernels.iter_mut()).map(|(it, stats)| (name(*it), &mut **stats));
                let all = match about.topic {
                    Topic::Kernels => stats::write(&mut sheet, kernels),
                    _ => stats::write(&mut sheet, named.iter_mut()),
                };
                // Calls that nobody asked for would take the percentages of the device's work.
                let is_asked_for = about.always || !ours || has_every_call;
                domains.extend(Some((domain, all?)).filter(|_| is_asked_for));
                files.push(sheet.close(ours && about.always)?);
            }
        }
        if with_stats {
            let mut sheet = stats_sheet("domain_stats");
            stats::write(
                &mut sheet,
                domains.iter_mut().map(|(name, all)| (*name, all)),
            )?;
            files.push(sheet.close(ours)?);
        }
        // A process that did nothing on a device, such as a shell, leaves no file at all.
        if files.iter().any(Result::is_ok) {
            files.push(agents::sheet(prefix, &report.index, ours)?.close(true)?);
        }
        Ok(files)
    }
}
