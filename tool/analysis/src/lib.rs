//! Opens a run, and gives its events with names and clocks resolved, or its [`Report`].
//!
//! ```
//! use wavemeter_analysis::{Error, Event, Run};
//!
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../library/recording/tests/fixtures/version-1");
//! let report = Run::open(folder)?.read(|context, event| {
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
mod findings;
pub mod host;
mod labels;
pub mod model;
mod parallel;
mod run;
mod sites;
mod slice;
mod sorter;
pub mod stats;
mod stream;
mod studies;
mod tally;
pub mod text;
mod warnings;

pub use causes::course;
pub use host::HostSample;
pub use model::{Finding, Quantity, Report};
pub use run::{Error, Run, RunFile, is_collective};
pub use sites::{Site, Sites};
pub use slice::{Moment, Slice};
pub use stream::event::*;
pub use stream::index::{Class, Index, KnownDevice, Subject, Variant};
pub use stream::source::Source;
pub use studies::limits::{Bound, Rate, Verdict};
pub use studies::series::{Point, Series};
