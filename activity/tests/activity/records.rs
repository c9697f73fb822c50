//! Which records commands yield, and who gets them.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wavemeter_activity::correlation::{Current, Ids};
use wavemeter_activity::{
    Command, Detail, Hub, Kind, Op, RawRecord, Record, TaskKernel, byte_count,
};

pub fn command(kind: Kind, detail: Detail<'_>) -> Command<'_> {
    Command {
        kind,
        failed: false,
        correlation_id: 7,
        begin_ns: 100,
        end_ns: 200,
        device_id: 1,
        queue_id: 2,
        detail,
    }
}

fn listen<T: Send + 'static>(hub: &Hub, ops: &[Op], read: fn(&Record) -> T) -> Arc<Mutex<Vec<T>>> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    let receive = move |record: &Record<'_>| sink.lock().unwrap().push(read(record));
    hub.subscribe(ops, receive).unwrap();
    heard
}

#[test]
fn each_subscriber_gets_the_operations_it_asked_for() {
    let hub = Hub::new();
    let copies = listen(&hub, &[Op::Copy], |record| record.kind);
    assert_eq!(Op::ALL.map(|op| hub.is_enabled(op)), [false, true, false]);
    let kernels = listen(&hub, &[Op::Dispatch], |record| record.kind);
    for kind in [
        Kind::KERNEL,
        Kind::READ_BUFFER,
        Kind::MARKER,
        Kind::MAP_BUFFER,
        Kind(0x7777),
    ] {
        hub.report(&command(kind, Detail::None));
    }
    assert_eq!(*copies.lock().unwrap(), [Kind::READ_BUFFER]);
    assert_eq!(*kernels.lock().unwrap(), [Kind::KERNEL]);
}

#[test]
fn a_plain_callback_is_asked_with_null_data_and_may_change_its_mind() {
    static WANTED: AtomicU32 = AtomicU32::new(Op::Barrier as u32);
    static RECEIVED: Mutex<Vec<[u64; 8]>> = Mutex::new(Vec::new());
    unsafe extern "C" fn callback(domain: u32, op: u32, data: *mut c_void) -> c_int {
        // SAFETY: null, or a 64-byte record.
        RECEIVED
            .lock()
            .unwrap()
            .extend(unsafe { data.cast::<[u64; 8]>().as_ref() });
        c_int::from(domain != 2 || op != WANTED.load(Relaxed))
    }
    let hub = Hub::new();
    // SAFETY: the callback is a plain function.
    unsafe { hub.subscribe_callback(callback) }.unwrap();
    let copy = command(Kind::WRITE_BUFFER, Detail::Bytes(4096));
    assert!(!hub.is_enabled(Op::Copy));
    hub.report(&copy);
    WANTED.store(Op::Copy as u32, Relaxed);
    assert!(hub.is_enabled(Op::Copy));
    hub.report(&copy);
    assert_eq!(
        *RECEIVED.lock().unwrap(),
        [[0x11F4 << 32 | 2, 1, 7, 100, 200, 1, 2, 4096]]
    );
}

#[test]
fn a_task_yields_one_record_for_each_kernel_under_one_id() {
    let hub = Hub::new();
    let heard = listen(&hub, &Op::ALL, |record| {
        let name = record.kernel_name().unwrap().to_owned();
        (name, record.begin_ns, record.end_ns, record.correlation_id)
    });
    let kernels = [(c"a", 1, 2), (c"b", 3, 5)].map(|(name, begin_ns, end_ns)| TaskKernel {
        name,
        begin_ns,
        end_ns,
    });
    hub.report_task(&command(Kind::TASK, Detail::None), kernels);
    assert_eq!(
        *heard.lock().unwrap(),
        [(c"a".into(), 1, 2, 7), (c"b".into(), 3, 5, 7)]
    );
}

#[test]
fn a_failed_command_yields_no_record() {
    let mut kernel = command(Kind::KERNEL, Detail::Kernel(c"k"));
    assert!(kernel.record().is_some());
    kernel.failed = true;
    assert!(kernel.record().is_none());
}

#[test]
fn sizes_saturate_and_unknown_differs_from_zero() {
    assert_eq!(byte_count([5, 0, 0], 1), 5);
    assert_eq!(byte_count([5, 3, 2], 4), 120);
    assert_eq!(byte_count([0, 3, 2], 4), 0);
    assert_eq!(byte_count([1 << 40, 1 << 40, 2], 1), u64::MAX);

    let record = |kind, detail| command(kind, detail).record().unwrap();
    assert_eq!(record(Kind::SVM_MEMCPY, Detail::Bytes(0)).bytes(), Some(0));
    let image = record(Kind::READ_IMAGE, Detail::None);
    assert_eq!(
        (image.bytes(), image.flags),
        (None, RawRecord::BYTES_UNKNOWN)
    );
}

#[test]
fn a_size_is_never_taken_for_a_name() {
    let record = command(Kind::KERNEL, Detail::Bytes(64)).record().unwrap();
    assert_eq!((record.kernel_name(), record.bytes()), (Some(c""), None));
}

#[test]
fn every_kind_that_hip_names_has_a_name() {
    let unknown = Kind(0x7777).c_name();
    for kind in [0, 0x4501, 0x4502].into_iter().chain(0x11F0..=0x120D) {
        assert_ne!(Kind(kind).c_name(), unknown, "{kind:#x}");
    }
}

#[test]
fn kinds_have_a_printed_name_and_copies_a_direction() {
    use wavemeter_activity::Direction::*;
    for (number, name, direction) in [
        (0x1202, "CopyHostToDevice2D", Some(HostToDevice)),
        (0x11F6, "ReadImage", Some(DeviceToHost)),
        (0x4504, "BatchCopyBuffer", Some(DeviceToDevice)),
        (0x12A8, "CommandBuffer", None),
        (0x7777, "Command 0x7777", None),
    ] {
        let kind = Kind(number);
        assert_eq!((&*kind.to_string(), kind.direction()), (name, direction));
    }
}

#[test]
fn leaving_a_nested_call_restores_the_outer_id() {
    let (ids, current) = (Ids::new(), Current::new());
    let nothing = current.enter(ids.next());
    let outer = current.enter(ids.next());
    assert_eq!(current.get(), 2);
    current.leave(outer);
    assert_eq!(current.get(), 1);
    current.leave(nothing);
    assert_eq!(current.get(), 0);
}
