package unspool

/*
#include <unspool/unspool.h>

// A cursor keeps the stack's address, which C may not do with Go's memory after a call returns. So
// each walk is one call. Without registers, it is of the calling thread.
static size_t walk(usp_space *space, const usp_registers *registers, usp_walk_options options,
		const void *copy, usp_frame *frames, size_t capacity, usp_stop *stop) {
	usp_cursor cursor;
	usp_registers own;
	size_t count = 0;
	if (!registers)
		usp_self_registers(&own);
	options.stack = copy ? copy : options.stack;
	if (usp_cursor_init(&cursor, space, registers ? registers : &own, &options) == USP_OK)
		do
			usp_cursor_frame(&cursor, &frames[count++]);
		while (count < capacity && !usp_cursor_step(&cursor));
	usp_cursor_stop(&cursor, stop);
	return count;
}
*/
import "C"

import (
	"io/fs"
	"unsafe"
)

// Trust says how a frame was recovered from its callee. Lower values are surer.
type Trust uint8

// The ways to recover a frame.
const (
	TrustContext      Trust = C.USP_TRUST_CONTEXT
	TrustRuntime      Trust = C.USP_TRUST_RUNTIME
	TrustCFI          Trust = C.USP_TRUST_CFI
	TrustAnalysis     Trust = C.USP_TRUST_ANALYSIS
	TrustFramePointer Trust = C.USP_TRUST_FRAME_POINTER
	TrustScan         Trust = C.USP_TRUST_SCAN
)

func (t Trust) String() string { return C.GoString(C.usp_trust_name(C.usp_trust(t))) }

// StopReason says why a walk ended.
type StopReason uint32

// Only StopComplete promises a whole stack of real frames.
const (
	StopComplete         StopReason = C.USP_STOP_COMPLETE
	StopGuessed          StopReason = C.USP_STOP_GUESSED
	StopFrameLimit       StopReason = C.USP_STOP_FRAME_LIMIT
	StopMemoryUnreadable StopReason = C.USP_STOP_MEMORY_UNREADABLE
	StopStackCopyEnded   StopReason = C.USP_STOP_STACK_COPY_ENDED
	StopNoModule         StopReason = C.USP_STOP_NO_MODULE
	StopNoUnwindInfo     StopReason = C.USP_STOP_NO_UNWIND_INFO
	StopBadUnwindInfo    StopReason = C.USP_STOP_BAD_UNWIND_INFO
	StopNoProgress       StopReason = C.USP_STOP_NO_PROGRESS
)

func (r StopReason) String() string {
	return C.GoString(C.usp_stop_reason_name(C.usp_stop_reason(r)))
}

// A Module is an executable or a library. It stays valid after its target or space is closed.
type Module struct {
	Name   string
	Path   string // As the target knew it.
	CodeID string // Its build id, UUID, or timestamp and size, in hex.
	Base   uint64
	raw    *C.usp_module
	handle *handle
}

// newModule takes over a reference.
func newModule(raw *C.usp_module) *Module {
	info := C.usp_module_info{size: C.sizeof_usp_module_info}
	C.usp_module_describe(raw, &info)
	return &Module{C.GoString(info.name), C.GoString(info.path), C.GoString(info.code_id),
		uint64(info.base), raw, newHandle(func() { C.usp_module_release(raw) })}
}

// A Frame is one physical frame.
type Frame struct {
	PC, SP    uint64
	Trust     Trust
	AfterCall bool    // PC is a return address, so the call is just before it.
	Module    *Module // nil if PC is in none.
}

// A Stack is the result of a walk.
type Stack struct {
	Frames []Frame // Innermost first.
	Stop   StopReason
	Detail string // A sentence on why it ended, and what would help.
}

func walk(space *C.usp_space, registers *C.usp_registers, options C.usp_walk_options,
	copied []byte) (*Stack, error) {
	var stop C.usp_stop
	var found []C.usp_frame
	var bytes unsafe.Pointer
	if len(copied) > 0 {
		bytes = unsafe.Pointer(&copied[0])
	}
	for room := 256; stop.reason == C.USP_STOP_NONE; room *= 8 {
		found = make([]C.usp_frame, room)
		found = found[:C.walk(space, registers, options, bytes, &found[0], C.size_t(room), &stop)]
	}
	var sentence [1024]C.char
	C.usp_stop_describe(space, &stop, &sentence[0], C.size_t(len(sentence)))
	stack := &Stack{make([]Frame, len(found)), StopReason(stop.reason), C.GoString(&sentence[0])}
	if stop.reason == C.USP_STOP_BAD_ARGUMENT {
		return nil, &Error{stack.Detail, fs.ErrInvalid}
	}
	modules := map[*C.usp_module]*Module{nil: nil}
	for i, frame := range found {
		afterCall := frame.flags & C.USP_FRAME_AFTER_CALL
		raw := C.usp_space_module_at(space, frame.pc-C.uint64_t(afterCall))
		if _, known := modules[raw]; known {
			C.usp_module_release(raw)
		} else {
			modules[raw] = newModule(raw)
		}
		stack.Frames[i] = Frame{uint64(frame.pc), uint64(frame.sp), Trust(frame.trust),
			afterCall != 0, modules[raw]}
	}
	return stack, nil
}
