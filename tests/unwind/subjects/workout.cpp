// Virtual calls, thunks, templates, destructors and, given an argument, an exception.
#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <unistd.h>
#include <vector>

struct Named {
    virtual ~Named() = default;
    virtual std::string name() const = 0;
};

struct Sized {
    virtual ~Sized() = default;
    virtual size_t size(bool fail) const = 0;
};

struct Box : Named, Sized {
    std::string name() const override {
        return std::string(40, 'b') + "ox";
    }
    size_t size(bool fail) const override {
        std::string kept = name();
        if (fail)
            throw std::runtime_error(kept);
        return kept.size();
    }
};

__attribute__((noinline)) static size_t measure(const Sized &thing, bool fail) {
    std::vector<int> numbers = {4, 2, 3};
    std::function<bool(int, int)> less = [](int a, int b) { return a < b; };
    std::sort(numbers.begin(), numbers.end(), less);
    return thing.size(fail) + numbers[0];
}

int main(int count, char **) {
    std::unique_ptr<Sized> box = std::make_unique<Box>();
    __asm__ volatile("int3");
    try {
        _exit(measure(*box, count > 1) == 44 ? 0 : 1);
    } catch (const std::exception &) {
        _exit(0);
    }
}
