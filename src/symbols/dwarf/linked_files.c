/* The other files that DWARF can be spread over: a dwz supplement, .dwo files and a package. */
#include "symbols/dwarf/units.h"

#if USP_WITH_LIBDWARF

#include "base/folder.h"
#include "base/hash.h"
#include "base/text.h"
#include "symbols/debug_file.h"

#include <inttypes.h>

void usp_linked_file_close(usp_linked_file *linked) {
    usp_dwarf_close(linked->dwarf);
    usp_image_file_release(linked->file);
    linked->dwarf = NULL;
    linked->file = NULL;
}

typedef struct {
    const char *name;
    usp_span build_id; /* GNU's way to tell the right file. */
    usp_span checksum; /* DWARF 5's, which both files hold in their .debug_sup. */
} supplement_link;

static supplement_link read_debug_sup(const usp_image *image) {
    usp_reader section = usp_reader_at(usp_section_bytes(image, ".debug_sup"), 3);
    supplement_link link = {.name = usp_read_string(&section)};
    link.checksum = usp_read_span(&section, usp_read_uleb(&section));
    return link;
}

static supplement_link read_link(const usp_image *image) {
    usp_reader section = usp_reader_at(usp_section_bytes(image, ".gnu_debugaltlink"), 0);
    supplement_link link = {.name = usp_read_string(&section)};
    link.build_id = usp_read_span(&section, usp_reader_left(&section));
    return link.build_id.size ? link : read_debug_sup(image);
}

static usp_status test_supplement(void *context, const usp_image_file *file, usp_error *error) {
    const supplement_link *link = context;
    if (!usp_has_dwarf(&file->image) && !usp_raw_section(&file->image, ".debug_str").size)
        return usp_fail(error, USP_ERROR_NOT_FOUND, "has no debug information");
    supplement_link own = read_debug_sup(&file->image);
    bool is_same = !own.name[0] && own.checksum.size == link->checksum.size && own.checksum.size &&
                   usp_span_has_prefix(own.checksum, link->checksum);
    if (link->build_id.size || is_same)
        return USP_OK;
    return usp_fail(error, USP_ERROR_MISMATCH, "its .debug_sup has another checksum");
}

usp_dwarf *usp_dwarf_supplement(usp_dwarf_reader *reader) {
    usp_linked_file *supplement = &reader->supplement;
    if (supplement->was_sought)
        return supplement->dwarf;
    supplement->was_sought = true;
    supplement_link link = read_link(&reader->file->image);
    usp_error error;
    if (!link.build_id.size && !link.checksum.size)
        usp_error_set(usp_dwarf_problem(reader), USP_ERROR_UNSUPPORTED,
                      "its DWARF needs a supplement that neither .gnu_debugaltlink nor .debug_sup "
                      "identifies");
    else if (usp_seek_linked_file(reader->provider, reader->path, link.name, link.build_id,
                                  (usp_file_test){test_supplement, .context = &link},
                                  &supplement->file, &error) == USP_OK)
        supplement->dwarf = usp_dwarf_open(&supplement->file->image, false, &reader->problem);
    else
        usp_error_set(usp_dwarf_problem(reader), error.status, "its supplement %s is missing: %s",
                      link.name, error.message);
    return supplement->dwarf;
}

const char *usp_dwarf_string(usp_dwarf_reader *reader, usp_value value) {
    if (value.kind != USP_VALUE_IN_SUPPLEMENT)
        return value.string;
    const usp_dwarf *supplement = usp_dwarf_supplement(reader);
    return supplement ? usp_dwarf_string_at(supplement, USP_DEBUG_STR, value.number) : NULL;
}

typedef struct {
    usp_dwarf_reader *reader;
    uint64_t id;
    usp_linked_file *linked;
    usp_dwarf *unit;
    uint64_t root_offset;
} split_search;

static bool open_unit(split_search *search, const usp_dwarf *file) {
    usp_dwarf *part = file ? usp_dwarf_open_split(file, search->id) : NULL;
    usp_unit_header header;
    usp_entry root;
    for (size_t i = 0; part && i < part->units.count; i++) {
        if (usp_dwarf_root(part, i, &header, &root) && header.split_id == search->id) {
            search->unit = part;
            search->root_offset = root.offset;
            return true;
        }
    }
    usp_dwarf_close(part);
    return false;
}

