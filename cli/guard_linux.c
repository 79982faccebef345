#include "guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uintptr_t page_size;
static volatile sig_atomic_t has_faulted;
static char faulted_path[900];

static bool read_line(int file, char *line, size_t capacity) {
    size_t length = 0;
    char letter = 0;
    while (read(file, &letter, 1) == 1 && letter != '\n')
        if (length + 1 < capacity)
            line[length++] = letter;
    line[length] = '\0';
    return letter == '\n';
}

/* strtoul is not async-signal-safe. Skips the separator too. */
static uintptr_t take_hex(const char **text) {
    uintptr_t number = 0;
    for (; **text >= '0'; ++*text)
        number = 16 * number + (uintptr_t)(**text <= '9' ? **text - '0' : **text - 'a' + 10);
    *text += **text != '\0';
    return number;
}

/* The end of the read-only mapping of a file that holds `address`, or 0. */
static uintptr_t find_mapping(uintptr_t address, char path[sizeof faulted_path]) {
    char line[sizeof faulted_path];
    uintptr_t found = 0;
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    while (!found && read_line(maps, line, sizeof line)) {
        const char *rest = line;
        uintptr_t start = take_hex(&rest), end = take_hex(&rest);
        const char *name = strchr(rest, '/');
        if (address >= start && address < end && name && strncmp(rest, "r--p", 4) == 0) {
            memcpy(path, name, strlen(name) + 1);
            found = end;
        }
    }
    close(maps);
    return found;
}

/* The parsers hold locks and half-built tables, so they are left to finish rather than left. */
static void on_bus_error(int number, siginfo_t *cause, void *context) {
    (void)context;
    int saved = errno;
    uintptr_t page = (uintptr_t)cause->si_addr & ~(page_size - 1);
    uintptr_t end = cause->si_code == BUS_ADRERR ? find_mapping(page, faulted_path) : 0;
    if (end && mmap((void *)page, end - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                    -1, 0) != MAP_FAILED) {
        has_faulted = true;
    } else {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
    errno = saved;
}

/* The write then fails. Unlike SIG_IGN, a handler is not passed on to a recorded command. */
static void on_size_limit(int number) {
    (void)number;
}

void start_guard(void) {
    page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    struct sigaction before;
    if (sigaction(SIGXFSZ, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = on_size_limit}, NULL);
}

bool take_file_fault(usp_error *error) {
    if (!has_faulted)
        return false;
    has_faulted = false;
    error->status = USP_ERROR_IO;
    (void)snprintf(error->message, sizeof error->message,
                   "%s: it shrank, or its disk failed, while it was being read, so the result may "
                   "be wrong; see --no-mmap",
                   faulted_path);
    return true;
}
