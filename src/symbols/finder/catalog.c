#include "symbols/finder/catalog.h"

#include "base/alloc.h"
#include "base/folder.h"
#include "base/hash.h"
#include "base/out_of_memory.h"
#include "base/text.h"
#include "formats/breakpad/breakpad.h"
#include "formats/image.h"
#include "formats/macho/macho.h"
#include "space/bundle.h"

enum { MOST_FILES = 10000 };

typedef struct entry {
    const struct entry *next;
    const char *path;
    unsigned kinds; /* A bit for each usp_file_kind that it can serve as. */
} entry;

typedef struct {
    uint64_t modified_ns;
    size_t visited;
    const char *folder; /* The one that is being listed. */
    usp_dict by_id;
    usp_arena arena;
} catalog;

static uint64_t hash_of(const char *id) {
    char folded[USP_ID_CAPACITY] = {0};
    for (size_t i = 0; i + 1 < sizeof folded && id[i]; i++)
        folded[i] = (char)(id[i] | 0x20);
    return usp_hash_string(folded);
}

static bool is_id(const char *id) {
    return id && id[strspn(id, "0")];
}

static void add_entry(catalog *self, const char *id, const char *path, unsigned kinds) {
    entry *added = is_id(id) ? usp_arena_alloc(&self->arena, 1, sizeof *added) : NULL;
    if (!added)
        return;
    *added = (entry){usp_dict_pointer(&self->by_id, hash_of(id)), path, kinds};
    (void)usp_dict_put_pointer(&self->by_id, hash_of(id), added);
}

static unsigned kinds_of(const usp_image *image) {
    enum { MACHO_TYPE = 12, DSYM = 10 };
    bool is_dsym = image->format == USP_FORMAT_MACHO && image->file.size >= MACHO_TYPE + 4 &&
                   usp_load32(image->file.data + MACHO_TYPE) == DSYM;
    if (is_dsym || !image->segment_count)
        return 1U << USP_FILE_DEBUG;
    return 1U << USP_FILE_IMAGE | (image->format == USP_FORMAT_ELF ? 1U << USP_FILE_DEBUG : 0);
}

static void add_image(catalog *self, const usp_file *file, usp_span bytes, const char *path) {
    usp_arena arena = {0};
    usp_image image;
    if (usp_image_read(&(usp_image_source){.file = bytes, .storage = file}, &arena, &image, NULL) ==
            USP_OK &&
        (path = usp_arena_string(&self->arena, path))) {
        add_entry(self, image.code_id, path, kinds_of(&image));
        add_entry(self, image.debug_id, path, kinds_of(&image));
    }
    usp_arena_free(&arena);
}

/* A Breakpad file would have to be read whole. */
static void add_file(catalog *self, const char *path) {
    usp_file file;
    if (usp_file_open(&file, path, NULL) != USP_OK)
        return;
    size_t slices = 0;
    for (usp_span slice; (slice = usp_macho_slice(file.bytes, slices)).size; slices++)
        add_image(self, &file, slice, path);
    if (!slices && !usp_is_breakpad(file.bytes))
        add_image(self, &file, file.bytes, path);
    usp_file_close(&file);
}

static bool add_member(void *context, const char *name) {
    catalog *self = context;
    char *path = usp_format_string("%s/%s", self->folder, name);
    if (path)
        add_file(self, path);
    usp_free(path);
    return ++self->visited < MOST_FILES;
}

static void add_bundle(catalog *self, const char *name) {
    const char *folder = self->folder;
    char *files = usp_format_string("%s/%s/" USP_BUNDLE_FILES, folder, name);
    if ((self->folder = files))
        usp_folder_list(files, add_member, self);
    self->folder = folder;
    usp_free(files);
}

static bool add_name(void *context, const char *name) {
    if (usp_is_bundle_name(name))
        add_bundle(context, name);
    return add_member(context, name);
}

static void clear(catalog *self) {
    usp_dict_free(&self->by_id);
    usp_arena_free(&self->arena);
}

static const catalog *catalog_of(usp_catalogs *catalogs, const char *folder) {
    uint64_t modified_ns, key = usp_hash_string(folder);
    if (!usp_path_modified(folder, &modified_ns))
        return NULL;
    catalog *self = usp_dict_pointer(&catalogs->by_path, key);
    if (self && self->modified_ns == modified_ns)
        return self;
    if (!self && (!(self = usp_alloc(1, sizeof *self)) ||
                  !usp_dict_put_pointer(&catalogs->by_path, key, self))) {
        usp_free(self);
        return NULL;
    }
    clear(self);
    *self = (catalog){.folder = folder};
    usp_oom_mark mark = usp_mark_oom();
    add_bundle(self, "."); /* The folder may be one itself. */
    usp_folder_list(folder, add_name, self);
    self->modified_ns = usp_oom_since(mark) ? 0 : modified_ns;
    return self;
}

size_t usp_catalogs_find(usp_catalogs *catalogs, const char *folder, const usp_module_info *module,
                         usp_file_kind kind, usp_arena *arena, const char **paths,
                         size_t capacity) {
    /* A PDB has no code id, and the binary of an unmerged trace no debug id. */
    const char *id = is_id(module->debug_id) ? module->debug_id : module->code_id;
    if (!is_id(id) || kind == USP_FILE_BREAKPAD)
        return 0;
    size_t count = 0;
    usp_mutex_lock(&catalogs->lock);
    const catalog *self = catalog_of(catalogs, folder);
    const entry *found = self ? usp_dict_pointer(&self->by_id, hash_of(id)) : NULL;
    for (; found && count < capacity; found = found->next)
        if ((found->kinds >> kind & 1) && (paths[count] = usp_arena_string(arena, found->path)))
            count++;
    usp_mutex_unlock(&catalogs->lock);
    return count;
}

void usp_catalogs_free(usp_catalogs *catalogs) {
    for (size_t i = 0; i < catalogs->by_path.capacity; i++) {
        catalog *self = (catalog *)catalogs->by_path.slots[i].value;
        if (self)
            clear(self);
        usp_free(self);
    }
    usp_dict_free(&catalogs->by_path);
}
