//! PM4 streams.
use crate::memory::View;
use wavemeter_sim_model::{Gpu, Launch, Slot};
pub struct Registers;
impl Registers {
    pub fn new(_: &Gpu, _: Slot) -> Self {
        Self
    }
    pub fn count(&mut self, _: &Launch, _: bool) {}
}
pub struct QueueState<'a> {
    pub is_idle: bool,
    pub counts_waves: &'a mut bool,
}
pub struct Stream;
impl Stream {
    pub fn of(_: &[u32; 16]) -> Self {
        Self
    }
    pub fn advance(&mut self, _: View, _: &mut Registers, _: QueueState) -> bool {
        true
    }
}
