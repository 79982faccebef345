#include "console.h"

#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <windows.h>

#include <shellapi.h>

static UINT code_page_before;

static void restore_console(void) {
    SetConsoleOutputCP(code_page_before);
}

/* main's own arguments are in the ANSI code page, which cannot hold every path. */
static char **utf8_words(void) {
    int count;
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &count);
    char **words = wide ? calloc((size_t)count + 1, sizeof *words) : NULL;
    for (int i = 0; words && i < count; i++) {
        int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
        words[i] = calloc((size_t)size + 1, 1);
        if (words[i])
            WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, words[i], size, NULL, NULL);
        else
            words = NULL;
    }
    LocalFree(wide);
    return words;
}

char **start_console(int count, char **words) {
    (void)count;
    /* Output is the same bytes on every host. */
    (void)_setmode(_fileno(stdout), _O_BINARY);
    code_page_before = GetConsoleOutputCP();
    if (code_page_before && SetConsoleOutputCP(CP_UTF8))
        (void)atexit(restore_console);
    char **converted = utf8_words();
    return converted ? converted : words;
}

/* One that understands colour, that is; older consoles do not. */
bool is_terminal(FILE *stream) {
    HANDLE handle = (HANDLE)_get_osfhandle(_fileno(stream));
    DWORD mode;
    return GetConsoleMode(handle, &mode) &&
           SetConsoleMode(handle, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

bool redirect_output(const char *path) {
    static wchar_t wide[32768];
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, (int)COUNT(wide)) &&
           _wfreopen(wide, L"wb", stdout);
}

path_kind kind_of_path(const char *path) {
    static wchar_t wide[32768];
    DWORD attributes = MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, (int)COUNT(wide))
                           ? GetFileAttributesW(wide)
                           : INVALID_FILE_ATTRIBUTES;
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return PATH_ABSENT;
    if (attributes & FILE_ATTRIBUTE_DIRECTORY)
        return PATH_FOLDER;
    return attributes & FILE_ATTRIBUTE_READONLY ? PATH_OTHER : PATH_WRITABLE_FILE;
}

static bool identify(const char *path, BY_HANDLE_FILE_INFORMATION *facts) {
    static wchar_t wide[32768];
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, (int)COUNT(wide)))
        return false;
    HANDLE file = CreateFileW(wide, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    bool is_known = GetFileInformationByHandle(file, facts);
    CloseHandle(file);
    return is_known;
}

bool are_one_file(const char *path, const char *other) {
    BY_HANDLE_FILE_INFORMATION a, b;
    return identify(path, &a) && identify(other, &b) &&
           a.dwVolumeSerialNumber == b.dwVolumeSerialNumber &&
           a.nFileIndexHigh == b.nFileIndexHigh && a.nFileIndexLow == b.nFileIndexLow;
}

/* The only task reads /proc/kallsyms. */
void take_heap_at_once(void) {
}

void give_way(void) {
    Sleep(1);
}

usp_status start_thread(void *unused, usp_task_fn run, void *task) {
    (void)unused, (void)run, (void)task;
    return USP_ERROR_UNSUPPORTED;
}

const char *find_heap_library(void) {
    return NULL;
}
