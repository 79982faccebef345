package unspool

// #include <unspool/unspool.h>
import "C"

import (
	"io/fs"
	"math"
	"unsafe"
)

// A Target holds the threads and modules of a process at one moment.
type Target struct {
	Threads     []*Thread
	Crashed     *Thread  // nil unless one has crashed.
	CrashReason string   // Such as "SIGSEGV / SEGV_MAPERR".
	Warnings    []string // What is missing from a damaged dump.
	handle      *handle
}

// A Thread is one thread of a Target.
type Thread struct {
	ID      uint64
	Name    string
	problem string
	index   C.uint32_t
	target  *C.usp_target
	handle  *handle
}

// OpenDump opens a minidump or an ELF core, which may be compressed. The options may be nil.
func OpenDump(path string, options *Options) (*Target, error) {
	return open(options, func(settings *C.usp_target_options, raw **C.usp_target) error {
		return checkWithPath(path, func(path *C.char, problem *C.usp_error) C.usp_status {
			return C.usp_target_open_dump(path, settings, raw, problem)
		})
	})
}

// OpenProcess stops another process for as long as it takes to copy its registers and stacks.
func OpenProcess(pid int, options *Options) (*Target, error) {
	if pid <= 0 || pid > math.MaxInt32 {
		return nil, &Error{"not a process id", fs.ErrInvalid}
	}
	return open(options, func(settings *C.usp_target_options, raw **C.usp_target) error {
		return check(func(problem *C.usp_error) C.usp_status {
			return C.usp_target_open_process(C.uint32_t(pid), settings, raw, problem)
		})
	})
}

func open(options *Options, call func(*C.usp_target_options, **C.usp_target) error) (*Target, error) {
	finder, err := options.newFinder()
	if err != nil {
		return nil, err
	}
	var raw *C.usp_target
	if err := call(&C.usp_target_options{size: C.sizeof_usp_target_options,
		provider:         C.usp_provider_fn(C.usp_finder_provide),
		provider_context: unsafe.Pointer(finder)}, &raw); err != nil {
		C.usp_finder_destroy(finder)
		return nil, err
	}
	info := C.usp_target_info{size: C.sizeof_usp_target_info}
	C.usp_target_describe(raw, &info)
	target := &Target{CrashReason: C.GoString(info.crash_reason), handle: newHandle(func() {
		C.usp_target_close(raw)
		C.usp_finder_destroy(finder)
	})}
	for i := C.uint32_t(0); i < info.thread_count; i++ {
		thread := C.usp_thread_info{size: C.sizeof_usp_thread_info}
		C.usp_target_thread(raw, i, &thread)
		target.Threads = append(target.Threads, &Thread{uint64(thread.id), C.GoString(thread.name),
			C.GoString(thread.problem), i, raw, target.handle})
	}
	for i := C.uint32_t(0); i < info.warning_count; i++ {
		target.Warnings = append(target.Warnings, C.GoString(C.usp_target_warning(raw, i)))
	}
	if info.crashed_thread >= 0 {
		target.Crashed = target.Threads[info.crashed_thread]
	}
	return target, nil
}

// Close frees the target. The stacks that were taken from it stay valid.
func (t *Target) Close() error { return t.handle.close() }

// Stack walks the thread. That fails if it has no registers.
func (t *Thread) Stack() (stack *Stack, err error) {
	err = t.handle.use(func() (err error) {
		var registers C.usp_registers
		options := C.usp_walk_options{size: C.sizeof_usp_walk_options}
		status := C.usp_target_thread_start(t.target, t.index, &registers, &options)
		if status != C.USP_OK {
			return &Error{"the thread cannot be walked: " + t.problem, kinds[status]}
		}
		stack, err = walk(C.usp_target_space(t.target), &registers, options, nil)
		return err
	})
	return stack, err
}
