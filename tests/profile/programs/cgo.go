// Go that calls C that calls Go.
package main

/*
void inGo(void);
static void in_c(void) { for (volatile int i = 0; i < 1000000; i++) {} inGo(); }
*/
import "C"
import "time"

var sink int

//export inGo
func inGo() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
}

func main() {
	for end := time.Now().Add(time.Second); time.Now().Before(end); {
		C.in_c()
		inGo()
	}
}
