// Goroutines that print what runtime.Callers says of them, and then wait. Importing little keeps
// the build short.
package main

import (
	"runtime"
	"syscall"
)

var reports = make(chan string)
var never = make(chan int)

func decimal(n int) string {
	if n >= 10 {
		return decimal(n/10) + decimal(n%10)
	}
	return string(rune('0' + n))
}

//go:noinline
func park() {
	pcs := make([]uintptr, 4096)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	all := ""
	for more := true; more; {
		var next runtime.Frame
		next, more = frames.Next()
		all += `("` + next.Function + `", "` + next.File + `", ` + decimal(next.Line) + "), "
	}
	reports <- "[" + all + "], "
	<-never
}

func inlined()      { park() }
func twiceInlined() { inlined() }

//go:noinline
func recurse(depth int) {
	if depth == 0 {
		twiceInlined()
	}
	recurse(depth - 1)
}

func deep() { recurse(700) }

func panics() {
	defer park()
	var missing *int
	*missing = 1
}

func main() {
	go deep()
	go twiceInlined()
	go panics()
	for text := []byte(<-reports + <-reports + <-reports + "\n"); len(text) > 0; {
		if written, _ := syscall.Write(1, text); written > 0 {
			text = text[written:]
		}
	}
	for {
		syscall.Pause()
	}
}
