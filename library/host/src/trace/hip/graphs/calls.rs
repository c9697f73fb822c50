//! The calls that build and change graphs.

use super::{Captured, KERNEL, Work};
use crate::trace::hip::api::{CopyForm, NodeForm, Role};
use crate::trace::hip::arguments::CopyRequest;
use crate::trace::hip::call::{self, HipCall};
use crate::trace::hip::runtime;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_recording::SiteId;

impl HipCall {
    /// For a call that has succeeded without making a command. Returns whether it was captured.
    pub fn note_capture(&self) -> bool {
        let (hip, role) = (self.hip, self.api.role);
        let adds_node = match role {
            Role::Launch(_) => true,
            Role::Copy(_) | Role::Fill(_) | Role::Allocate(..) | Role::Free(_) => {
                self.api.stream.is_some()
            }
            _ => false,
        };
        if !adds_node || !hip.gate.has_captured.load(Relaxed) {
            return false;
        }
        let Some(capture) = call::hidden(|| runtime()?.capture(self.stream_handle())) else {
            return false;
        };
        let copy = match role {
            Role::Copy(form) if form != CopyForm::Batch => self.copy_at(0, Some(form)),
            _ => None,
        };
        match role {
            // Only now is it known whether the function is a stub.
            Role::Launch(form) => _ = hip.kernel(self.arguments.function(form), form.takes_stub()),
            Role::Allocate(..) => hip.memory.expect_unseen(),
            _ => {}
        }
        if let Some(node) = capture.latest {
            hip.graphs
                .add_node(node, self.captured(capture.graph, copy), false);
        }
        true
    }

    /// For any other call that has succeeded.
    pub fn change_graph(&self) {
        let (hip, arguments) = (self.hip, self.arguments);
        let (graphs, first) = (&hip.graphs, || arguments.first());
        match self.api.role {
            Role::AddNode(form) => {
                let copy = match form {
                    NodeForm::Copy(form) => self.copy_at(48, form),
                    _ => None,
                };
                if form == NodeForm::Any || self.api.function.name.contains("MemAlloc") {
                    hip.memory.expect_unseen();
                }
                let captured = self.captured(arguments.word(16), copy);
                graphs.add_node(arguments.created(), captured, true);
            }
            Role::SetCopyNode(form) => graphs.set_copy(first(), self.copy_at(8, form)),
            Role::SetExecutableNode(NodeForm::Child) => graphs.forget_plan(first()),
            Role::SetExecutableNode(form) => {
                let parameters = || arguments.follow(16);
                let work = match form {
                    NodeForm::Kernel => Some(hip.kernel_work(parameters())),
                    NodeForm::Any if parameters().integer(0) == KERNEL => {
                        Some(hip.kernel_work(parameters().skip(16)))
                    }
                    NodeForm::Fill => Some(Work::Fill(Some(parameters().fill_bytes()))),
                    NodeForm::Copy(form) => self.copy_at(16, form).map(Work::Copy),
                    _ => None,
                };
                graphs.change_node(first(), arguments.word(8), |node| {
                    node.work = work.unwrap_or(match node.work {
                        Work::Copy(_) => Work::Copy(CopyRequest::default()),
                        Work::Fill(_) => Work::Fill(None),
                        other => other,
                    });
                });
            }
            Role::EnableNode => graphs.change_node(first(), arguments.word(8), |node| {
                node.is_enabled = arguments.integer(16) != 0;
            }),
            Role::Instantiate => hip.plan_graph(arguments.created(), arguments.word(16), false),
            Role::UpdateExecutable => hip.plan_graph(first(), arguments.word(8), true),
            Role::DestroyGraph => graphs.forget_graph(first()),
            Role::DestroyExecutable => graphs.forget_plan(first()),
            _ => {}
        }
    }

    fn copy_at(&self, offset: usize, form: Option<CopyForm>) -> Option<CopyRequest> {
        Some(
            self.hip
                .copy_request(self.arguments.skip(offset), form?, 0)
                .0,
        )
    }

    /// A graph that is captured during a pause may be launched after it, so this takes a site anyway.
    fn captured(&self, graph: usize, copy: Option<CopyRequest>) -> Captured {
        let site = match self.site {
            SiteId(0) => self
                .hip
                .session
                .caller()
                .map(|it| it.site())
                .unwrap_or_default(),
            known => known,
        };
        Captured { graph, site, copy }
    }
}
