/* Spins in a loop that calls nothing, and says so in the first byte of the file that it is given.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static __attribute__((noinline)) void spin(volatile char *has_begun) {
    do
        *has_begun = 1;
    while (*has_begun);
}

int main(int count, char **words) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    spin(mmap(0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open(words[count - 1], O_RDWR), 0));
    return 1;
}
