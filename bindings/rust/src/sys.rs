//! The part of include/unspool that the example uses. bindgen can write the whole.

use std::ffi::{c_char, c_void};

pub type Handle = *mut c_void;
pub type Provider = unsafe extern "C" fn(Handle, *const c_void, u32, Handle);

pub const AFTER_CALL: u32 = 1;

#[repr(C)]
pub struct Error {
    pub status: i32,
    pub message: [c_char; 1020],
}

/// usp_target_options and usp_symbolizer_options, which are alike so far.
#[repr(C)]
pub struct Options {
    pub size: u32,
    pub unused: u32,
    pub provider: Provider,
    pub provider_context: Handle,
}

#[repr(C)]
pub struct Registers {
    pub cpu: u32,
    pub flags: u32,
    pub known: u64,
    pub value: [u64; 64],
}

#[repr(C)]
pub struct WalkOptions {
    pub size: u32,
    pub flags: u32,
    pub stack: *const c_void,
    pub stack_address: u64,
    pub stack_size: u64,
    pub trail: Handle,
    pub trusts: *mut u8,
    pub frame_flags: *mut u8,
}

#[repr(C)]
pub struct Stop {
    pub reason: u32,
    pub flags: u32,
    pub pc: u64,
    pub address: u64,
    pub cause: *const c_char,
    pub table: *const c_char,
}

#[repr(C)]
pub struct Symbol {
    pub function: *const c_char,
    pub raw_name: *const c_char,
    pub file: *const c_char,
    pub start: u64,
    pub line: u32,
    pub column: u32,
    pub flags: u32,
    pub reserved: [u32; 3],
}

#[rustfmt::skip]
extern "C" {
    pub fn usp_finder_create(options: *const c_void, finder: &mut Handle, error: &mut Error) -> i32;
    pub fn usp_finder_add_folder(finder: Handle, folder: *const c_char, error: &mut Error) -> i32;
    pub fn usp_finder_provide(finder: Handle, module: *const c_void, kind: u32, request: Handle);
    pub fn usp_finder_destroy(finder: Handle);

    pub fn usp_target_open_dump(path: *const c_char, options: &Options, target: &mut Handle,
                                error: &mut Error) -> i32;
    pub fn usp_target_space(target: Handle) -> Handle;
    pub fn usp_target_thread_start(target: Handle, index: u32, registers: &mut Registers,
                                   options: &mut WalkOptions) -> i32;
    pub fn usp_target_close(target: Handle);

    pub fn usp_walk(space: Handle, registers: &Registers, options: &WalkOptions, pcs: *mut u64,
                    capacity: usize, stop: &mut Stop) -> usize;
    pub fn usp_stop_reason_name(reason: u32) -> *const c_char;
    pub fn usp_space_module_at(space: Handle, address: u64) -> Handle;
    pub fn usp_module_release(module: Handle);

    pub fn usp_symbolizer_create(options: &Options, symbolizer: &mut Handle,
                                 error: &mut Error) -> i32;
    pub fn usp_symbolize(symbolizer: Handle, module: Handle, address: u64, flags: u32,
                         symbols: *mut Symbol, capacity: usize) -> usize;
    pub fn usp_symbolizer_destroy(symbolizer: Handle);

    pub fn usp_self_init_with(options: *const c_void, error: &mut Error) -> i32;
    pub fn usp_self_space() -> Handle;
    pub fn usp_backtrace(pcs: *mut usize, capacity: usize) -> usize;
}
