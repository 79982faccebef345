#include "base/stream.h"

#include "base/system_windows.h"

#include <errno.h>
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

bool usp_path_is_pipe(const char *path) {
    return _strnicmp(path, "\\\\.\\pipe\\", 9) == 0;
}

FILE *usp_stream_open_promptly(const char *path) {
    return usp_stream_open(path, false);
}

/* tmpfile would use the root folder, which only administrators may write to. */
FILE *usp_stream_temporary(void) {
    wchar_t folder[MAX_PATH + 1], path[MAX_PATH];
    bool is_named = GetTempPathW(MAX_PATH + 1, folder) && GetTempFileNameW(folder, L"usp", 0, path);
    errno = EACCES;
    return is_named ? _wfopen(path, L"w+bNTD") : NULL;
}
