use crate::error::{check, Result};
use crate::{sys, Space, Symbol};
use std::{fmt, ptr};

/// Stores this thread's return addresses, innermost first, and returns those. It is
/// async-signal-safe, and gives nothing before the first call of [`Space::this_process`].
#[inline(always)]
pub fn backtrace(pcs: &mut [usize]) -> &[usize] {
    // SAFETY: a usize is as wide as a pointer, and no more are stored than fit.
    let count = unsafe { sys::usp_backtrace(pcs.as_mut_ptr().cast(), pcs.len()) };
    &pcs[..count]
}

/// Prints this thread's stack to standard error, with names, lines and inlined calls.
#[inline(always)]
pub fn print_backtrace() -> Result<()> {
    // SAFETY: it takes no pointer.
    let status = unsafe { sys::usp_print_backtrace(2) };
    check(|_| status)
}

/// From now on, a crash of any thread prints its stack to standard error. The process then ends as
/// it would have.
pub fn install_crash_handler() -> Result<()> {
    // SAFETY: null selects the default options.
    check(|_| unsafe { sys::usp_install_crash_handler(ptr::null()) })
}

/// A stack of this process, which is named only when it is shown.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backtrace(Vec<usize>);

impl Backtrace {
    /// The caller's whole stack.
    #[inline(never)]
    pub fn capture() -> Result<Self> {
        Space::this_process()?;
        let mut pcs = vec![0; 128];
        loop {
            // SAFETY: as in `backtrace`.
            let count = unsafe { sys::usp_backtrace(pcs.as_mut_ptr().cast(), pcs.len()) };
            if count < pcs.len() {
                return Ok(Self(pcs[count.min(1)..count].to_vec()));
            }
            pcs.resize(8 * count, 0);
        }
    }

    /// Its return addresses, innermost first.
    pub fn pcs(&self) -> &[usize] {
        &self.0
    }

    /// Each function and inlined call, with its return address.
    pub fn symbols(&self) -> Vec<(usize, Symbol<'static>)> {
        let (pcs, depth) = (self.0.as_ptr().cast(), self.0.len());
        // SAFETY: it stores no more frames than fit, and their strings last for ever.
        unsafe {
            let room = sys::usp_name_frames(pcs, depth, 0, ptr::null_mut(), 0);
            let mut frames = Vec::<sys::usp_named_frame>::with_capacity(room);
            let count = sys::usp_name_frames(pcs, depth, 0, frames.as_mut_ptr(), room);
            frames.set_len(count.min(room));
            frames
                .iter()
                .map(|frame| (frame.pc as usize, Symbol::from_raw(&frame.symbol)))
                .collect()
        }
    }
}

impl fmt::Display for Backtrace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.symbols().iter().try_for_each(|(pc, symbol)| writeln!(out, "  {pc:#x} {symbol}"))
    }
}
