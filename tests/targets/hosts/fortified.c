/* What Debian's capstone needs of glibc beyond the standard, so that it links with musl. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int __sprintf_chk(char *to, int level, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)level, (void)size;
    int length = vsprintf(to, format, arguments);
    va_end(arguments);
    return length;
}

char *__strcpy_chk(char *to, const char *from, size_t size) {
    (void)size;
    return strcpy(to, from);
}
