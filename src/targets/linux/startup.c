/* The loader does not tell what came from dlopen. But it lists objects in the order of loading, and
 * whatever a start-up object needs is one too. So they end with the last that the program needs,
 * directly or not; preloaded libraries come before that. */
#include "targets/linux/startup.h"

#include "base/compiler.h"
#include "base/hash.h"
#include "targets/linux/dynamic_section.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#if defined(__GLIBC__)

typedef struct {
    const ElfW(Dyn) * entries;
    const char *strings;
} dynamic_section;

static dynamic_section dynamic_of(const struct link_map *object) {
    dynamic_section dynamic = {object->l_ld,
                               usp_dynamic_pointer(object->l_ld, object->l_addr, DT_STRTAB)};
    return dynamic.strings ? dynamic : (dynamic_section){0};
}

/* What other objects can call one: its path, its file's name and its soname. */
typedef struct {
    const char *each[3];
} object_names;

static object_names names_of(const struct link_map *object) {
    const char *path = object->l_name, *slash = strrchr(path, '/');
    object_names names = {{path, slash ? slash + 1 : path, path}};
    dynamic_section dynamic = dynamic_of(object);
    for (const ElfW(Dyn) *entry = dynamic.entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_SONAME)
            names.each[2] = dynamic.strings + entry->d_un.d_val;
    return names;
}

static bool answers_to(const struct link_map *object, const char *name) {
    object_names names = names_of(object);
    for (size_t i = 0; i < USP_COUNT(names.each); i++)
        if (strcmp(names.each[i], name) == 0)
            return true;
    return false;
}

enum { FILTER_BITS = 1 << 14 };

/* The objects that are known to be from start-up. Their names are in a Bloom filter, which keeps
 * the count linear without an allocator. Its errors only leave an object to be treated as one that
 * can be unloaded. */
typedef struct {
    size_t count;
    const struct link_map *last;
    uint8_t names[FILTER_BITS / 8];
} known_objects;

/* Whether the name may have been there. */
static bool look_up(known_objects *known, const char *name, bool adds) {
    bool was_there = true;
    uint64_t hash = usp_hash_step(0, usp_hash_string(name));
    for (int probe = 0; probe < 3; probe++, hash /= FILTER_BITS) {
        uint8_t *byte = &known->names[hash % FILTER_BITS / 8], bit = (uint8_t)(1 << hash % 8);
        was_there &= (*byte & bit) != 0;
        *byte |= adds ? bit : 0;
    }
    return was_there;
}

static void add_object(known_objects *known, const struct link_map *object) {
    object_names names = names_of(object);
    for (size_t i = 0; i < USP_COUNT(names.each); i++)
        look_up(known, names.each[i], true);
    known->last = object;
    known->count++;
}

static void add_needed(known_objects *known, const char *name) {
    if (look_up(known, name, false))
        return;
    const struct link_map *needed = known->last->l_next;
    while (needed && !answers_to(needed, name))
        needed = needed->l_next;
    while (needed && known->last != needed)
        add_object(known, known->last->l_next);
}

/* Runs as dl_iterate_phdr's callback, for its lock on the list. */
static int count_objects(struct dl_phdr_info *info, size_t size, void *result) {
    (void)size;
    if ((uintptr_t)info->dlpi_phdr != getauxval(AT_PHDR)) /* We are in another namespace. */
        return 1;
    known_objects known = {0};
    add_object(&known, _r_debug.r_map);
    for (const struct link_map *object = _r_debug.r_map;; object = object->l_next) {
        dynamic_section dynamic = dynamic_of(object);
        for (const ElfW(Dyn) *entry = dynamic.entries; entry && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_NEEDED)
                add_needed(&known, dynamic.strings + entry->d_un.d_val);
        if (object == known.last)
            break;
    }
    *(size_t *)result = known.count;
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
