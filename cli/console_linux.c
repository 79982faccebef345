#include "output.h"

#include <unistd.h>

char **start_console(int count, char **words) {
    (void)count;
    return words;
}

bool is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}
