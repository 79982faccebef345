use crate::error::{check, Error, ErrorKind, Result};
use crate::{c_path, sized, sys, text, Finder, Frames, Registers, Space};
use std::borrow::Cow;
use std::path::Path;
use std::ptr;

/// The threads and modules of a process at one moment.
pub struct Target {
    raw: *mut sys::usp_target,
    info: sys::usp_target_info,
    _finder: Finder,
}

// SAFETY: a target does not change once it is open.
unsafe impl Send for Target {}
// SAFETY: as above.
unsafe impl Sync for Target {}

impl Target {
    fn open(
        finder: &Finder,
        open: impl FnOnce(
            &sys::usp_target_options,
            &mut *mut sys::usp_target,
            &mut sys::usp_error,
        ) -> sys::usp_status,
    ) -> Result<Self> {
        let (provider, provider_context) = finder.provider();
        let options =
            sys::usp_target_options { provider, provider_context, ..sized!(usp_target_options) };
        let (mut raw, mut info) = (ptr::null_mut(), sized!(usp_target_info));
        check(|error| open(&options, &mut raw, error))?;
        // SAFETY: it has just been opened.
        unsafe { sys::usp_target_describe(raw, &mut info) };
        Ok(Self { raw, info, _finder: finder.clone() })
    }

    /// Opens a minidump or an ELF core, which may be compressed.
    pub fn open_dump(path: impl AsRef<Path>, finder: &Finder) -> Result<Self> {
        let path = c_path(path.as_ref())?;
        Self::open(finder, |options, raw, error| {
            // SAFETY: the result keeps the finder alive.
            unsafe { sys::usp_target_open_dump(path.as_ptr(), options, raw, error) }
        })
    }

    /// Stops another process for as long as it takes to copy its registers and stacks.
    pub fn open_process(pid: u32, finder: &Finder) -> Result<Self> {
        Self::open(finder, |options, raw, error| {
            // SAFETY: as in `open_dump`.
            unsafe { sys::usp_target_open_process(pid, options, raw, error) }
        })
    }

    /// Its address space.
    pub fn space(&self) -> &Space {
        // SAFETY: the target owns it.
        unsafe { Space::from_raw(sys::usp_target_space(self.raw)) }
    }

    /// Its threads, in the dump's order.
    pub fn threads(&self) -> impl ExactSizeIterator<Item = Thread<'_>> {
        (0..self.info.thread_count).map(|index| {
            let mut info = sized!(usp_thread_info);
            // SAFETY: the index is in range, and the strings live as long as the target.
            let (name, problem) = unsafe {
                sys::usp_target_thread(self.raw, index, &mut info);
                (text(info.name), text(info.problem))
            };
            Thread { target: self, index, id: info.id, name, problem }
        })
    }

    /// The thread that crashed, if one did.
    pub fn crashed_thread(&self) -> Option<Thread<'_>> {
        self.threads().nth(self.info.crashed_thread.try_into().ok()?)
    }

    /// Such as "SIGSEGV / SEGV_MAPERR".
    pub fn crash_reason(&self) -> Option<Cow<'_, str>> {
        // SAFETY: it lives as long as the target.
        unsafe { text(self.info.crash_reason) }
    }

    /// What is missing from a damaged dump.
    pub fn warnings(&self) -> impl Iterator<Item = Cow<'_, str>> {
        // SAFETY: the index is in range, and the strings live as long as the target.
        let warning = |index| unsafe { text(sys::usp_target_warning(self.raw, index)) };
        (0..self.info.warning_count).filter_map(warning)
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        // SAFETY: nothing borrows it any more.
        unsafe { sys::usp_target_close(self.raw) }
    }
}

/// One thread of a [`Target`].
#[derive(Clone)]
pub struct Thread<'a> {
    target: &'a Target,
    index: u32,
    problem: Option<Cow<'a, str>>,
    /// The system's id for it.
    pub id: u64,
    /// Its name, if it has one.
    pub name: Option<Cow<'a, str>>,
}

impl<'a> Thread<'a> {
    /// Walks it. This fails if it has no registers.
    pub fn frames(&self) -> Result<Frames<'a>> {
        let (raw, space) = (self.target.raw, self.target.space());
        let Registers(mut registers) = Registers::new(space.cpu(), 0, 0, 0);
        let mut options = sized!(usp_walk_options);
        // SAFETY: the index is in range, and the target owns the stack.
        unsafe {
            check(|_| sys::usp_target_thread_start(raw, self.index, &mut registers, &mut options))
                .map_err(|error| match &self.problem {
                    Some(problem) => Error::new(ErrorKind::NotFound, problem.as_ref()),
                    None => error,
                })?;
            Frames::start(space, &registers, &options)
        }
    }
}
