// `example DUMP SYMBOLS PID` prints a dump's crashed thread, a process, and its own stack.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"

	"unspool"
)

func show(title string, names *unspool.Symbolizer, walk func() (*unspool.Stack, error)) error {
	stack, err := walk()
	if err != nil {
		return err
	}
	fmt.Printf("%s:\n", title)
	for _, frame := range stack.Frames {
		symbols, err := names.Symbolize(frame)
		if err != nil {
			return err
		}
		for _, symbol := range symbols {
			fmt.Printf("  %#x %v\n", frame.PC, symbol)
		}
	}
	fmt.Printf("  %v\n", stack.Stop)
	return nil
}

func run(path, symbols string, pid int) error {
	options := &unspool.Options{Folders: []string{symbols}}
	names, err := unspool.NewSymbolizer(options)
	if err != nil {
		return err
	}
	defer names.Close()

	dump, err := unspool.OpenDump(path, options)
	if err != nil {
		return err
	}
	defer dump.Close()
	if dump.Crashed == nil {
		return errors.New("no thread has crashed")
	}
	if err := show("dump", names, dump.Crashed.Stack); err != nil {
		return err
	}

	process, err := unspool.OpenProcess(pid, options)
	if err != nil {
		return err
	}
	defer process.Close()
	for _, thread := range process.Threads {
		if err := show("process", names, thread.Stack); err != nil {
			return err
		}
	}
	return show("own stack", names, unspool.Callers)
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: example DUMP SYMBOLS PID")
	}
	pid, err := strconv.Atoi(os.Args[3])
	if err == nil {
		err = run(os.Args[1], os.Args[2], pid)
	}
	if err != nil {
		log.Fatal(err)
	}
}
