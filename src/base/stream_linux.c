#include "base/stream.h"

FILE *usp_stream_open(const char *path, bool for_writing) {
    return fopen(path, for_writing ? "we" : "re");
}

FILE *usp_standard_input(void) {
    return stdin;
}

bool usp_stream_seek(FILE *stream, uint64_t offset) {
    return offset <= INT64_MAX && fseeko(stream, (off_t)offset, SEEK_SET) == 0;
}
