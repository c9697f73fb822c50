//! NVTX's injection. NVTX 3 is all headers, so there is nothing to preload over: each copy of it
//! opens the library in `NVTX_INJECTION64_PATH`, and lets that fill in its table of functions.
//!
//! Numbers and layouts are those of `nvtxTypes.h`. The handle of a domain or of a registered string
//! is the address of our copy of its text.

use super::{Annotations, Source, annotate, bytes};
use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint};

const CALLBACKS: u32 = 1;
const CORE: c_int = 1;
const CORE_WITH_DOMAINS: c_int = 5;

#[repr(C)]
struct Callbacks {
    size: usize,
    /// Gives the addresses of a module's function pointers, by id, and how many there are.
    slots: unsafe extern "C" fn(c_int, *mut *const *mut *const (), *mut c_uint) -> c_int,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    table: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> c_int {
    macro_rules! by_id {
        ($($id:literal $function:expr,)*) => { [$(($id, $function as *const ())),*] };
    }
    let core = by_id![
        1 mark::<EventAttributes>, 2 mark::<Narrow>, 3 mark::<Wide>,
        4 start::<EventAttributes>, 5 start::<Narrow>, 6 start::<Wide>, 7 end,
        8 push::<EventAttributes>, 9 push::<Narrow>, 10 push::<Wide>, 11 pop,
        14 name_thread::<Narrow>, 15 name_thread::<Wide>,
    ];
    let with_domains = by_id![
        1 mark_in::<EventAttributes>, 2 start_in::<EventAttributes>, 3 end_in, 4 push_in::<EventAttributes>, 5 pop_in,
        10 register::<Narrow>, 11 register::<Wide>,
        12 create_domain::<Narrow>, 13 create_domain::<Wide>,
    ];
    // SAFETY: NVTX's own table, which gives as many slots as it says. Each of our functions has
    // the type of its slot.
    unsafe {
        let Some(callbacks) = table(CALLBACKS).as_ref() else {
            return 0;
        };
        for (module, functions) in [(CORE, &core[..]), (CORE_WITH_DOMAINS, &with_domains)] {
            let (mut slots, mut count) = (std::ptr::null(), 0);
            (callbacks.slots)(module, &mut slots, &mut count);
            for &(id, function) in functions.iter().filter(|(id, _)| *id < count as usize) {
                if let Some(slot) = slots.add(id).read().as_mut() {
                    *slot = function;
                }
            }
        }
    }
    1
}

/// One of the forms in which NVTX passes a text. Values come only from NVTX, so they are valid.
trait Message: Copy {
    fn text<'a>(self) -> Cow<'a, [u8]>;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Narrow(*const c_char);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Wide(*const libc::wchar_t);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct EventAttributes(*const Attributes);

#[repr(C)]
struct Attributes {
    category_colour_and_payload: [u64; 4],
    message_type: i32,
    message: *const (),
}

impl Message for Narrow {
    fn text<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: null or a C string.
        unsafe { bytes(self.0) }.into()
    }
}

impl Message for Wide {
    fn text<'a>(self) -> Cow<'a, [u8]> {
        if self.0.is_null() {
            return Cow::default();
        }
        // SAFETY: a wide C string.
        let units = unsafe { std::slice::from_raw_parts(self.0, libc::wcslen(self.0)) };
        let decode = |&unit| char::from_u32(unit as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let text: String = units.iter().map(decode).collect();
        text.into_bytes().into()
    }
}

impl Message for EventAttributes {
    fn text<'a>(self) -> Cow<'a, [u8]> {
        const ASCII: i32 = 1;
        const UNICODE: i32 = 2;
        const REGISTERED: i32 = 3;
        // SAFETY: null, or attributes, of which every version has these fields.
        let event = unsafe { self.0.as_ref() };
        match event.map(|event| (event.message_type, event.message)) {
            Some((ASCII | REGISTERED, text)) => Narrow(text.cast()).text(),
            Some((UNICODE, text)) => Wide(text.cast()).text(),
            _ => Cow::default(),
        }
    }
}

/// Null for the default domain.
type Domain = Narrow;

const DEFAULT: Domain = Narrow(std::ptr::null());
/// Ids are unique across domains, and `nvtxRangeEnd` may end a range of any.
const STARTED: Source = Source::Nvtx(0);

/// `domain:message`, as NVIDIA's tools show it.
fn label<'a>(domain: Domain, message: impl Message) -> Cow<'a, [u8]> {
    match &*domain.text() {
        [] => message.text(),
        domain => [domain, b":", &message.text()].concat().into(),
    }
}

fn level(depth: impl FnOnce(&Annotations) -> Option<usize>) -> c_int {
    annotate(depth).flatten().map_or(-1, |depth| depth as c_int)
}

extern "C" fn mark_in<M: Message>(domain: Domain, message: M) {
    annotate(|annotations| annotations.mark(&label(domain, message)));
}

extern "C" fn start_in<M: Message>(domain: Domain, message: M) -> u64 {
    let started = annotate(|annotations| {
        let id = annotations.ids.next();
        annotations.start(STARTED, id, &label(domain, message));
        id
    });
    started.unwrap_or(0)
}

extern "C" fn end_in(_: Domain, id: u64) {
    end(id);
}

extern "C" fn push_in<M: Message>(domain: Domain, message: M) -> c_int {
    level(|annotations| annotations.push(Source::Nvtx(domain.0.addr()), &label(domain, message)))
}

extern "C" fn pop_in(domain: Domain) -> c_int {
    level(|annotations| annotations.pop(Source::Nvtx(domain.0.addr())))
}

extern "C" fn mark<M: Message>(message: M) {
    mark_in(DEFAULT, message);
}

extern "C" fn start<M: Message>(message: M) -> u64 {
    start_in(DEFAULT, message)
}

extern "C" fn end(id: u64) {
    annotate(|annotations| annotations.stop(STARTED, id));
}

extern "C" fn push<M: Message>(message: M) -> c_int {
    push_in(DEFAULT, message)
}

extern "C" fn pop() -> c_int {
    pop_in(DEFAULT)
}

extern "C" fn name_thread<M: Message>(thread: u32, name: M) {
    annotate(|annotations| annotations.name_thread(thread, &name.text()));
}

extern "C" fn register<M: Message>(_: Domain, text: M) -> Narrow {
    create_domain(text)
}

extern "C" fn create_domain<M: Message>(name: M) -> Domain {
    annotate(|annotations| Narrow(annotations.keep(&name.text()).as_ptr())).unwrap_or(DEFAULT)
}
