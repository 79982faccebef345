#include "base/stream.h"

#include "base/system_windows.h"

#include <fcntl.h>
#include <io.h>

FILE *usp_stream_open(const char *path, bool for_writing) {
    wchar_t *wide = usp_widen_path(path);
    FILE *stream = wide ? _wfopen(wide, for_writing ? L"wbN" : L"rbN") : NULL;
    usp_free(wide);
    return stream;
}

FILE *usp_standard_input(void) {
    (void)_setmode(_fileno(stdin), _O_BINARY);
    return stdin;
}

bool usp_stream_seek(FILE *stream, uint64_t offset) {
    return offset <= INT64_MAX && _fseeki64(stream, (int64_t)offset, SEEK_SET) == 0;
}
