//! What a name that we export would mean without us.
//!
//! Being preloaded, our definitions come before all but the executable's. If a library of the
//! global scope has the name too, that is harmless: our function forwards to it. Otherwise we
//! would hide a private library's definition, or answer for an API that the program lacks.

use super::opencl;
use crate::os::{Object, global_definition};
use std::ffi::CStr;
use wavemeter_opencl::Function;

/// Whose name an export of ours bears.
#[derive(Clone, Copy, PartialEq)]
pub enum Borrowed {
    OpenCl(Function),
    /// Programs that have no roctx are invited to look these up, and so get ours.
    Roctx,
    /// hiprtc's, and the function that registers a tracer.
    Hip,
    Roctracer,
}

impl Borrowed {
    /// A quick test of a name's first byte.
    #[inline]
    pub fn may_begin(initial: u8) -> bool {
        matches!(initial, b'c' | b'h' | b'r')
    }

    /// It may be given for a name that we do not export. It allocates nothing.
    pub fn of(name: &CStr) -> Option<Self> {
        match name.to_bytes() {
            [b'c', b'l', b'A'..=b'Z', ..] => {
                let function = Function::named(name).filter(|function| function.is_core());
                function.map(Self::OpenCl)
            }
            b"hipRegisterTracerCallback" => Some(Self::Hip),
            name if name.starts_with(b"hiprtc") => Some(Self::Hip),
            name if name.starts_with(b"roctracer_") => Some(Self::Roctracer),
            name => name.starts_with(b"roctx").then_some(Self::Roctx),
        }
    }
}

/// Our export `name`, if the global scope has no other definition.
pub fn lone_export(name: &CStr) -> Option<usize> {
    let ours = crate::os::find_object(|it| it.is_ours().then(|| it.function(name)))??;
    let is_first = global_definition(libc::RTLD_DEFAULT, name) == Some(ours);
    (is_first && global_definition(libc::RTLD_NEXT, name).is_none()).then_some(ours)
}

/// The objects that `user` sees after the global scope: the library whose `dlopen` brought it in,
/// and all that this needs, breadth first.
pub fn private_scope<'a>(all: &[Object<'a>], user: usize) -> Vec<Object<'a>> {
    let mut root = user;
    while let Some(parent) = all[..root].iter().position(|it| it.needs(&all[root])) {
        root = parent;
    }
    let mut scope = vec![all[root]];
    for at in 0.. {
        let Some(&object) = scope.get(at) else { break };
        for other in all.iter().filter(|other| object.needs(other)) {
            if !scope.iter().any(|known| known.id() == other.id()) {
                scope.push(*other);
            }
        }
    }
    scope.retain(|object| !object.is_ours());
    scope
}

/// What an object with this private `scope` is to get for `name`, in place of `export`: something
/// that leads to the definition which it would have found. `None` if there is none.
pub fn private_meaning(scope: &[Object<'_>], name: &CStr, export: usize) -> Option<usize> {
    let (owner, real) = scope.iter().find_map(|it| Some((it, it.function(name)?)))?;
    Some(match Borrowed::of(name)? {
        Borrowed::OpenCl(function) => opencl::private_entry(owner, function).unwrap_or(real),
        // These find a private definition by themselves.
        Borrowed::Roctx | Borrowed::Hip | Borrowed::Roctracer => export,
    })
}
