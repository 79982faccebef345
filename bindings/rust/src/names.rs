use crate::error::{check, Result};
use crate::{c_path, sized, sys, text, Frame, Space};
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr};

struct RawFinder(*mut sys::usp_finder);

// SAFETY: once its places are added, any number of threads may use a finder.
unsafe impl Send for RawFinder {}
// SAFETY: as above.
unsafe impl Sync for RawFinder {}

impl Drop for RawFinder {
    fn drop(&mut self) {
        // SAFETY: whatever it provided for has held a reference.
        unsafe { sys::usp_finder_destroy(self.0) }
    }
}

/// Where binaries and symbols are sought. It contacts no server.
#[derive(Clone)]
pub struct Finder(Arc<RawFinder>);

impl Finder {
    /// Looks at each module's own path, and in the system's debug folder.
    pub fn new() -> Result<Self> {
        Self::with_folders::<&Path>([])
    }

    /// Looks in these folders first, which may be flat or laid out as symbol stores.
    pub fn with_folders<P: AsRef<Path>>(folders: impl IntoIterator<Item = P>) -> Result<Self> {
        let mut raw = RawFinder(ptr::null_mut());
        // SAFETY: null selects the default options.
        check(|error| unsafe { sys::usp_finder_create(ptr::null(), &mut raw.0, error) })?;
        for folder in folders {
            let folder = c_path(folder.as_ref())?;
            // SAFETY: no other thread has the finder yet.
            check(|error| unsafe { sys::usp_finder_add_folder(raw.0, folder.as_ptr(), error) })?;
        }
        Ok(Self(Arc::new(raw)))
    }

    pub(crate) fn provider(&self) -> (sys::usp_provider_fn, *mut std::ffi::c_void) {
        (Some(sys::usp_finder_provide), self.0 .0.cast())
    }
}

/// A function and a position in it. The strings come from the target's files; `Display` escapes
/// their control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its demangled name.
    pub function: Option<Cow<'a, str>>,
    /// Its source file.
    pub file: Option<Cow<'a, str>>,
    /// The line in that file.
    pub line: Option<u32>,
    /// Whether it was inlined into the next symbol.
    pub is_inlined: bool,
    /// Whether the name is only that of the nearest public symbol.
    pub is_nearest: bool,
}

impl Symbol<'_> {
    /// # Safety
    /// The strings must live as long as the result.
    pub(crate) unsafe fn from_raw(raw: &sys::usp_symbol) -> Self {
        Self {
            function: text(raw.function),
            file: text(raw.file),
            line: (raw.line != 0).then_some(raw.line),
            is_inlined: raw.flags & sys::USP_SYMBOL_INLINED != 0,
            is_nearest: raw.flags & sys::USP_SYMBOL_NEAREST != 0,
        }
    }
}

fn write_escaped(out: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.chars().try_for_each(|letter| match letter {
        '\\' | '\'' | '"' => write!(out, "{letter}"),
        _ => write!(out, "{}", letter.escape_debug()),
    })
}

impl fmt::Display for Symbol<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_escaped(out, self.function.as_deref().unwrap_or("??"))?;
        if let Some(file) = &self.file {
            out.write_str(" at ")?;
            write_escaped(out, file)?;
            self.line.map_or(Ok(()), |line| write!(out, ":{line}"))?;
        }
        out.write_str(if self.is_inlined { " (inlined)" } else { "" })?;
        out.write_str(if self.is_nearest { " (nearest)" } else { "" })
    }
}

/// Turns frames into functions, files, lines and inlined calls. It parses each file once.
pub struct Symbolizer {
    raw: *mut sys::usp_symbolizer,
    _finder: Finder,
}

// SAFETY: any number of threads may share a symbolizer.
unsafe impl Send for Symbolizer {}
// SAFETY: as above.
unsafe impl Sync for Symbolizer {}

impl Symbolizer {
    /// One that gets its files from `finder`.
    pub fn new(finder: &Finder) -> Result<Self> {
        let (provider, provider_context) = finder.provider();
        let options = sys::usp_symbolizer_options {
            provider,
            provider_context,
            ..sized!(usp_symbolizer_options)
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the result keeps the finder alive.
        check(|error| unsafe { sys::usp_symbolizer_create(&options, &mut raw, error) })?;
        Ok(Self { raw, _finder: finder.clone() })
    }

    /// The calls that are inlined at the frame, innermost first, and last the function that holds
    /// them. It is empty if nothing is known.
    pub fn symbolize(&self, space: &Space, frame: &Frame) -> Vec<Symbol<'_>> {
        let module = space.module_at(frame.address());
        let module = module.as_ref().map_or(ptr::null_mut(), |module| module.raw);
        let mut found = Vec::with_capacity(sys::USP_MAX_SYMBOLS as usize);
        let (flags, room) = (frame.is_after_call.into(), found.capacity());
        // SAFETY: it fills as many symbols as it returns. Their strings live until `trim` or
        // `drop`, which the borrow of `self` rules out.
        unsafe {
            let symbols = found.as_mut_ptr();
            found.set_len(sys::usp_symbolize(self.raw, module, frame.pc, flags, symbols, room));
            found.iter().map(|symbol| Symbol::from_raw(symbol)).collect()
        }
    }

    /// Frees all parsed files but the `keep` that were used last.
    pub fn trim(&mut self, keep: u32) {
        // SAFETY: nothing borrows its strings, and no other call is using it.
        unsafe { sys::usp_symbolizer_trim(self.raw, keep) }
    }
}

impl Drop for Symbolizer {
    fn drop(&mut self) {
        // SAFETY: as in `trim`.
        unsafe { sys::usp_symbolizer_destroy(self.raw) }
    }
}
