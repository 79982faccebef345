package unspool

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

//go:noinline
func descend(depth int) (*Stack, []uintptr) {
	if depth > 0 {
		return descend(depth - 1)
	}
	pcs := make([]uintptr, 1000)
	return must(Callers()), pcs[:runtime.Callers(2, pcs)]
}

func TestCallersAgreeWithTheRuntime(t *testing.T) {
	stack, want := descend(300)
	if len(stack.Frames) <= len(want) {
		t.Fatalf("%d frames for %d: %s", len(stack.Frames), len(want), stack.Detail)
	}
	for i, pc := range want[:len(want)-1] { // The runtime hides a wrapper before its last frame.
		if got := stack.Frames[i+1].PC; got != uint64(pc) {
			t.Fatalf("frame %d is %#x, not %#x", i+1, got, pc)
		}
	}
}

func TestStackOutlivesItsTarget(t *testing.T) {
	child := exec.Command("cat")
	input, output := must(child.StdinPipe()), must(child.StdoutPipe())
	must(0, child.Start())
	must(input.Write([]byte("a")))
	must(output.Read(make([]byte, 1)))
	target := must(OpenProcess(child.Process.Pid, nil))
	stack := must(target.Threads[0].Stack())
	must(0, input.Close())
	must(0, child.Wait())
	must(0, target.Close())
	runtime.GC()
	if _, err := target.Threads[0].Stack(); !errors.Is(err, ErrClosed) || stack.Stop != StopComplete {
		t.Fatal(err, stack.Detail)
	}

	names := must(NewSymbolizer(nil))
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			symbols := must(names.Symbolize(stack.Frames[len(stack.Frames)-2]))
			if len(symbols) == 0 || !strings.Contains(symbols[0].Function, "libc_start_main") {
				t.Error(symbols)
			}
		}()
	}
	group.Wait()
}

func TestCopyIsWalkedToItsEnd(t *testing.T) {
	const base, stackAddress = 0x400000, 0x7000
	space := must(NewSpace(map[string]CPU{"amd64": AMD64, "arm64": ARM64}[runtime.GOARCH]))
	defer space.Close()
	own := must(Callers()).Frames
	caller := own[1]
	must(0, space.AddModule(base, caller.Module.Path))
	// One frame record, of code that no module covers, which returns into this program.
	returnAddress := caller.PC - caller.Module.Base + base
	record := binary.LittleEndian.AppendUint64(nil, stackAddress+0x1000)
	record = binary.LittleEndian.AppendUint64(record, returnAddress)
	stack := must(space.Walk(&StackCopy{PC: 0x70000000, SP: stackAddress, FP: stackAddress,
		Address: stackAddress, Bytes: record}))
	if len(stack.Frames) != 2 || stack.Frames[1].PC != returnAddress || stack.Stop != StopStackCopyEnded {
		t.Fatal(stack)
	}
}

func TestErrorsHaveKinds(t *testing.T) {
	for path, kind := range map[string]error{"absent": fs.ErrNotExist, "go.mod": ErrFormat, "a\x00": fs.ErrInvalid} {
		if _, err := OpenDump(path, nil); !errors.Is(err, kind) {
			t.Errorf("%q: %v", path, err)
		}
	}
}
