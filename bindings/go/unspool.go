// Package unspool gives exact stacks of optimised programs, with or without frame pointers: of this
// process, of others, of minidumps and cores, and of stack copies.
//
// It needs cgo, and the installed library, which it finds with pkg-config.
//
// All types are safe for concurrent use. Close frees a value's memory at once, and waits for calls
// that are using it; later calls give ErrClosed. The garbage collector closes what is forgotten.
package unspool

/*
#cgo pkg-config: unspool
#include <stdlib.h>
#include <unspool/unspool.h>
*/
import "C"

import (
	"errors"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"unsafe"
)

// The kinds of failure, for errors.Is. A missing file or process is fs.ErrNotExist, and a refusal
// by the system is fs.ErrPermission.
var (
	ErrClosed      = fs.ErrClosed
	ErrFormat      = errors.New("the input is of another kind, cut or damaged")
	ErrMismatch    = errors.New("the file belongs to another build")
	ErrUnsupported = errors.New("not supported by this library, build or host")
)

var kinds = map[C.usp_status]error{
	C.USP_ERROR_ARGUMENT:    fs.ErrInvalid,
	C.USP_ERROR_NOT_FOUND:   fs.ErrNotExist,
	C.USP_ERROR_PERMISSION:  fs.ErrPermission,
	C.USP_ERROR_FORMAT:      ErrFormat,
	C.USP_ERROR_MISMATCH:    ErrMismatch,
	C.USP_ERROR_UNSUPPORTED: ErrUnsupported,
}

// An Error says what failed, why, and what would help.
type Error struct {
	message string
	kind    error
}

func (e *Error) Error() string { return e.message }

// Unwrap returns the kind of failure, or nil if it has no name here.
func (e *Error) Unwrap() error { return e.kind }

func check(call func(problem *C.usp_error) C.usp_status) error {
	var problem C.usp_error
	if status := call(&problem); status != C.USP_OK {
		return &Error{C.GoString(&problem.message[0]), kinds[status]}
	}
	return nil
}

func checkWithPath(path string, call func(*C.char, *C.usp_error) C.usp_status) error {
	if strings.ContainsRune(path, 0) {
		return &Error{"the path has a NUL in it", fs.ErrInvalid}
	}
	copied := C.CString(path)
	defer C.free(unsafe.Pointer(copied))
	return check(func(problem *C.usp_error) C.usp_status { return call(copied, problem) })
}

// A handle guards an object of the library's against use after it is freed.
type handle struct {
	lock sync.RWMutex
	free func() // nil once it is closed.
}

func newHandle(free func()) *handle {
	made := &handle{free: free}
	runtime.SetFinalizer(made, (*handle).close)
	return made
}

func (h *handle) use(call func() error) error {
	h.lock.RLock()
	defer h.lock.RUnlock()
	if h.free == nil {
		return ErrClosed
	}
	return call()
}

func (h *handle) close() error {
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.free != nil {
		h.free()
		h.free = nil
	}
	return nil
}

// Options say where binaries and symbols are sought. With nil, that is each module's own path and
// the system's debug folder. No server is contacted.
type Options struct {
	// Folders are searched first. They may be flat, or laid out as symbol stores.
	Folders []string
}

func (o *Options) newFinder() (finder *C.usp_finder, err error) {
	err = check(func(problem *C.usp_error) C.usp_status {
		return C.usp_finder_create(nil, &finder, problem)
	})
	for i := 0; err == nil && o != nil && i < len(o.Folders); i++ {
		err = checkWithPath(o.Folders[i], func(path *C.char, problem *C.usp_error) C.usp_status {
			return C.usp_finder_add_folder(finder, path, problem)
		})
	}
	if err != nil {
		C.usp_finder_destroy(finder)
		return nil, err
	}
	return finder, nil
}
