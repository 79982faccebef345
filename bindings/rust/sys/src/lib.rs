//! The C API of unspool, name for name. Its headers are the documentation.
//!
//! The static library is linked: an installed one if `pkg-config` finds it, and otherwise one that
//! is built with CMake from the checkout that this crate is in.
#![allow(non_camel_case_types)]

use std::os::raw::{c_char, c_int, c_void};

include!("declarations.rs");
