// Go that calls C that calls Go that calls C. The C code uses the frame pointer for data.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
#include <stdlib.h>
void inGo(void);
static int is_endless(void) { return getenv("ENDLESS") != NULL; }
__attribute__((noinline)) static void burn(void) {
	for (volatile int i = 0; i < 300000; i++) {
#ifdef __x86_64__
		__asm__ volatile("mov $1, %%ebp" ::: "rbp");
#endif
	}
}
__attribute__((noinline)) static void outer_c(void) { burn(); inGo(); burn(); }
*/
import "C"

var sink int

//export inGo
func inGo() {
	for i := 0; i < 500000; i++ {
		sink += i
	}
	C.burn()
}

func main() {
	for i := 0; i < 2000 || C.is_endless() != 0; i++ {
		C.outer_c()
	}
}
