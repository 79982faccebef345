// Goroutines that report what runtime.Callers says of them, and then wait.
package main

import (
	"encoding/json"
	"os"
	"runtime"
	"time"
)

type frame struct {
	Function, File string
	Line           int
}

var reports = make(chan []frame)

//go:noinline
func park() {
	pcs := make([]uintptr, 4096)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	var all []frame
	for more := true; more; {
		var next runtime.Frame
		next, more = frames.Next()
		all = append(all, frame{next.Function, next.File, next.Line})
	}
	reports <- all
	time.Sleep(time.Hour)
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
	all := [][]frame{<-reports, <-reports, <-reports}
	time.Sleep(100 * time.Millisecond)
	json.NewEncoder(os.Stdout).Encode(all)
	time.Sleep(time.Hour)
}
