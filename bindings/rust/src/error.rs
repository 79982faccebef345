use crate::sys;
use std::fmt;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller broke a documented rule.
    Argument,
    /// An allocation failed.
    NoMemory,
    /// There is no such file, process, module or address.
    NotFound,
    /// The system refused.
    Permission,
    /// Reading or writing failed.
    Io,
    /// The input is of another kind, cut or damaged.
    Format,
    /// The file belongs to another build.
    Mismatch,
    /// It is valid, but not for this library, build or host.
    Unsupported,
    /// It is past a documented limit.
    Limit,
    /// A deadline passed.
    Timeout,
    /// A file was cut or overwritten while it was in use.
    Changed,
    /// It is of a kind that is newer than this crate.
    Other,
}

/// A failure. Its message says what failed, why, and what would help.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Makes a call that may fill in an error.
pub(crate) fn check(call: impl FnOnce(&mut sys::usp_error) -> sys::usp_status) -> Result<()> {
    let mut error = sys::usp_error { status: 0, message: [0; 1020] };
    let status = call(&mut error);
    let kind = match status {
        sys::USP_OK => return Ok(()),
        sys::USP_ERROR_ARGUMENT => ErrorKind::Argument,
        sys::USP_ERROR_NO_MEMORY => ErrorKind::NoMemory,
        sys::USP_ERROR_NOT_FOUND => ErrorKind::NotFound,
        sys::USP_ERROR_PERMISSION => ErrorKind::Permission,
        sys::USP_ERROR_IO => ErrorKind::Io,
        sys::USP_ERROR_FORMAT => ErrorKind::Format,
        sys::USP_ERROR_MISMATCH => ErrorKind::Mismatch,
        sys::USP_ERROR_UNSUPPORTED => ErrorKind::Unsupported,
        sys::USP_ERROR_LIMIT => ErrorKind::Limit,
        sys::USP_ERROR_TIMEOUT => ErrorKind::Timeout,
        sys::USP_ERROR_CHANGED => ErrorKind::Changed,
        _ => ErrorKind::Other,
    };
    // SAFETY: the library terminates its message, and the name is static.
    let message = unsafe {
        crate::text(error.message.as_ptr()).or_else(|| crate::text(sys::usp_status_name(status)))
    };
    Err(Error::new(kind, message.unwrap_or_default()))
}
