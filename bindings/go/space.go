package unspool

// #include <unspool/unspool.h>
import "C"

// A CPU is the kind of processor that code is for.
type CPU uint32

// The CPUs whose stacks can be walked.
const (
	X86   CPU = C.USP_CPU_X86
	AMD64 CPU = C.USP_CPU_X86_64
	ARM64 CPU = C.USP_CPU_ARM64
)

// A Space is a list of modules, with which stack copies from elsewhere are walked.
type Space struct {
	raw    *C.usp_space
	cpu    CPU
	handle *handle
}

// NewSpace makes an empty space of a Linux process.
func NewSpace(cpu CPU) (*Space, error) {
	var raw *C.usp_space
	options := C.usp_space_options{size: C.sizeof_usp_space_options, cpu: C.usp_cpu(cpu)}
	if err := check(func(problem *C.usp_error) C.usp_status {
		return C.usp_space_create(&options, &raw, problem)
	}); err != nil {
		return nil, err
	}
	return &Space{raw, cpu, newHandle(func() { C.usp_space_destroy(raw) })}, nil
}

// AddModule adds the binary at path, whose header was mapped at base.
func (s *Space) AddModule(base uint64, path string) error {
	info := C.usp_module_info{size: C.sizeof_usp_module_info, base: C.uint64_t(base)}
	return s.handle.use(func() error {
		return checkWithPath(path, func(path *C.char, problem *C.usp_error) C.usp_status {
			return C.usp_space_add_module_file(s.raw, &info, path, problem)
		})
	})
}

// A StackCopy is what a sampler keeps of an interrupted thread.
type StackCopy struct {
	PC, SP, FP uint64
	Registers  map[int]uint64 // Any others that are known, by their DWARF numbers.
	Address    uint64         // Of the first byte.
	Bytes      []byte         // The stack from there toward its base.
}

// Walk walks a copy.
func (s *Space) Walk(copied *StackCopy) (stack *Stack, err error) {
	var registers C.usp_registers
	C.usp_registers_init(&registers, C.usp_cpu(s.cpu))
	for number, value := range copied.Registers {
		C.usp_registers_set(&registers, C.uint32_t(number), C.uint64_t(value))
	}
	C.usp_registers_set_frame(&registers, C.uint64_t(copied.PC), C.uint64_t(copied.SP),
		C.uint64_t(copied.FP))
	options := C.usp_walk_options{size: C.sizeof_usp_walk_options, flags: C.USP_WALK_MAY_BLOCK,
		stack_address: C.uint64_t(copied.Address), stack_size: C.uint64_t(len(copied.Bytes))}
	err = s.handle.use(func() (err error) {
		stack, err = walk(s.raw, &registers, options, copied.Bytes)
		return err
	})
	return stack, err
}

// Close frees the space. The stacks that were walked with it stay valid.
func (s *Space) Close() error { return s.handle.close() }
