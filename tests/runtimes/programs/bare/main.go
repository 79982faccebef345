// Waits under assembly that has a frame and no record of it, as calls of Windows' once did.
package main

func bare()

//go:noinline
func outer() { bare() }

func main() { outer() }
