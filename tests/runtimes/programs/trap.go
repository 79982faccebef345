// Goes through each of the runtime's stack switches, and dumps core at the address in TRAP_AT.
package main

/*
#cgo CFLAGS: -O1 -fomit-frame-pointer
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
void inGo(void);

static void set_trap(void) {
	char *at = (char *)strtoul(getenv("TRAP_AT"), NULL, 16);
	signal(SIGILL, SIG_DFL);
	mprotect(at - (size_t)at % 4096, 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
#ifdef __x86_64__
	*at = 6;
#else
	memset(at, 0, 4);
#endif
	__builtin___clear_cache(at, at + 4);
}
__attribute__((noinline)) static void inner_c(void) { raise(SIGURG); }
__attribute__((noinline)) static void outer_c(void) { inGo(); }
*/
import "C"
import "runtime"

//go:noinline
func grow(depth int) int {
	var pad [64]int
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + pad[depth%64]
}

//go:noinline
func spawn() { go func() {}() }

//go:noinline
func yield() { runtime.Gosched() }

var nowhere *int

//go:noinline
func fault() {
	defer func() { recover() }()
	*nowhere = 1
}

//export inGo
func inGo() {
	grow(200) // The goroutine's stack moves while C is waiting for it.
	C.inner_c()
}

func main() {
	C.set_trap()
	C.outer_c()
	spawn()
	yield()
	fault()
}
