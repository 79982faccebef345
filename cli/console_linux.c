#include "console.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

char **start_console(int count, char **words) {
    (void)count;
    return words;
}

bool is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

path_kind kind_of_path(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return errno == EOVERFLOW ? PATH_OTHER : PATH_ABSENT;
    if (S_ISDIR(facts.st_mode))
        return PATH_FOLDER;
    return S_ISREG(facts.st_mode) && access(path, W_OK) == 0 ? PATH_WRITABLE_FILE : PATH_OTHER;
}
