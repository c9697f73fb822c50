//! A stand-in for the counter half of AMD's `libhsa-amd-aqlprofile64.so`, version 2.0.
//!
//! It builds the same PM4 and accepts the same bad input. Where the real library would abort, crash
//! or overrun a buffer, this one reports a fault. It knows nothing of counter values: those come
//! from the simulated GPU running the streams, so the real library works in its place.

mod agents;
mod profile;
mod streams;

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;
use std::{env, ptr};

use wavemeter_sim_model::pm4::raw_slot;
use wavemeter_sim_model::run::{self, Count, fault};

use profile::{Event, Packet, Part, Profile, Sample};
use streams::Stream;

const SUCCESS: u32 = 0;
const ERROR: u32 = 0x1000;
const INVALID_ARGUMENT: u32 = 0x1001;

/// Attributes of `get_info`.
const COMMAND_BUFFER_SIZE: u32 = 0;
const OUTPUT_SIZE: u32 = 1;
const SAMPLE: u32 = 2;
const BLOCK_REGISTERS: u32 = 4;
const BLOCK_ID: u32 = 5;
const ENABLE_STREAM: u32 = 6;
const DISABLE_STREAM: u32 = 7;
const IDLE_STREAM: u32 = 8;

enum Error {
    Message(&'static str),
    /// These two leave the thread's last message as it was.
    Silent,
    InvalidArgument,
}

impl From<&'static str> for Error {
    fn from(message: &'static str) -> Self {
        Self::Message(message)
    }
}

#[repr(C)]
struct BlockQuery {
    name: *const c_char,
    id: u32,
    instances: u32,
}

thread_local! {
    /// Leaked, since the runtimes also call us while threads are ending.
    static LAST_MESSAGE: Cell<&'static CStr> = const { Cell::new(c"") };
}

/// With `AQLPROFILE_READ_API=0`, the stop packet reads the counters and there is no read packet.
fn has_read_packet() -> bool {
    static IS_OFF: LazyLock<bool> =
        LazyLock::new(|| env::var("AQLPROFILE_READ_API").is_ok_and(|value| value == "0"));
    !*IS_OFF
}

