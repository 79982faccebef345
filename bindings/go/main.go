// After `go build`, `./unspool-example DUMP SYMBOLS` prints the first thread of a dump, and then
// its own stack.
package main

/*
#cgo pkg-config: unspool
#include <stdlib.h>
#include <unspool/unspool.h>

// Registers can be walked only until the function that took them returns, so both calls are in C.
// The walk crosses from the system's stack to the goroutine's by itself.
static size_t walk_here(uint64_t *pcs, size_t capacity) {
	usp_walk_options options = {.size = sizeof options, .flags = USP_WALK_MAY_BLOCK};
	usp_registers registers;
	usp_self_registers(&registers);
	return usp_walk(usp_self_space(), &registers, &options, pcs, capacity, NULL);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"log"
	"os"
	"unsafe"
)

func failure(problem *C.usp_error) error {
	return errors.New(C.GoString(&problem.message[0]))
}

func printFrame(names *C.usp_symbolizer, space *C.usp_space, pc C.uint64_t, flags C.uint32_t) {
	flags &= C.USP_FRAME_AFTER_CALL
	var symbols [16]C.usp_symbol
	var count C.size_t
	if module := C.usp_space_module_at(space, pc-C.uint64_t(flags)); module != nil {
		defer C.usp_module_release(module)
		count = C.usp_symbolize(names, module, pc, flags, &symbols[0], C.size_t(len(symbols)))
	}
	if count == 0 {
		fmt.Printf("  %#x ??\n", pc)
	}
	for _, symbol := range symbols[:count] {
		fmt.Printf("  %#x %q\n", pc, C.GoString(symbol.function))
	}
}

func printDump(names *C.usp_symbolizer, finder *C.usp_finder, path *C.char) error {
	var problem C.usp_error
	var target *C.usp_target
	search := C.usp_target_options{size: C.sizeof_usp_target_options,
		provider: C.usp_provider_fn(C.usp_finder_provide), provider_context: unsafe.Pointer(finder)}
	if C.usp_target_open_dump(path, &search, &target, &problem) != C.USP_OK {
		return failure(&problem)
	}
	defer C.usp_target_close(target)

	var registers C.usp_registers
	var cursor C.usp_cursor
	space := C.usp_target_space(target)
	options := C.usp_walk_options{size: C.sizeof_usp_walk_options}
	if C.usp_target_thread_start(target, 0, &registers, &options) != C.USP_OK ||
		C.usp_cursor_init(&cursor, space, &registers, &options) != C.USP_OK {
		return errors.New("the first thread has no registers")
	}
	var stop C.usp_stop_reason
	for stop == C.USP_STOP_NONE {
		var frame C.usp_frame
		C.usp_cursor_frame(&cursor, &frame)
		printFrame(names, space, frame.pc, C.uint32_t(frame.flags))
		stop = C.usp_cursor_step(&cursor)
	}
	fmt.Println("dump:", C.GoString(C.usp_stop_reason_name(stop)))
	return nil
}

func printOwnStack(names *C.usp_symbolizer) error {
	var problem C.usp_error
	if C.usp_self_init_with(nil, &problem) != C.USP_OK {
		return failure(&problem)
	}
	var pcs [256]C.uint64_t
	count := C.walk_here(&pcs[0], C.size_t(len(pcs)))
	fmt.Println("own stack:")
	for _, pc := range pcs[:count] {
		printFrame(names, C.usp_self_space(), pc, C.USP_FRAME_AFTER_CALL)
	}
	return nil
}

func run(dump, symbols string) error {
	path, folder := C.CString(dump), C.CString(symbols)
	defer C.free(unsafe.Pointer(path))
	defer C.free(unsafe.Pointer(folder))

	var problem C.usp_error
	var finder *C.usp_finder
	if C.usp_finder_create(nil, &finder, &problem) != C.USP_OK {
		return failure(&problem)
	}
	defer C.usp_finder_destroy(finder)
	var names *C.usp_symbolizer
	search := C.usp_symbolizer_options{size: C.sizeof_usp_symbolizer_options,
		provider: C.usp_provider_fn(C.usp_finder_provide), provider_context: unsafe.Pointer(finder)}
	if C.usp_finder_add_folder(finder, folder, &problem) != C.USP_OK ||
		C.usp_symbolizer_create(&search, &names, &problem) != C.USP_OK {
		return failure(&problem)
	}
	defer C.usp_symbolizer_destroy(names)
	if err := printDump(names, finder, path); err != nil {
		return err
	}
	return printOwnStack(names)
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: unspool-example DUMP SYMBOLS")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