/* Leaves the file open in the search's linked file if it has the unit. */
static usp_status test_split_file(void *context, const usp_image_file *file, usp_error *error) {
    split_search *search = context;
    if (search->unit) /* The provider has gone on after a file was accepted. */
        return USP_OK;
    usp_dwarf *dwarf = usp_dwarf_open(&file->image, true, &search->reader->problem);
    if (open_unit(search, dwarf)) {
        search->linked->dwarf = dwarf;
        return USP_OK;
    }
    usp_dwarf_close(dwarf);
    return usp_fail(error, USP_ERROR_MISMATCH, "has no split unit with the id %016" PRIx64,
                    search->id);
}

static bool seek(split_search *search, usp_linked_file *linked, const char *referrer,
                 const char *name, usp_error *error) {
    search->linked = linked;
    linked->was_sought = true;
    usp_status status =
        name ? usp_seek_linked_file(search->reader->provider, referrer, name, (usp_span){0},
                                    (usp_file_test){test_split_file, .context = search},
                                    &linked->file, error)
             : usp_fail_no_memory(error);
    if (status == USP_OK && !linked->dwarf) /* A mismatch was allowed, but is of no use. */
        status = usp_fail(error, USP_ERROR_MISMATCH, "it is of another build");
    if (status != USP_OK)
        usp_linked_file_close(linked);
    return status == USP_OK;
}

/* Seeks the package named for the file at `path`, less `cut` letters, beside that file. */
static bool seek_package_of(split_search *search, const char *path, size_t cut) {
    const char *file_name = usp_path_name(path);
    char *name = usp_format_string("%.*s.dwp", (int)(strlen(file_name) - cut), file_name);
    bool found = seek(search, &search->reader->package, path, name, NULL);
    usp_free(name);
    return found;
}

/* With app and app.debug it is app.dwp or app.debug.dwp, whichever of the two was asked about. */
static bool seek_in_package(split_search *search) {
    const usp_dwarf_reader *reader = search->reader;
    if (reader->package.was_sought)
        return open_unit(search, reader->package.dwarf);
    const char *last_dot = strrchr(usp_path_name(reader->path), '.');
    return seek_package_of(search, reader->binary_path, 0) ||
           (strcmp(reader->path, reader->binary_path) != 0 &&
            seek_package_of(search, reader->path, 0)) ||
           (last_dot && (strcmp(last_dot, ".debug") == 0 || strcmp(last_dot, ".dbg") == 0) &&
            seek_package_of(search, reader->path, strlen(last_dot)));
}

/* Where the compiler wrote it, or else beside the binary. After link-time optimisation, one file
 * holds many units. */
static bool seek_own_file(split_search *search, usp_unit *unit) {
    usp_dwarf_reader *reader = search->reader;
    bool is_whole = usp_path_is_local(unit->split_name) || !unit->directory;
    char *path = is_whole ? usp_strdup(unit->split_name)
                          : usp_format_string("%s/%s", unit->directory, unit->split_name);
    usp_error error;
    uint64_t key = path ? usp_hash_string(path) : 0;
    bool found =
        open_unit(search, usp_dict_pointer(&reader->split_files, key)) ||
        seek(search, &unit->split, reader->binary_path, path, &error) ||
        seek(search, &unit->split, reader->binary_path, usp_path_name(unit->split_name), NULL);
    if (unit->split.dwarf)
        usp_dict_put_pointer(&reader->split_files, key, unit->split.dwarf);
    if (!found)
        usp_error_set(usp_dwarf_problem(reader), error.status, "its split unit %s is missing: %s",
                      unit->split_name, error.message);
    usp_free(path);
    return found;
}

bool usp_unit_find_split(usp_dwarf_reader *reader, usp_unit *unit, uint64_t *root_offset) {
    split_search search = {.reader = reader, .id = unit->header.split_id};
    if (!seek_in_package(&search) && !seek_own_file(&search, unit))
        return false;
    usp_dwarf_allow_ranges(reader, search.unit);
    unit->entries = search.unit;
    *root_offset = search.root_offset;
    return true;
}

#endif
