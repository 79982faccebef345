use crate::error::{check, Error, ErrorKind, Result};
use crate::{sized, sys, text, Cpu, Space};
use std::fmt;
use std::mem::zeroed;

/// How a frame was recovered from its callee, from the surest way to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Trust {
    /// The registers that the walk started from.
    Context,
    /// A runtime's description of its generated code.
    Runtime,
    /// A compiler's tables, or the kernel's signal frame.
    Cfi,
    /// The function's machine code.
    Analysis,
    /// The frame-pointer chain.
    FramePointer,
    /// A search of the stack.
    Scan,
}

/// One physical frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The program counter.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// How it was found.
    pub trust: Trust,
    /// Whether `pc` is a return address, so that the call is just before it.
    pub is_after_call: bool,
}

impl Frame {
    /// The frame of a return address from [`backtrace`](crate::backtrace).
    pub fn returning_to(pc: usize) -> Self {
        Self { pc: pc as u64, sp: 0, trust: Trust::Cfi, is_after_call: true }
    }

    /// An address inside the frame's instruction, by which to find its module.
    pub fn address(&self) -> u64 {
        self.pc.wrapping_sub(self.is_after_call.into())
    }
}

/// Why a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// The stack is whole, and every frame in it is real.
    Complete,
    /// It reached the outermost frame, but through a guess.
    Guessed,
    /// It has as many frames as are allowed.
    FrameLimit,
    /// Memory that a step needed cannot be read.
    MemoryUnreadable,
    /// The stack goes on past the end of its copy.
    StackCopyEnded,
    /// No module covers the last frame.
    NoModule,
    /// Nothing tells how to leave the last frame.
    NoUnwindInfo,
    /// A table is damaged, or leads to no caller.
    BadUnwindInfo,
    /// The caller is not further up the stack.
    NoProgress,
    /// A reason that is newer than this crate.
    Other,
}

/// The end of a walk. It displays as a sentence that says what would help.
#[derive(Clone, Debug)]
pub struct Stop {
    /// Why it ended.
    pub reason: StopReason,
    sentence: String,
}

impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.sentence)
    }
}

/// A thread's registers, each known or not.
#[derive(Clone, Copy)]
pub struct Registers(pub(crate) sys::usp_registers);

impl Registers {
    /// Those of an interrupted thread, of which these three are known.
    pub fn new(cpu: Cpu, pc: u64, sp: u64, fp: u64) -> Self {
        let mut registers = sys::usp_registers { cpu: cpu.0, flags: 0, known: 0, value: [0; 48] };
        // SAFETY: it writes only to the struct.
        unsafe { sys::usp_registers_set_frame(&mut registers, pc, sp, fp) };
        Self(registers)
    }

    /// Sets the register with this DWARF number.
    pub fn set(&mut self, number: u32, value: u64) {
        // SAFETY: it ignores a number that is too high.
        unsafe { sys::usp_registers_set(&mut self.0, number, value) }
    }

    /// The register with this DWARF number, if it is known.
    pub fn get(&self, number: u32) -> Option<u64> {
        self.0.value.get(number as usize).copied().filter(|_| self.0.known >> number & 1 == 1)
    }
}

/// A thread's registers and the top of its stack, to be walked later or elsewhere.
#[derive(Clone)]
pub struct StackCopy {
    /// The registers at that moment.
    pub registers: Registers,
    /// The address of the first byte.
    pub address: u64,
    /// The stack from there toward its base.
    pub bytes: Vec<u8>,
    /// Whether the bytes reach the stack's base.
    pub is_whole: bool,
}

impl StackCopy {
    /// Copies up to `capacity` bytes of this thread's stack. The first frame is this function's.
    #[inline(never)]
    pub fn capture(capacity: usize) -> Result<Self> {
        let mut registers = Registers::new(Space::this_process()?.cpu(), 0, 0, 0);
        let (mut options, mut bytes) =
            (sized!(usp_walk_options), Vec::<u8>::with_capacity(capacity));
        // SAFETY: the copy initialises as many bytes as it returns, which fit the capacity.
        unsafe {
            sys::usp_self_registers(&mut registers.0);
            let buffer = bytes.as_mut_ptr().cast();
            bytes.set_len(sys::usp_self_copy_stack(&registers.0, buffer, capacity, &mut options));
        }
        let is_whole = options.flags & sys::USP_WALK_WHOLE_STACK != 0;
        Ok(Self { registers, address: options.stack_address, bytes, is_whole })
    }

