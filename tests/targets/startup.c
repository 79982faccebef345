/* startup LIBRARY: the objects that were there before main count as permanent, and no others. */
#include "targets/linux/startup.h"
#include "support/check.h"

#include <dlfcn.h>
#include <link.h>

static int count_one(struct dl_phdr_info *object, size_t size, void *count) {
    (void)object, (void)size;
    ++*(size_t *)count;
    return 0;
}

static size_t loaded_objects(void) {
    size_t count = 0;
    dl_iterate_phdr(count_one, &count);
    return count;
}

int main(int count, char **words) {
    size_t at_start = loaded_objects();
    CHECK(count == 2 && usp_linux_count_startup_objects() == at_start);
    CHECK(dlopen(words[1], RTLD_NOW | RTLD_GLOBAL) && loaded_objects() > at_start);
    CHECK(usp_linux_count_startup_objects() == at_start);
    return 0;
}
