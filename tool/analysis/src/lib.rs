//! Opens a run, and gives its events with names and clocks resolved, or its [`Report`].
//!
//! ```
//! use wavemeter_analysis::{Error, Event, Run};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../library/recording/tests/fixtures/version-1");
//! let report = Run::open(path)?.read(|context, event| {
//!     if let Event::Command(command) = event {
//!         println!("{}: {:?}", context.name(command.subject), command.status);
//!     }
//!     Ok::<_, Error>(())
//! })?;
//! println!("most time went to {}", report.kernels[0].name);
//! # assert_eq!(&*report.kernels[0].name, "void waves::step<float>(float*, int)");
//! # Ok::<_, Error>(())
//! ```
//!
//! - **One pass.** Each file is read once. The report is added up while the caller sees the events.
//! - **Memory grows with distinct names, not with records.** What must be sorted goes through
//!   temporary files.
//! - **Damage is not an error.** What can be read is reported, and a warning names the rest.
//! - **Events come file by file**, and within one thread in the order in which they began. They
//!   are not sorted across threads.

pub mod aside;
mod causes;
pub mod diff;
mod events;
mod filter;
mod findings;
pub mod host;
mod labels;
mod parallel;
pub mod report;
mod run;
mod sites;
mod sorter;
mod span;
pub mod stats;
mod stream;
mod studies;
mod tally;
pub mod text;
mod warnings;

pub use events::{
    Annotation, Call, Change, Class, Command, Context, CounterRow, Event, Extent, HostSample,
};
pub use events::{
    Index, KnownDevice, Launch, Memory, Pause, Sample, Skipped, Source, Status, Subject, Variant,
};
pub use report::{Bound, Finding, Point, Quantity, Rate, Report, Series, Verdict, course};
pub use run::{Error, Moment, Run, RunFile, Slice, is_collective};
pub use sites::{Site, Sites};
pub use span::Span;
