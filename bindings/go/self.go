package unspool

// #include <unspool/unspool.h>
import "C"

import "runtime"

// Callers returns the caller's stack. Unlike runtime.Callers, it has the frames of C and C++ code
// that has called into Go.
//
//go:noinline
func Callers() (*Stack, error) {
	if err := check(func(problem *C.usp_error) C.usp_status {
		return C.usp_self_init_with(nil, problem)
	}); err != nil {
		return nil, err
	}
	options := C.usp_walk_options{size: C.sizeof_usp_walk_options, flags: C.USP_WALK_MAY_BLOCK}
	stack, err := walk(C.usp_self_space(), nil, options, nil)
	for i := 0; err == nil && i < len(stack.Frames); i++ {
		function := runtime.FuncForPC(uintptr(stack.Frames[i].PC) - 1)
		if function != nil && function.Entry() == ownEntry() {
			stack.Frames = stack.Frames[i+1:]
			break
		}
	}
	return stack, err
}

// ownEntry returns the address of the function that calls it.
//
//go:noinline
func ownEntry() uintptr {
	pc, _, _, _ := runtime.Caller(1)
	return runtime.FuncForPC(pc).Entry()
}
