// Throws through a frame with a destructor, for ever.
#include <cstdio>
#include <string>

volatile long caught;

__attribute__((noinline)) void thrower() {
    std::string text(100, 'a');
    if (caught >= 0)
        throw 1;
    caught = text[3];
}

__attribute__((noinline)) void catcher() {
    for (long left = 300000; left; left--) {
        try {
            thrower();
        } catch (int) {
            caught = caught + 1;
        }
    }
}

int main() {
    catcher();
    return caught == 0;
}
