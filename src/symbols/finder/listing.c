#include "symbols/finder/listing.h"

#include "base/alloc.h"
#include "base/folder.h"
#include "base/hash.h"
#include "base/out_of_memory.h"

#include <string.h>

enum { MOST_FOLDERS = 4096, LONGEST_NAME = 255 };

typedef struct {
    uint64_t modified_ns;
    usp_dict by_folded_name;
    usp_arena arena;
} listing;

static uint64_t folded_hash(const char *name) {
    char folded[LONGEST_NAME + 1] = {0};
    for (size_t i = 0; i < LONGEST_NAME && name[i]; i++)
        folded[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] | 0x20 : name[i]);
    return usp_hash_string(folded);
}

static bool add_name(void *context, const char *name) {
    listing *names = context;
    const char *copy = usp_arena_string(&names->arena, name);
    return copy && usp_dict_put_pointer(&names->by_folded_name, folded_hash(name), copy);
}

static void clear(listing *names) {
    usp_dict_free(&names->by_folded_name);
    usp_arena_free(&names->arena);
}

void usp_listings_free(usp_listings *listings) {
    for (size_t i = 0; i < listings->by_path.capacity; i++) {
        listing *names = (void *)listings->by_path.slots[i].value;
        if (names)
            clear(names);
        usp_free(names);
    }
    usp_dict_free(&listings->by_path);
}

static const listing *list(usp_listings *listings, const char *folder) {
    uint64_t modified_ns, key = usp_hash_string(folder);
    if (!usp_path_modified(folder, &modified_ns))
        return NULL;
    listing *names = usp_dict_pointer(&listings->by_path, key);
    if (names && names->modified_ns == modified_ns)
        return names;
    if (!names) {
        if (listings->by_path.count == MOST_FOLDERS)
            usp_listings_free(listings);
        names = usp_alloc(1, sizeof *names);
        if (!names || !usp_dict_put_pointer(&listings->by_path, key, names)) {
            usp_free(names);
            return NULL;
        }
    }
    clear(names);
    usp_oom_mark mark = usp_mark_oom();
    usp_folder_list(folder, add_name, names);
    names->modified_ns = usp_oom_since(mark) ? 0 : modified_ns;
    return names;
}

/* Respells `name`, the last component of `path`, as its folder has it. */
static bool respell(usp_listings *listings, char *path, char *name) {
    usp_mutex_lock(&listings->lock);
    name[-1] = '\0';
    const listing *names = list(listings, path);
    name[-1] = '/';
    const char *actual = names ? usp_dict_pointer(&names->by_folded_name, folded_hash(name)) : NULL;
    size_t length = strlen(name);
    bool found = actual && strlen(actual) == length;
    if (found)
        memcpy(name, actual, length + 1);
    usp_mutex_unlock(&listings->lock);
    return found;
}

const char *usp_listings_find(usp_listings *listings, const char *folder, const char *key,
                              usp_arena *arena) {
    char *path = usp_format_string("%s/%s", folder, key);
    bool found = path != NULL;
    for (char *name = path ? path + strlen(folder) + 1 : NULL; found && name;) {
        char *slash = strchr(name, '/');
        if (slash)
            *slash = '\0';
        uint64_t modified_ns;
        found = usp_path_modified(path, &modified_ns) || respell(listings, path, name);
        if (slash)
            *slash = '/';
        name = slash ? slash + 1 : NULL;
    }
    const char *result = found ? usp_arena_string(arena, path) : NULL;
    usp_free(path);
    return result;
}
