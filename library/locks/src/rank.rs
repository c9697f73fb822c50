//! The lock order. A thread that holds a lock may wait only for those further down this list.
//!
//! Locks of the runtimes come before all of ours: ROCr calls us with a queue's lock held.

crate::order::ranks! {
    /// Held while we call HIP about a stream, and so while HIP calls us and the plugins.
    HipGate;

    // Tracing OpenCL. No event is released and no plugin is called under any of these.
    /// The devices that have been described.
    OpenClDevices;
    /// A queue's unfinished commands. Their events are queried under it.
    Backlog;
    /// The side of a queue that enqueueing threads use.
    Intake;
    /// The best pair of a device's clock and the host's.
    ClockPairing;
    /// What each program was built from.
    Programs;
    /// What is known of some kernel objects.
    KernelObjects;
    /// The kernels that have had their first launch.
    LaunchedKernels;
    /// Some of the program's events, with the ids of their commands.
    EventIds;
    /// The references to contexts and kernels.
    Lifetimes;
    /// The latest uploads to each place.
    Uploads;
    /// Buffers and images, with their references.
    MemoryObjects;
    /// SVM and mappings.
    MemoryRanges;

    // Tracing HIP, and annotations.
    /// What the nodes of graphs were captured with.
    HipGraphs;
    /// The graph launches whose records are coming in.
    HipGraphLaunches;
    /// What recent downloads read.
    HipRoundTrips;
    /// The program's streams.
    HipStreams;
    /// Where each event was recorded.
    HipEvents;
    /// What one stream's next command has to wait for.
    HipWaits;
    /// One bucket of the commands that HIP has not yet reported.
    HipPending;
    /// One thread's share of the names, kernels and queues that have been recorded.
    HipCache;
    /// All of those.
    HipIds;
    /// The program's allocations.
    HipMemory;
    /// The hashes of modules.
    HipPrograms;
    /// The hashes of what hiprtc's programs are to compile.
    HipSources;
    /// Open ranges, and the texts that handles stand for.
    Annotations;

    // Counting.
    /// Who may enqueue while kernels are replayed, and the commands that have not ended.
    Replay;
    /// The order of a command queue's launches. It is held while one is enqueued.
    LaunchOrder;
    /// The OpenCL devices whose counters have been set up. It is held while one is.
    CountedDevices;
    /// What each NVIDIA GPU's sampler is used for. It is held while one is set up.
    NvidiaGpus;
    /// The workers of a CPU device that have answered.
    RollCall;
    /// The handles of the `cl_amd` functions.
    CounterHandles;
    /// A device's windows. It is held while a Begin or an End is enqueued.
    DeviceWindows;
    /// The event of a device's newest End.
    LastEnd;
    /// The events of Begin and End that the program holds.
    CommandTypes;
    /// The commands that wait for their turn on an NVIDIA GPU.
    NvidiaTurns;
    /// The kernels that carry Begin and End on an AMD GPU.
    MarkerKernels;
    /// What an AMD GPU's counters are used for. It is held while they are set up.
    GpuUse;
    /// The signals that are kept for ROCr's next queues.
    UnfiredEvents;
    /// The intercepted queues.
    HardwareQueues;
    /// Who has reserved which slots of one of them.
    Claims;
    /// The kernels that ROCr has loaded.
    LoadedKernels;
    /// The OpenCL launches whose packets have yet to come.
    Announcements;
    /// The launch counts of each kernel name.
    Tallies;
    /// Whose turn it is on a device.
    Turns;
    /// The completion signal of the kernel that has its turn on a GPU.
    Withheld;
    /// When the counting of a launch on a CPU began.
    CpuLaunch;
    /// Whether a sampler is to go on.
    Sampler;
    /// The Begins and Ends whose packets have yet to come.
    Tickets;
    /// Which window a counter belongs to.
    Counter;
    /// One window's progress and values.
    Window;
    /// The sampler that an NVIDIA GPU's windows share.
    NvidiaSampler;
    /// The counts of one of those windows.
    NvidiaCounts;
    /// Which hardware queues have their counting switched on.
    QueueSwitches;
    /// The perf events that a CPU device has open.
    PerfEvents;
    /// Where the span of a set of perf events began, and its counts.
    PerfSpan;
    /// The descriptors of one perf event.
    PerfFiles;
    /// The copy of aqlprofile that knows today's GPUs.
    Aqlprofile;
    /// The power levels to restore at exit.
    PowerLevels;

    // Capture.
    /// The copies of kernel arguments and of sources. The runtime is not called under it.
    Shadows;

    // The session. Any part may call it.
    /// The plugins that have started.
    Plugins;
    /// How long each kernel runs, for `--overhead`.
    KernelLengths;
    /// Each device's measure of what timing a command costs.
    CostMeters;
    /// The samples of one of those.
    CostSamples;
    /// When recording was paused and resumed.
    PauseHistory;
    /// The state of threads that have ended.
    SpareCallers;
    /// The warnings that have been given.
    Warnings;

    // The recorder, which calls nothing back.
    /// The chunk that a thread appends to.
    Lane;
    /// Names, shapes and the other records that are written once.
    Definitions;
    /// The totals of commands that were written over.
    Discards;
    /// The file's length.
    Growth;
    /// The chunks that may be written over. Finishing a command can take it.
    ClosedChunks;
}
