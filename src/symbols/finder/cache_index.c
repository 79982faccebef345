#include "symbols/finder/cache_index.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/hash.h"
#include "base/sorted.h"
#include "base/stream.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FILES ".files"
#define MISSES ".misses"
#define TALLY "tally"

enum { HOUR = 3600, DAY = 24 * HOUR };

static char *note_path(const char *cache, const char *kind, const char *subject) {
    return usp_format_string("%s/%s/%016" PRIx64, cache, kind, usp_hash_string(subject));
}

/* UINT64_MAX if there is no such file, or if it is dated in the future. */
static uint64_t seconds_since_change(const char *path) {
    uint64_t ns, now = (uint64_t)time(NULL) + 1;
    bool is_dated = path && usp_path_modified(path, &ns) && ns / 1000000000 <= now;
    return is_dated ? now - ns / 1000000000 : UINT64_MAX;
}

static void write_note(const char *cache, const char *path, const char *line) {
    usp_scratch_file note;
    if (!path || usp_folder_create_for(path, NULL) != USP_OK ||
        usp_scratch_create(&note, cache, NULL) != USP_OK)
        return;
    bool is_written = !line || (usp_scratch_write(&note, line, strlen(line), NULL) == USP_OK &&
                                usp_scratch_write(&note, "\n", 1, NULL) == USP_OK);
    if (usp_scratch_close(&note, NULL) == USP_OK && is_written)
        usp_path_rename(note.path, path, NULL);
    usp_scratch_discard(&note);
}

void usp_cache_index_add_miss(const char *cache, const char *url) {
    char *path = note_path(cache, MISSES, url);
    write_note(cache, path, NULL);
    usp_free(path);
}

bool usp_cache_index_has_miss(const usp_finder_options *options, const char *cache,
                              const char *url) {
    char *path = note_path(cache, MISSES, url);
    uint64_t age = seconds_since_change(path);
    usp_free(path);
    return age <= options->miss_seconds;
}

/* The note's date stands for the file's, whose change would make it look like another file. */
void usp_cache_index_touch(const char *cache, const char *key) {
    char *path = note_path(cache, FILES, key);
    uint64_t age = seconds_since_change(path);
    if (age > HOUR && age != UINT64_MAX)
        write_note(cache, path, key);
    usp_free(path);
}

typedef struct {
    const char *folder;
    const char *prefix;
    uint64_t seconds;
} expiry;

static bool remove_if_expired(void *context, const char *name) {
    const expiry *rule = context;
    char *path = strncmp(name, rule->prefix, strlen(rule->prefix)) == 0
                     ? usp_format_string("%s/%s", rule->folder, name)
                     : NULL;
    uint64_t age = seconds_since_change(path);
    if (age > rule->seconds && age != UINT64_MAX)
        usp_path_remove(path);
    usp_free(path);
    return true;
}

static void remove_litter(const usp_finder_options *options, const char *cache) {
    usp_folder_list(cache, remove_if_expired, &(expiry){cache, USP_SCRATCH_PREFIX, DAY});
    char *misses = usp_format_string("%s/" MISSES, cache);
    if (misses)
        usp_folder_list(misses, remove_if_expired,
                        &(expiry){misses, "", usp_max(options->miss_seconds, DAY)});
    usp_free(misses);
}

typedef struct {
    uint64_t used_ns;
    uint64_t size;
    char *note, *path;
} held_file;

typedef struct {
    const char *cache;
    const char *newest_key;
    USP_VECTOR(held_file) files;
    uint64_t bytes;
} inventory;

/* Keys are relative and made by layout.c, so a note with any other is not followed. */
static void list_file(inventory *all, const char *key, held_file *file) {
    usp_file_identity identity;
    bool is_sound = !strstr(key, "../") && !strchr(key, '\\');
    file->path = is_sound ? usp_format_string("%s/%s", all->cache, key) : NULL;
    if (!file->path)
        return;
    usp_status status = usp_file_identify(file->path, &identity, NULL);
    if (status == USP_ERROR_NOT_FOUND)
        usp_path_remove(file->note);
    if (status != USP_OK)
        return;
    all->bytes += file->size = identity.size;
    if (strcmp(key, all->newest_key) != 0 && usp_vector_push(&all->files, *file))
        *file = (held_file){0};
}

