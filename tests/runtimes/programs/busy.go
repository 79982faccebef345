// Work that takes the runtime through its stack switches: allocation, growth and scheduling.
package main

var sink []byte
var total int

//go:noinline
func grow(depth int) int {
	var pad [64]int
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + pad[depth%64]
}

//go:noinline
func spin() {
	for i := 0; i < 200000; i++ {
		total += i
	}
}

//go:noinline
func allocate() {
	for i := 0; i < 10; i++ {
		sink = make([]byte, 40000)
	}
}

func main() {
	done := make(chan int)
	for i := 0; i < 4000; i++ {
		go func() { done <- grow(100) }()
		spin()
		allocate()
		<-done
	}
}
