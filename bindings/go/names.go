package unspool

// #include <unspool/unspool.h>
import "C"

import (
	"fmt"
	"strconv"
	"strings"
	"unsafe"
)

// A Symbol is a function and a position in it. What is not known is empty or 0. The strings come
// from the target's files; String escapes their control characters.
type Symbol struct {
	Function string // Demangled.
	File     string
	Line     int
	Inlined  bool // It was inlined into the next symbol.
	Nearest  bool // The name is only that of the nearest public symbol.
}

func (s Symbol) String() string {
	text := s.Function
	if s.File != "" {
		text += fmt.Sprintf(" at %s:%d", s.File, s.Line)
	}
	if s.Inlined {
		text += " (inlined)"
	}
	if s.Nearest {
		text += " (nearest)"
	}
	if strings.IndexFunc(text, func(letter rune) bool { return !strconv.IsPrint(letter) }) >= 0 {
		return strconv.Quote(text)
	}
	return text
}

// A Symbolizer turns frames into functions, files, lines and inlined calls. It parses each file once.
type Symbolizer struct {
	raw    *C.usp_symbolizer
	handle *handle
}

// NewSymbolizer makes one. The options may be nil.
func NewSymbolizer(options *Options) (*Symbolizer, error) {
	finder, err := options.newFinder()
	if err != nil {
		return nil, err
	}
	var raw *C.usp_symbolizer
	settings := C.usp_symbolizer_options{size: C.sizeof_usp_symbolizer_options,
		provider: C.usp_provider_fn(C.usp_finder_provide), provider_context: unsafe.Pointer(finder)}
	if err := check(func(problem *C.usp_error) C.usp_status {
		return C.usp_symbolizer_create(&settings, &raw, problem)
	}); err != nil {
		C.usp_finder_destroy(finder)
		return nil, err
	}
	return &Symbolizer{raw, newHandle(func() {
		C.usp_symbolizer_destroy(raw)
		C.usp_finder_destroy(finder)
	})}, nil
}

// Symbolize returns the calls that are inlined at the frame, innermost first, and last the function
// that holds them. It returns none if nothing is known.
func (s *Symbolizer) Symbolize(frame Frame) (symbols []Symbol, err error) {
	if frame.Module == nil || frame.Module.handle == nil {
		return nil, nil
	}
	var flags C.uint32_t
	if frame.AfterCall {
		flags = C.USP_SYMBOLIZE_AFTER_CALL
	}
	name := func() error {
		var found [C.USP_MAX_SYMBOLS]C.usp_symbol
		count := C.usp_symbolize(s.raw, frame.Module.raw, C.uint64_t(frame.PC), flags, &found[0],
			C.USP_MAX_SYMBOLS)
		for _, raw := range found[:count] {
			symbols = append(symbols, Symbol{C.GoString(raw.function), C.GoString(raw.file),
				int(raw.line), raw.flags&C.USP_SYMBOL_INLINED != 0, raw.flags&C.USP_SYMBOL_NEAREST != 0})
		}
		return nil
	}
	err = s.handle.use(func() error { return frame.Module.handle.use(name) })
	return symbols, err
}

// Close frees the parsed files.
func (s *Symbolizer) Close() error { return s.handle.close() }
