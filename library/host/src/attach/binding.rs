//! Corrects an object's references to our exports, before its constructors run: a weak one that
//! only we satisfy becomes null, and one meant for a private OpenCL loader is led to that loader.
//!
//! The C runtime gives every object an `_init` that first calls `__gmon_start__`, if that exists.
//! So defining it gets us called between relocation and constructors, without wrapping `dlopen`,
//! whose search path depends on its caller. This is the only code of ours that runs in every
//! process; it reads tables, and for most objects does nothing else.

use super::scope::{Borrowed, lone_export, private_meaning, private_scope};
use crate::os::{Object, Reference, find_object, guard, with_objects};
use std::ffi::CString;

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {starting}", starting = sym starting)
}

/// A program that was built with `-pg` has a `__gmon_start__` of its own, and one linked with
/// `-nostartfiles` calls none. Our constructor runs before the program's, and serves those.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn program_starting() {
        // SAFETY: it only reads the auxiliary vector. The program's headers lie in its image.
        starting(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    }
    program_starting
};

fn borrowed<'a>(object: &Object<'a>) -> impl Iterator<Item = Reference<'a>> {
    let references = object.references(Borrowed::may_begin);
    references.filter(|reference| Borrowed::of(reference.name).is_some())
}

/// `caller` is an address in the object that is about to start.
extern "C" fn starting(caller: usize) {
    guard((), || {
        // The object may lie where a closed one did.
        crate::os::unloads::count();
        let names = find_object(|object| {
            let names = || borrowed(&object).map(|reference| CString::from(reference.name));
            (object.contains(caller) && !object.is_ours()).then(|| Vec::from_iter(names()))
        });
        let names = names.into_iter().flatten();
        let lone = Vec::from_iter(names.filter_map(|name| Some((lone_export(&name)?, name))));
        if !lone.is_empty() {
            with_objects(|all| correct(all, caller, &lone));
        }
    });
}

fn correct(all: &[Object<'_>], caller: usize, lone: &[(usize, CString)]) -> Option<()> {
    let user = all.iter().position(|object| object.contains(caller))?;
    let scope = private_scope(all, user);
    for reference in borrowed(&all[user]) {
        let Some(&(export, _)) = lone.iter().find(|(_, name)| **name == *reference.name) else {
            continue;
        };
        let meaning = private_meaning(&scope, reference.name, export);
        let absent = (reference.is_weak && !reference.is_call).then_some(0);
        if let Some(address) = meaning.or(absent) {
            // SAFETY: it is the function of that name, or what a weak reference may hold.
            unsafe { all[user].rebind(reference.place, address) };
        }
    }
    Some(())
}
