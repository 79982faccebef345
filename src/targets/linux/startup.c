/* The loader does not tell what came from dlopen. But it lists objects in the order of loading, and
 * whatever a start-up object needs is one too. So they end with the last that the program needs,
 * directly or not; preloaded libraries come before that. */
#include "targets/linux/startup.h"

#include "base/text.h"

#include <link.h>
#include <sys/auxv.h>

#if defined(__GLIBC__)

typedef struct {
    const ElfW(Dyn) * entries;
    const char *strings;
} dynamic_section;

static dynamic_section dynamic_of(const struct link_map *object) {
    dynamic_section dynamic = {object->l_ld, NULL};
    for (const ElfW(Dyn) *entry = dynamic.entries; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates this entry unless the section is read-only, as the vDSO's is. */
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == DT_STRTAB)
            dynamic.strings =
                (const char *)(address < object->l_addr ? address + object->l_addr : address);
    }
    return dynamic.strings ? dynamic : (dynamic_section){0};
}

static bool answers_to(const struct link_map *object, const char *name) {
    if (strcmp(object->l_name, name) == 0 || strcmp(usp_path_name(object->l_name), name) == 0)
        return true;
    dynamic_section dynamic = dynamic_of(object);
    for (const ElfW(Dyn) *entry = dynamic.entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_SONAME)
            return strcmp(dynamic.strings + entry->d_un.d_val, name) == 0;
    return false;
}

/* 1 + the index of the first object with this name, or 0. */
static size_t position_of(const struct link_map *first, const char *name) {
    size_t position = 1;
    for (const struct link_map *object = first; object; object = object->l_next, position++)
        if (answers_to(object, name))
            return position;
    return 0;
}

/* Runs as dl_iterate_phdr's callback, for its lock on the list. */
static int count_objects(struct dl_phdr_info *info, size_t size, void *result) {
    (void)size;
    size_t *count = result, index = 0;
    if ((uintptr_t)info->dlpi_phdr != getauxval(AT_PHDR)) /* We are in another namespace. */
        return 1;
    *count = 1;
    const struct link_map *first = _r_debug.r_map;
    for (const struct link_map *object = first; object && index++ < *count;
         object = object->l_next) {
        dynamic_section dynamic = dynamic_of(object);
        for (const ElfW(Dyn) *entry = dynamic.entries; entry && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_NEEDED)
                *count = (size_t)usp_max(*count,
                                         position_of(first, dynamic.strings + entry->d_un.d_val));
    }
    return 1;
}

size_t usp_linux_count_startup_objects(void) {
    size_t count = 0;
    dl_iterate_phdr(count_objects, &count);
    return count;
}

#else

/* musl never unloads a library. */
size_t usp_linux_count_startup_objects(void) {
    return SIZE_MAX;
}

#endif
