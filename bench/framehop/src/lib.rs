//! framehop behind a C interface, for bench/captured.c.

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use std::slice;

#[derive(Default)]
pub struct Peer {
    unwinder: UnwinderX86_64<&'static [u8]>,
    cache: CacheX86_64,
}

#[repr(C)]
pub struct Section {
    address: u64,
    bytes: &'static u8,
    size: u64,
}

impl Section {
    fn range(&self) -> Option<std::ops::Range<u64>> {
        Some(self.address..self.address + self.size)
    }

    fn data(&self) -> Option<&'static [u8]> {
        // SAFETY: the caller keeps the file mapped.
        Some(unsafe { slice::from_raw_parts(self.bytes, self.size as usize) })
    }
}

#[no_mangle]
pub extern "C" fn framehop_create() -> Box<Peer> {
    Box::default()
}

#[no_mangle]
pub extern "C" fn framehop_destroy(_peer: Box<Peer>) {}

#[no_mangle]
pub extern "C" fn framehop_add(
    peer: &mut Peer,
    &[base, length, linked_base]: &[u64; 3],
    [frames, header]: &[Section; 2],
) {
    let sections = ExplicitModuleSectionInfo {
        base_svma: linked_base,
        eh_frame_svma: frames.range(),
        eh_frame: frames.data(),
        eh_frame_hdr_svma: header.range(),
        eh_frame_hdr: header.data(),
        ..Default::default()
    };
    let module = Module::new(String::new(), base..base + length, base, sections);
    peer.unwinder.add_module(module);
}

/// # Safety
/// `stack` holds `words` words, and `pcs` has room for `capacity`.
#[no_mangle]
pub unsafe extern "C" fn framehop_walk(
    peer: &mut Peer,
    &[pc, sp, fp, stack_address]: &[u64; 4],
    stack: *const u64,
    words: usize,
    pcs: *mut u64,
    capacity: usize,
) -> usize {
    let stack = slice::from_raw_parts(stack, words);
    let mut read = |address: u64| {
        let index = address.wrapping_sub(stack_address) / 8;
        stack.get(index as usize).copied().ok_or(())
    };
    let registers = UnwindRegsX86_64::new(pc, sp, fp);
    let mut frames = peer
        .unwinder
        .iter_frames(pc, registers, &mut peer.cache, &mut read);
    let mut count = 0;
    for slot in slice::from_raw_parts_mut(pcs, capacity) {
        let Ok(Some(frame)) = frames.next() else {
            break;
        };
        *slot = frame.address();
        count += 1;
    }
    count
}