    /// Walks the copy with the modules of `space`.
    pub fn frames<'a>(&'a self, space: &'a Space) -> Result<Frames<'a>> {
        let whole = if self.is_whole { sys::USP_WALK_WHOLE_STACK } else { 0 };
        let options = sys::usp_walk_options {
            flags: sys::USP_WALK_MAY_BLOCK | whole,
            stack: self.bytes.as_ptr().cast(),
            stack_address: self.address,
            stack_size: self.bytes.len() as u64,
            ..sized!(usp_walk_options)
        };
        // SAFETY: the bytes are borrowed for `'a`.
        unsafe { Frames::start(space, &self.registers.0, &options) }
    }
}

/// A walk in progress, which yields frames from the innermost out.
#[derive(Clone)]
pub struct Frames<'a> {
    space: &'a Space,
    cursor: sys::usp_cursor,
    has_started: bool,
}

impl<'a> Frames<'a> {
    /// # Safety
    /// The stack that `options` point to must live for `'a`.
    pub(crate) unsafe fn start(
        space: &'a Space,
        registers: &sys::usp_registers,
        options: &sys::usp_walk_options,
    ) -> Result<Self> {
        let mut frames = Self { space, cursor: zeroed(), has_started: false };
        check(|_| sys::usp_cursor_init(&mut frames.cursor, space.as_raw(), registers, options))
            .map_err(|error| match frames.stop() {
                Some(stop) => Error::new(ErrorKind::Argument, stop.sentence),
                None => error,
            })?;
        Ok(frames)
    }

    /// The registers that could be recovered for the frame that was yielded last.
    pub fn registers(&self) -> Registers {
        let mut registers = Registers::new(self.space.cpu(), 0, 0, 0);
        // SAFETY: the cursor has been initialised.
        unsafe { sys::usp_cursor_registers(&self.cursor, &mut registers.0) };
        registers
    }

    /// Why the walk ended, once it has.
    pub fn stop(&self) -> Option<Stop> {
        let mut buffer = [0; 1024];
        // SAFETY: the cursor has been initialised, and the sentence is cut to fit and terminated.
        let (stop, sentence) = unsafe {
            let mut stop = zeroed();
            sys::usp_cursor_stop(&self.cursor, &mut stop);
            sys::usp_stop_describe(self.space.as_raw(), &stop, buffer.as_mut_ptr(), buffer.len());
            (stop, text(buffer.as_ptr()).unwrap_or_default().into_owned())
        };
        let reason = match stop.reason {
            sys::USP_STOP_NONE => return None,
            sys::USP_STOP_COMPLETE => StopReason::Complete,
            sys::USP_STOP_GUESSED => StopReason::Guessed,
            sys::USP_STOP_FRAME_LIMIT => StopReason::FrameLimit,
            sys::USP_STOP_MEMORY_UNREADABLE => StopReason::MemoryUnreadable,
            sys::USP_STOP_STACK_COPY_ENDED => StopReason::StackCopyEnded,
            sys::USP_STOP_NO_MODULE => StopReason::NoModule,
            sys::USP_STOP_NO_UNWIND_INFO => StopReason::NoUnwindInfo,
            sys::USP_STOP_BAD_UNWIND_INFO => StopReason::BadUnwindInfo,
            sys::USP_STOP_NO_PROGRESS => StopReason::NoProgress,
            _ => StopReason::Other,
        };
        Some(Stop { reason, sentence })
    }
}

impl Iterator for Frames<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        // SAFETY: the cursor has been initialised, and all that it reads is borrowed.
        let frame = unsafe {
            if self.has_started && sys::usp_cursor_step(&mut self.cursor) != sys::USP_STOP_NONE {
                return None;
            }
            let mut frame = zeroed();
            sys::usp_cursor_frame(&self.cursor, &mut frame);
            frame
        };
        self.has_started = true;
        let trust = match frame.trust {
            sys::USP_TRUST_CONTEXT => Trust::Context,
            sys::USP_TRUST_RUNTIME => Trust::Runtime,
            sys::USP_TRUST_CFI => Trust::Cfi,
            sys::USP_TRUST_ANALYSIS => Trust::Analysis,
            sys::USP_TRUST_FRAME_POINTER => Trust::FramePointer,
            _ => Trust::Scan,
        };
        let is_after_call = u32::from(frame.flags) & sys::USP_FRAME_AFTER_CALL != 0;
        Some(Frame { pc: frame.pc, sp: frame.sp, trust, is_after_call })
    }
}

impl std::iter::FusedIterator for Frames<'_> {}