static bool read_note(void *context, const char *name) {
    inventory *all = context;
    if (strcmp(name, TALLY) == 0)
        return true;
    held_file file = {.note = usp_format_string("%s/" FILES "/%s", all->cache, name)};
    usp_input input;
    if (file.note && usp_path_modified(file.note, &file.used_ns) &&
        usp_input_open_regular(&input, file.note, NULL) == USP_OK) {
        const char *key = usp_input_line(&input);
        if (key)
            list_file(all, key, &file);
        usp_input_close(&input);
    }
    usp_free(file.note);
    usp_free(file.path);
    return true;
}

/* Windows keeps a file that is in use, and then its note stays too. */
static void evict(inventory *all, held_file *file) {
    usp_path_remove(file->path);
    if (usp_path_modified(file->path, &file->used_ns))
        return;
    usp_path_remove(file->note);
    all->bytes -= file->size;
    file->path[usp_path_name(file->path) - file->path] = '\0';
    usp_folder_remove_if_empty(file->path);
}

/* Returns the bytes that are left. A full cache makes room for more than the next download. */
static uint64_t survey(const usp_finder_options *options, const char *cache, const char *key) {
    char *notes = usp_format_string("%s/" FILES, cache);
    inventory all = {.cache = cache, .newest_key = key};
    if (notes)
        usp_folder_list(notes, read_note, &all);
    usp_sort_by_key(all.files.items, all.files.count, sizeof(held_file));
    uint64_t limit = options->cache_bytes, goal = all.bytes > limit ? limit - limit / 10 : limit;
    for (size_t i = 0; i < all.files.count; i++) {
        if (all.bytes > goal)
            evict(&all, &all.files.items[i]);
        usp_free(all.files.items[i].note);
        usp_free(all.files.items[i].path);
    }
    usp_free(all.files.items);
    usp_free(notes);
    remove_litter(options, cache);
    return all.bytes;
}

/* Spares most downloads a survey. Of two processes that add to it at the same instant one may go
 * uncounted, so it is believed only for an hour after a survey. */
typedef struct {
    uint64_t bytes;
    uint64_t surveyed; /* In seconds since 1970. */
} tally;

static tally read_tally(const char *path) {
    tally found = {0};
    usp_input input;
    if (!path || usp_input_open_regular(&input, path, NULL) != USP_OK)
        return found;
    char *line = usp_input_line(&input);
    if (line) {
        found.bytes = strtoull(line, &line, 10);
        found.surveyed = strtoull(line, NULL, 10);
    }
    usp_input_close(&input);
    return found;
}

static void count_file(const usp_finder_options *options, const char *cache, const char *key,
                       uint64_t size) {
    char *path = usp_format_string("%s/" FILES "/" TALLY, cache);
    tally held = read_tally(path);
    uint64_t now = (uint64_t)time(NULL), limit = options->cache_bytes;
    if (now - held.surveyed <= HOUR && held.bytes <= limit && size <= limit - held.bytes)
        held.bytes += size;
    else
        held = (tally){survey(options, cache, key), now};
    char line[48];
    usp_text text = usp_text_in(line, sizeof line);
    usp_text_add(&text, "%" PRIu64 " %" PRIu64, held.bytes, held.surveyed);
    write_note(cache, path, line);
    usp_free(path);
}

void usp_cache_index_add(const usp_finder_options *options, const char *cache, const char *key) {
    char *note = note_path(cache, FILES, key), *path = usp_format_string("%s/%s", cache, key);
    write_note(cache, note, key);
    usp_file_identity identity;
    bool is_sized = path && usp_file_identify(path, &identity, NULL) == USP_OK;
    count_file(options, cache, key, is_sized ? identity.size : UINT64_MAX);
    usp_free(path);
    usp_free(note);
}
