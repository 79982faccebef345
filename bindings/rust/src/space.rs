use crate::error::{check, Result};
use crate::{c_path, sized, sys, text};
use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Deref;
use std::path::Path;
use std::ptr;

/// The CPU that code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cpu(pub(crate) sys::usp_cpu);

impl Cpu {
    /// 32-bit x86.
    pub const X86: Self = Self(sys::USP_CPU_X86);
    /// x86-64.
    pub const X86_64: Self = Self(sys::USP_CPU_X86_64);
    /// 64-bit ARM.
    pub const ARM64: Self = Self(sys::USP_CPU_ARM64);
}

/// An address space: its memory, its modules, and a cache of their unwind rules.
#[repr(transparent)]
pub struct Space(sys::usp_space);

impl Space {
    /// This process's. The first call must not be in a signal handler.
    pub fn this_process() -> Result<&'static Space> {
        // SAFETY: null selects the default options, and the space then lasts for ever.
        unsafe {
            check(|error| sys::usp_self_init_with(ptr::null(), error))?;
            Ok(Self::from_raw(sys::usp_self_space()))
        }
    }

    /// # Safety
    /// The space must live for `'a`.
    pub(crate) unsafe fn from_raw<'a>(raw: *mut sys::usp_space) -> &'a Space {
        &*raw.cast()
    }

    /// For calls of the C API.
    pub fn as_raw(&self) -> *mut sys::usp_space {
        ptr::addr_of!(self.0) as *mut _
    }

    /// The CPU of its code.
    pub fn cpu(&self) -> Cpu {
        // SAFETY: the space is alive.
        Cpu(unsafe { sys::usp_space_cpu(self.as_raw()) })
    }

    /// The module that covers `address` now.
    pub fn module_at(&self, address: u64) -> Option<Module<'_>> {
        // SAFETY: the space is alive, and gives a reference of our own.
        Module::owning(unsafe { sys::usp_space_module_at(self.as_raw(), address) })
    }

    /// The modules, from the lowest address up.
    pub fn modules(&self) -> impl Iterator<Item = Module<'_>> {
        // SAFETY: as in `module_at`.
        let from = |at| Module::owning(unsafe { sys::usp_space_next_module(self.as_raw(), at) });
        std::iter::successors(from(0), move |module| from(module.base().checked_add(1)?))
    }
}

/// A space that the caller fills with modules, to walk stack copies from elsewhere.
pub struct OwnedSpace(*mut sys::usp_space);

// SAFETY: any number of threads may walk and change a space.
unsafe impl Send for OwnedSpace {}
// SAFETY: as above.
unsafe impl Sync for OwnedSpace {}

impl OwnedSpace {
    /// An empty space of a Linux process.
    pub fn new(cpu: Cpu) -> Result<Self> {
        let options = sys::usp_space_options { cpu: cpu.0, ..sized!(usp_space_options) };
        let mut raw = ptr::null_mut();
        // SAFETY: the options hold no pointer.
        check(|error| unsafe { sys::usp_space_create(&options, &mut raw, error) })?;
        Ok(Self(raw))
    }

    /// Adds the binary at `path`, whose header was mapped at `base`.
    pub fn add_module(&self, base: u64, path: impl AsRef<Path>) -> Result<()> {
        let path = c_path(path.as_ref())?;
        let info = sys::usp_module_info { base, ..sized!(usp_module_info) };
        // SAFETY: the library keeps neither pointer.
        check(|error| unsafe {
            sys::usp_space_add_module_file(self.0, &info, path.as_ptr(), error)
        })
    }

    /// Removes the modules that overlap `addresses`.
    pub fn remove(&self, addresses: std::ops::Range<u64>) -> Result<()> {
        let length = addresses.end.saturating_sub(addresses.start);
        // SAFETY: the space is alive.
        check(|error| unsafe { sys::usp_space_remove(self.0, addresses.start, length, error) })
    }
}

impl Deref for OwnedSpace {
    type Target = Space;

    fn deref(&self) -> &Space {
        // SAFETY: it lives until `self` is dropped.
        unsafe { Space::from_raw(self.0) }
    }
}

impl Drop for OwnedSpace {
    fn drop(&mut self) {
        // SAFETY: nothing borrows it any more.
        unsafe { sys::usp_space_destroy(self.0) }
    }
}

/// An executable or library in an address space.
pub struct Module<'space> {
    pub(crate) raw: *mut sys::usp_module,
    info: sys::usp_module_info,
    space: PhantomData<&'space Space>,
}

// SAFETY: a module's count is atomic, and its description never changes.
unsafe impl Send for Module<'_> {}
// SAFETY: as above.
unsafe impl Sync for Module<'_> {}

impl Module<'_> {
    fn owning(raw: *mut sys::usp_module) -> Option<Self> {
        (!raw.is_null()).then(|| {
            let mut info = sized!(usp_module_info);
            // SAFETY: we hold a reference.
            unsafe { sys::usp_module_describe(raw, &mut info) };
            Self { raw, info, space: PhantomData }
        })
    }

    /// Where its header is mapped.
    pub fn base(&self) -> u64 {
        self.info.base
    }

    /// The last component of its path.
    pub fn name(&self) -> Cow<'_, str> {
        // SAFETY: the strings live as long as our reference.
        unsafe { text(self.info.name) }.unwrap_or_default()
    }

    /// Its path, as the target knew it.
    pub fn path(&self) -> Option<Cow<'_, str>> {
        // SAFETY: as in `name`.
        unsafe { text(self.info.path) }
    }

    /// Its build id, UUID, or timestamp and size, in hex.
    pub fn code_id(&self) -> Option<Cow<'_, str>> {
        // SAFETY: as in `name`.
        unsafe { text(self.info.code_id) }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { sys::usp_module_release(self.raw) }
    }
}
