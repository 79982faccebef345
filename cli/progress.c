#include "progress.h"

#include "console.h"
#include "output.h"

#include <string.h>
#include <time.h>

static int width;

/* The calendar's seconds are all that C gives on every host, and they are fine enough. */
void show_progress(const char *text) {
    static time_t last;
    time_t now = time(NULL);
    if (last && now != last && is_terminal(stderr)) {
        (void)fprintf(stderr, "\r%-*s\r", width, text);
        width = (int)strlen(text);
    }
    last = now;
}

void clear_progress(void) {
    if (width)
        (void)fprintf(stderr, "\r%*s\r", width, "");
    width = 0;
}
