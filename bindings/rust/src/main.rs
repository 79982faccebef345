//! `cargo run -- DUMP SYMBOLS` prints the first thread of a dump, and then its own stack.

mod sys;

use std::ffi::{CStr, CString};
use std::mem::{size_of, zeroed};
use std::ptr::{null, null_mut};
use sys::*;

const MOST_FRAMES: usize = 256;

/// An object of the library's, and the function that frees it.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { (self.1)(self.0) }
    }
}

unsafe fn checked(call: impl FnOnce(&mut Error) -> i32) -> Result<(), String> {
    let mut error: Error = zeroed();
    match call(&mut error) {
        0 => Ok(()),
        _ => Err(CStr::from_ptr(error.message.as_ptr()).to_string_lossy().into()),
    }
}

unsafe fn print_frame(names: &Owned, space: Handle, pc: u64, flags: u32) {
    let call = pc.wrapping_sub((flags & AFTER_CALL).into());
    let module = Owned(usp_space_module_at(space, call), usp_module_release);
    let mut symbols: [Symbol; 16] = zeroed();
    let count = match module.0.is_null() {
        true => 0,
        false => usp_symbolize(names.0, module.0, pc, flags & AFTER_CALL, symbols.as_mut_ptr(), 16),
    };
    for symbol in &symbols[..count.max(1)] {
        let name = symbol.function.as_ref().map(|name| CStr::from_ptr(name).to_string_lossy());
        println!("  {pc:#x} {}", name.unwrap_or("??".into()).escape_debug());
    }
}

unsafe fn print_dump(names: &Owned, path: &CStr, search: &Options) -> Result<(), String> {
    let mut target = Owned(null_mut(), usp_target_close);
    checked(|error| usp_target_open_dump(path.as_ptr(), search, &mut target.0, error))?;
    let (mut pcs, mut flags) = ([0; MOST_FRAMES], [0; MOST_FRAMES]);
    let (mut registers, mut stop) = (zeroed(), zeroed());
    let size = size_of::<WalkOptions>() as u32;
    let mut options = WalkOptions { size, frame_flags: flags.as_mut_ptr(), ..zeroed() };
    if usp_target_thread_start(target.0, 0, &mut registers, &mut options) != 0 {
        return Err("the first thread has no registers".into());
    }
    let space = usp_target_space(target.0);
    let count = usp_walk(space, &registers, &options, pcs.as_mut_ptr(), MOST_FRAMES, &mut stop);
    println!("dump: {}", CStr::from_ptr(usp_stop_reason_name(stop.reason)).to_string_lossy());
    for (&pc, flags) in pcs[..count].iter().zip(flags) {
        print_frame(names, space, pc, flags.into());
    }
    Ok(())
}

#[inline(never)]
unsafe fn print_own_stack(names: &Owned) -> Result<(), String> {
    checked(|error| usp_self_init_with(null(), error))?;
    let mut pcs = [0; MOST_FRAMES];
    let count = usp_backtrace(pcs.as_mut_ptr(), MOST_FRAMES);
    println!("own stack:");
    for &pc in &pcs[..count] {
        print_frame(names, usp_self_space(), pc as u64, AFTER_CALL);
    }
    Ok(())
}

fn main() -> Result<(), String> {
    let words: Vec<_> = std::env::args().skip(1).flat_map(CString::new).collect();
    let [dump, symbols] = &words[..] else {
        return Err("usage: unspool-example DUMP SYMBOLS".into());
    };
    unsafe {
        let mut finder = Owned(null_mut(), usp_finder_destroy);
        checked(|error| usp_finder_create(null(), &mut finder.0, error))?;
        checked(|error| usp_finder_add_folder(finder.0, symbols.as_ptr(), error))?;
        let search = Options {
            size: size_of::<Options>() as u32,
            unused: 0,
            provider: usp_finder_provide,
            provider_context: finder.0,
        };
        let mut names = Owned(null_mut(), usp_symbolizer_destroy);
        checked(|error| usp_symbolizer_create(&search, &mut names.0, error))?;
        print_dump(&names, dump, &search)?;
        print_own_stack(&names)
    }
}
