//! Exact stacks of optimised programs, with or without frame pointers.
//!
//! This thread's stack, with names:
//!
//! ```
//! println!("{}", unspool::Backtrace::capture()?);
//! # Ok::<(), unspool::Error>(())
//! ```
//!
//! Every thread of a minidump or core. [`Target::open_process`] does the same for a live process.
//!
//! ```no_run
//! use unspool::{Finder, Symbolizer, Target};
//!
//! let finder = Finder::with_folders(["symbols"])?;
//! let (dump, names) = (Target::open_dump("crash.dmp", &finder)?, Symbolizer::new(&finder)?);
//! for thread in dump.threads() {
//!     let mut frames = thread.frames()?;
//!     for frame in &mut frames {
//!         for symbol in names.symbolize(dump.space(), &frame) {
//!             println!("{:#x} {symbol}", frame.pc);
//!         }
//!     }
//!     println!("{}", frames.stop().expect("the walk has ended"));
//! }
//! # Ok::<(), unspool::Error>(())
//! ```
//!
//! A profiler calls [`backtrace`] in its signal handler, or takes a [`StackCopy`] to walk later.
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod error;
mod names;
mod space;
mod target;
mod this;
mod walk;

pub use error::{Error, ErrorKind, Result};
pub use names::{Finder, Symbol, Symbolizer};
pub use space::{Cpu, Module, OwnedSpace, Space};
pub use target::{Target, Thread};
pub use this::{backtrace, install_crash_handler, print_backtrace, Backtrace};
pub use unspool_sys as sys;
pub use walk::{Frame, Frames, Registers, StackCopy, Stop, StopReason, Trust};

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::os::raw::c_char;
use std::path::Path;

/// A struct of the C API that is zero but for its `size`.
macro_rules! sized {
    ($kind:ident) => {
        $crate::sys::$kind {
            size: std::mem::size_of::<$crate::sys::$kind>() as u32,
            // SAFETY: its fields are integers, raw pointers and optional functions.
            ..unsafe { std::mem::zeroed() }
        }
    };
}
pub(crate) use sized;

/// `None` for a null or empty string.
///
/// # Safety
/// Any other must be terminated, and live for `'a`.
unsafe fn text<'a>(string: *const c_char) -> Option<Cow<'a, str>> {
    (!string.is_null() && *string != 0).then(|| CStr::from_ptr(string).to_string_lossy())
}

fn c_path(path: &Path) -> Result<CString> {
    #[cfg(unix)]
    let bytes = std::os::unix::ffi::OsStrExt::as_bytes(path.as_os_str()).to_vec();
    #[cfg(not(unix))]
    let bytes = path.to_string_lossy().into_owned();
    CString::new(bytes).map_err(|_| Error::new(ErrorKind::Argument, "the path has a NUL in it"))
}
