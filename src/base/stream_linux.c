#include "base/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

FILE *usp_stream_open(const char *path, bool for_writing) {
    return fopen(path, for_writing ? "we" : "re");
}

FILE *usp_standard_input(void) {
    return stdin;
}

bool usp_stream_seek(FILE *stream, uint64_t offset) {
    return offset <= INT64_MAX && fseeko(stream, (off_t)offset, SEEK_SET) == 0;
}

static FILE *adopt(int descriptor, const char *mode) {
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (!stream && descriptor >= 0)
        close(descriptor);
    return stream;
}

bool usp_path_is_pipe(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

FILE *usp_stream_open_promptly(const char *path) {
    enum { PATIENCE_MS = 1000 };
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor >= 0) {
        (void)poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, PATIENCE_MS);
        (void)fcntl(descriptor, F_SETFL, 0);
    }
    return adopt(descriptor, "r");
}

FILE *usp_stream_temporary(void) {
    const char *folder = secure_getenv("TMPDIR");
    /* /tmp is often in memory, and these files can be large. */
    char *path = usp_format_string("%s/unspool-XXXXXX", folder && *folder ? folder : "/var/tmp");
    int descriptor = path ? mkostemp(path, O_CLOEXEC) : -1;
    if (descriptor >= 0)
        unlink(path);
    usp_free(path);
    return adopt(descriptor, "w+");
}
