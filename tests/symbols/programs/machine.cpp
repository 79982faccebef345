// Freestanding C++ with many functions, methods and nested inlined calls.
namespace machine {

volatile int memory[256];

template <int Width> struct Register {
    int value;
    int masked() const {
        return (value ^ memory[Width]) & ((1 << Width % 30) - 1);
    }
    void store(int at) const {
        if (masked() > at)
            memory[at & 255] = masked();
        else
            memory[Width] = at;
    }
};

inline int rotate(int value, int by) {
    memory[by & 255] = value;
    return value << (by & 7) | memory[1];
}

template <int Code> __attribute__((noinline)) int execute(int operand) {
    Register<Code> target{operand};
    for (int i = 0; i < memory[Code]; i++) {
        target.value = rotate(target.masked(), i);
        target.store(i + Code);
    }
    if constexpr (Code > 0)
        operand += execute<Code - 1>(target.value);
    return operand * 7;
}

} // namespace machine

extern "C" int start() {
    return machine::execute<120>(machine::memory[0]);
}
