//! Where each program was built, and with which options.

use super::Study;
use crate::report::ProgramBuild;
use crate::{Context, Event, Report};
use rustc_hash::FxHashMap;
use wavemeter_recording::Class;

/// The site and the options, by program.
#[derive(Default)]
pub struct Programs(FxHashMap<u64, (Option<usize>, String)>);

impl Study for Programs {
    fn event(&mut self, context: Context, event: Event) {
        if let Event::Call(call) = event
            && context.index.functions[call.function].class == Class::Build
            && call.raw.detail.status == 0
            && let program @ 1.. = call.raw.detail.subject
        {
            let options = || {
                context
                    .source
                    .text(call.raw.detail.note)
                    .unwrap_or_default()
            };
            self.0
                .entry(program)
                .or_insert_with(|| (call.site, options()));
        }
    }

    fn finish(mut self: Box<Self>, report: &mut Report) {
        for variant in report.kernels.iter().flat_map(|it| &it.variants) {
            if let Some((site, options)) = self.0.remove(&variant.program) {
                report.programs.push(ProgramBuild {
                    program: variant.program,
                    site: report.index.site(site),
                    options,
                });
            }
        }
    }
}
