//! Packets that cannot outlive the memory and the signals that they name.
//!
//! A [`Packet`] is 64 plain bytes, and nothing keeps a copy from reaching the GPU after the buffer
//! behind it was freed. A [`Stream`] borrows from the owner of its buffers and gives out no copy. A
//! [`Batch`] takes only streams and signals that live as long as its queue.

use crate::{Packet, Packets, Signal};
use std::marker::PhantomData;

/// Packets that run commands from buffers which live for `'a`.
///
/// ```
/// # use wavemeter_hsa::{Batch, Stream};
/// # struct Profile;
/// # impl Profile { fn start(&self) -> Stream<'_> { unsafe { Stream::new(&[]) } } }
/// let profile = Profile;
/// let start = profile.start();
/// Batch::default().run(start);
/// drop(profile);
/// ```
///
/// ```compile_fail,E0505
/// # use wavemeter_hsa::{Batch, Stream};
/// # struct Profile;
/// # impl Profile { fn start(&self) -> Stream<'_> { unsafe { Stream::new(&[]) } } }
/// let profile = Profile;
/// let start = profile.start();
/// drop(profile);
/// Batch::default().run(start);
/// ```
///
/// Copying the packets out takes `unsafe`:
///
/// ```compile_fail,E0133
/// fn copy(stream: wavemeter_hsa::Stream) -> Vec<wavemeter_hsa::Packet> {
///     stream.unbound().to_vec()
/// }
/// ```
#[derive(Clone, Copy)]
#[must_use = "nothing happens until a queue runs it"]
pub struct Stream<'a>(&'a [Packet]);

impl<'a> Stream<'a> {
    /// # Safety
    /// All that `packets` point to lives for `'a`.
    pub unsafe fn new(packets: &'a [Packet]) -> Self {
        Self(packets)
    }

    /// # Safety
    /// The caller keeps the stream's owner until the GPU has run every copy.
    pub unsafe fn unbound(self) -> &'a [Packet] {
        self.0
    }
}

/// Packets for a queue that is destroyed before `'a` ends.
///
/// A [`crate::Rewriter`] outlives its queue, so it may name what it owns:
///
/// ```
/// # use wavemeter_hsa::{Batch, Signal};
/// fn rewrite<'a>(own: &'a Signal, out: &mut Batch<'a>) {
///     out.wait_for(own);
/// }
/// ```
///
/// It may not name what is gone when the GPU gets there:
///
/// ```compile_fail,E0597
/// # use wavemeter_hsa::{Batch, Signal};
/// fn rewrite<'a>(local: Signal, out: &mut Batch<'a>) {
///     out.wait_for(&local);
/// }
/// ```
#[derive(Default)]
pub struct Batch<'a> {
    pub(crate) packets: Packets,
    names: PhantomData<&'a Signal>,
}

impl<'a> Batch<'a> {
    /// A packet of the program, which answers for what it names.
    pub fn pass(&mut self, packet: Packet) {
        self.packets.push(packet);
    }

    /// A packet of the program that decrements a signal of ours, in place of none.
    pub fn pass_completing(&mut self, packet: Packet, signal: &'a Signal) {
        self.packets.push(packet.completing(signal.handle()));
    }

    pub fn run(&mut self, stream: Stream<'a>) {
        self.packets.extend(stream.0.iter().copied());
    }

    /// Holds the queue until `gate` is zero.
    pub fn wait_for(&mut self, gate: &'a Signal) {
        self.packets.push(Packet::wait_for(gate.handle()));
    }

    /// Decrements `signal` once all earlier packets have completed.
    pub fn report_to(&mut self, signal: &'a Signal) {
        self.pass_completing(Packet::barrier(), signal);
    }

    /// Decrements `signal` when the queue has read this far. It delays nothing.
    pub fn mark(&mut self, signal: &'a Signal) {
        match self.packets.last_mut() {
            Some(last) if last.is_barrier() && last.completion_signal().handle == 0 => {
                *last = last.completing(signal.handle());
            }
            _ => self.pass_completing(Packet::no_op(), signal),
        }
    }

    pub fn packets(&self) -> usize {
        self.packets.len()
    }

    /// For packets whose owner learns from a signal when it may go.
    ///
    /// # Safety
    /// What is appended names only memory and signals that are kept until the GPU has run it.
    pub unsafe fn unbound(&mut self) -> &mut Packets {
        &mut self.packets
    }
}
