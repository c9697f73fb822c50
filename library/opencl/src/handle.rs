//! OpenCL's objects: borrowed, or with a reference of our own.

use crate::{Status, next};
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

/// An object of kind `K` that is null, or alive for `'a`. Runtimes refuse a null one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle<'a, K>(*mut c_void, PhantomData<(&'a (), K)>);

// SAFETY: OpenCL's functions may be called from any thread. The exception, setting a kernel's
// arguments, has no safe method here.
unsafe impl<K> Send for Handle<'_, K> {}
// SAFETY: as above.
unsafe impl<K> Sync for Handle<'_, K> {}

impl<K> Default for Handle<'_, K> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<K> Handle<'_, K> {
    pub const NULL: Self = Self(null_mut(), PhantomData);

    /// The address, as a key. After the object's end it may come to mean another.
    #[inline]
    pub fn id(self) -> usize {
        self.0 as usize
    }

    /// # Safety
    /// `id` is 0, or that of an object of this kind which lives as long as the result.
    #[inline]
    pub unsafe fn from_id(id: usize) -> Self {
        Self(id as *mut c_void, PhantomData)
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }
}

/// The kinds of object that count references.
pub trait Counted: Copy {
    #[doc(hidden)]
    fn retain(object: Handle<'_, Self>) -> Status;
    /// # Safety
    /// The caller owns a reference, and gives it up.
    #[doc(hidden)]
    unsafe fn release(object: Handle<'_, Self>) -> Status;
}

macro_rules! kinds {
    ($($name:ident $($retain:ident $release:ident)?;)*) => {
        /// What tells handles apart, as in `Owned<kind::Event>`.
        pub mod kind {$(
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            pub enum $name {}
        )*}
        $(
            pub type $name<'a> = Handle<'a, kind::$name>;
            $(impl Counted for kind::$name {
                #[inline]
                fn retain(object: $name<'_>) -> Status {
                    // SAFETY: a handle is null or alive.
                    unsafe { next().$retain(object) }
                }

                #[inline]
                unsafe fn release(object: $name<'_>) -> Status {
                    // SAFETY: the caller's promise.
                    unsafe { next().$release(object) }
                }
            })?
        )*
    };
}

kinds! {
    Platform;
    Device clRetainDevice clReleaseDevice;
    Context clRetainContext clReleaseContext;
    Queue clRetainCommandQueue clReleaseCommandQueue;
    Memory clRetainMemObject clReleaseMemObject;
    Program clRetainProgram clReleaseProgram;
    Kernel clRetainKernel clReleaseKernel;
    Event clRetainEvent clReleaseEvent;
    Sampler clRetainSampler clReleaseSampler;
}

/// One reference to an object.
#[derive(Debug)]
#[repr(transparent)]
pub struct Owned<K: Counted>(Handle<'static, K>);

impl<K: Counted> Handle<'_, K> {
    /// A new reference. If the runtime refuses, it holds null.
    #[inline]
    pub fn retain(self) -> Owned<K> {
        let retained = !self.is_null() && K::retain(self).is_ok();
        Owned(Handle(
            if retained { self.0 } else { null_mut() },
            PhantomData,
        ))
    }
}

impl<K: Counted> Owned<K> {
    /// Takes over the reference that came with a new object.
    ///
    /// # Safety
    /// `object` is null, or nobody else will release that reference.
    #[inline]
    pub unsafe fn adopt(object: Handle<'_, K>) -> Self {
        Self(Handle(object.0, PhantomData))
    }

    /// The object, for as long as this reference is held:
    ///
    /// ```compile_fail,E0505
    /// let owned = wavemeter_opencl::Event::NULL.retain();
    /// let event = owned.get();
    /// drop(owned);
    /// event.status();
    /// ```
    #[inline]
    pub fn get(&self) -> Handle<'_, K> {
        self.0
    }

    /// Several as a list, say of events to wait for.
    pub fn as_handles(list: &[Self]) -> &[Handle<'_, K>] {
        // SAFETY: an `Owned` is only a handle, which is alive while it is borrowed.
        unsafe { std::slice::from_raw_parts(list.as_ptr().cast(), list.len()) }
    }

    /// Gives up the reference without releasing it, say to hand it to the program.
    #[inline]
    pub fn leak(self) -> Handle<'static, K> {
        ManuallyDrop::new(self).0
    }
}

impl<K: Counted> Clone for Owned<K> {
    fn clone(&self) -> Self {
        self.0.retain()
    }
}

impl<K: Counted> Drop for Owned<K> {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the reference is ours.
            unsafe { K::release(self.0) };
        }
    }
}

/// A C string that may be null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> Text<'a> {
    pub const NULL: Self = Self(std::ptr::null(), PhantomData);

    pub fn get(self) -> Option<&'a CStr> {
        // SAFETY: it was made from a `CStr`, or passed as one by a caller in C.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

impl<'a> From<&'a CStr> for Text<'a> {
    fn from(text: &'a CStr) -> Self {
        Self(text.as_ptr(), PhantomData)
    }
}