/// Counts the call, fails it if told to, and turns its result into a status.
fn answer(call: Count, body: impl FnOnce() -> Result<u32, Error>) -> u32 {
    match if call.fails() {
        Err("injected failure".into())
    } else {
        body()
    } {
        Ok(status) => status,
        Err(Error::InvalidArgument) => INVALID_ARGUMENT,
        Err(Error::Silent) => ERROR,
        Err(Error::Message(message)) => {
            if LAST_MESSAGE.get().to_bytes() != message.as_bytes() {
                let message = CString::new(message).unwrap_or_default();
                LAST_MESSAGE.set(Box::leak(message.into_boxed_c_str()));
            }
            ERROR
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_version_major() -> u32 {
    2
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_version_minor() -> u32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_error_string(message: &mut *const c_char) -> u32 {
    *message = LAST_MESSAGE.get().as_ptr();
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_ven_amd_aqlprofile_validate_event(
    agent: u64,
    event: &Event,
    is_valid: *mut bool,
) -> u32 {
    // SAFETY: the caller gives us a place for the result.
    let tell = |value| unsafe { is_valid.write(value) };
    tell(false);
    answer(Count::AqlValidate, || {
        tell(agents::target(agent)?.block(event).is_ok());
        Ok(SUCCESS)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_start(
    profile: &mut Profile,
    packet: Option<&mut Packet>,
) -> u32 {
    answer(Count::AqlStart, || profile.build(packet).map(|()| SUCCESS))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_stop(profile: &Profile, packet: Option<&mut Packet>) -> u32 {
    answer(Count::AqlStop, || {
        profile.aim(Part::Stop, packet).map(|()| SUCCESS)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_read(profile: &Profile, packet: Option<&mut Packet>) -> u32 {
    answer(Count::AqlRead, || {
        if !has_read_packet() {
            return Err(Error::Silent);
        }
        profile.aim(Part::Read, packet).map(|()| SUCCESS)
    })
}

/// Today's library always fails here. With a gfx8 GPU we play an older one, which expands the
/// packet into a barrier, a slot of PM4, and a barrier that takes over the completion signal.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_ven_amd_aqlprofile_legacy_get_pm4(
    packet: &Packet,
    slots: *mut [Packet; 3],
) -> u32 {
    const BARRIER_AND_WITH_FENCES: u32 = 3 | 1 << 8 | 2 << 9 | 2 << 11;
    if !run::gpus().iter().any(|gpu| gpu.takes_raw_pm4()) {
        return ERROR;
    }
    let mut before = Packet::default();
    before[0] = BARRIER_AND_WITH_FENCES;
    let mut after = before;
    after[14..].copy_from_slice(&packet[14..]);
    let commands = raw_slot([packet[1], packet[2], packet[3], packet[4]]);
    // SAFETY: the caller gives us 192 bytes.
    unsafe { slots.write_unaligned([before, commands, after]) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_ven_amd_aqlprofile_iterate_data(
    profile: &Profile,
    callback: unsafe extern "C" fn(u32, *mut Sample, *mut c_void) -> u32,
    data: *mut c_void,
) -> u32 {
    // SAFETY: the caller's own callback, with its own data.
    let visit = |mut sample| unsafe { callback(SAMPLE, &raw mut sample, data) };
    answer(Count::AqlIterate, || profile.samples(visit))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_ven_amd_aqlprofile_get_info(
    profile: *mut Profile,
    attribute: u32,
    value: *mut c_void,
) -> u32 {
    // SAFETY: `profile` is null or valid, and `value` is null or of the attribute's type.
    answer(Count::AqlInfo, || unsafe {
        let profile = profile.as_mut().ok_or("NULL argument 'profile'")?;
        let target = profile.target()?;
        match attribute {
            ENABLE_STREAM.. => {
                return queue_stream(profile, attribute, value.cast::<Packet>().as_mut());
            }
            _ if value.is_null() => return Err("NULL argument 'value'".into()),
            COMMAND_BUFFER_SIZE => ptr::write(value.cast(), 0x2000u32),
            OUTPUT_SIZE => ptr::write(value.cast(), 0x1800u32),
            SAMPLE => return find_sample(profile, &mut *value.cast()),
            BLOCK_REGISTERS => {
                let Some(event) = profile.events().first() else {
                    fault("aqlprofile crashes: the profile has no first event");
                };
                ptr::write(value.cast(), target.registers(target.block(event)?) as u32);
            }
            BLOCK_ID => {
                let query: &mut BlockQuery = &mut *value.cast();
                let name = CStr::from_ptr(query.name).to_bytes();
                let block = target
                    .blocks
                    .iter()
                    .find(|block| block.name.as_bytes() == name);
                let block = block.ok_or(Error::Silent)?;
                (query.id, query.instances) = (block.id, block.instances);
            }
            _ => return Err(Error::InvalidArgument),
        }
        Ok(SUCCESS)
    })
}

/// Fills in the value of one sample of an event, or with the largest id their sum.
fn find_sample(profile: &Profile, wanted: &mut Sample) -> Result<u32, Error> {
    wanted.value = 0;
    profile.samples(|sample| {
        let matches = sample.event == wanted.event;
        if matches && wanted.id == u32::MAX {
            wanted.value += sample.value;
        } else if matches && wanted.id == sample.id {
            wanted.value = sample.value;
            return profile::BREAK;
        }
        SUCCESS
    })
}

/// A stream of one command, which concerns only the queue that runs it.
fn queue_stream(
    profile: &mut Profile,
    attribute: u32,
    packet: Option<&mut Packet>,
) -> Result<u32, Error> {
    let target = profile.target()?;
    let mut stream = Stream::new(target.gpu, &[]);
    match attribute {
        ENABLE_STREAM | DISABLE_STREAM => stream.count_this_queue(attribute == ENABLE_STREAM),
        IDLE_STREAM => stream.wait_until_idle(),
        _ => return Err("get_info, not supported op".into()),
    }
    let (commands, size) = (&mut profile.commands, 4 * stream.words.len());
    if commands.address.is_null() {
        commands.size = size as u32;
    } else if commands.size as usize == size {
        let packet = packet.ok_or("NULL argument 'value'")?;
        commands.write(0, &stream.words);
        target.aim(Some(packet), commands.address, size);
    } else {
        return Err("get_info, wrong profile cmd size".into());
    }
    Ok(SUCCESS)
}
