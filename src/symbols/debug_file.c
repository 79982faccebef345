#include "symbols/debug_file.h"

#include "base/alloc.h"
#include "base/folder.h"
#include "base/text.h"
#include "formats/elf/elf_image.h"
#include "formats/pdb/pdb.h"
#include "symbols/dwarf/sections.h"

#include <inttypes.h>

typedef struct {
    const char *name; /* NULL without a link. */
    uint32_t checksum;
    bool must_match; /* No id vouches for the file. */
} debug_link;

/* The CRC-32 of zlib, which a minimal build does not have. */
static uint32_t checksum_of(const usp_image *image) {
    uint32_t table[256], sum = UINT32_MAX;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    uint8_t buffer[16 << 10];
    for (size_t at = 0; at < image->file.size; at += sizeof buffer) {
        usp_span piece = usp_span_clip(image->file, at, sizeof buffer);
        if (!usp_file_read(image->storage, piece, buffer))
            break;
        for (size_t i = 0; i < piece.size; i++)
            sum = sum >> 8 ^ table[(sum ^ buffer[i]) & 0xff];
    }
    return ~sum;
}

static debug_link read_debug_link(const usp_image *binary) {
    usp_reader reader = usp_reader_at(usp_section_bytes(binary, ".gnu_debuglink"), 0);
    debug_link link = {.name = usp_read_string(&reader), .must_match = !binary->debug_id[0]};
    usp_reader_seek(&reader, usp_align_up(reader.offset, 4));
    link.checksum = usp_read32(&reader);
    return reader.problem ? (debug_link){.must_match = link.must_match} : link;
}

/* Section headers come last in an ELF file, so any cut takes the debug information with it. */
static bool has_lost_sections(const usp_image *image) {
    enum { ENTRY_AT = 24 };
    if (image->format != USP_FORMAT_ELF)
        return false;
    const usp_elf *elf = usp_image_elf(image);
    usp_reader header = usp_reader_at(image->file, ENTRY_AT + 2U * elf->word_size);
    return usp_read_word(&header, elf->word_size) && !elf->section_names.size;
}

static usp_status check_link(const debug_link *link, const usp_image *image, usp_error *error) {
    if (!link->must_match)
        return USP_OK;
    if (!link->name)
        return usp_fail(error, USP_ERROR_MISMATCH,
                        "cannot be matched: the module has neither a build id nor a debug link");
    uint32_t checksum = checksum_of(image);
    const usp_error *problem = usp_file_problem(image->storage);
    if (problem)
        return usp_fail_as(error, problem);
    if (checksum == link->checksum)
        return USP_OK;
    return usp_fail(error, USP_ERROR_MISMATCH,
                    "its checksum is %08" PRIx32 " and the module's debug link wants %08" PRIx32,
                    checksum, link->checksum);
}

typedef struct {
    debug_link link;
    /* A copy of the binary that is less stripped ends no search, but is better than nothing. */
    usp_image_file *fallback;
    size_t table_size; /* Its symbol table's, or else the binary's. */
} debug_search;

static usp_status test_debug_file(void *context, const usp_image_file *file, usp_error *error) {
    debug_search *search = context;
    const usp_image *image = &file->image;
    if (has_lost_sections(image))
        return usp_fail(error, USP_ERROR_FORMAT, "is cut or damaged: its sections cannot be read");
    if (usp_image_is_pdb(image) || usp_is_debug_file(image))
        return check_link(&search->link, image, error);
    size_t table_size = usp_symbol_table_size(image);
    if (table_size > search->table_size && check_link(&search->link, image, NULL) == USP_OK) {
        usp_image_file_release(search->fallback);
        search->fallback = usp_image_file_retain((usp_image_file *)file);
        search->table_size = table_size;
    }
    return usp_fail(error, USP_ERROR_NOT_FOUND, "has no debug information");
}

bool usp_is_name_alone(const usp_module_info *module) {
    return !module->code_id[0] && !module->debug_id[0] && module->length == UINT64_MAX;
}

usp_status usp_seek_debug_file(usp_provider provider, const usp_module_info *module,
                               const usp_image_file *binary, usp_image_file **file,
                               usp_error *error) {
    usp_module_info wanted = *module;
    debug_link link = {.must_match = !usp_is_name_alone(module)};
    char *path = NULL;
    if (binary) {
        const usp_image *image = &binary->image;
        link = read_debug_link(image);
        /* Debug files are kept beside the binary that was found, wherever the module ran. */
        if (binary->path[0] && (path = usp_path_resolve(binary->path)))
            wanted.path = path;
        wanted.format = image->format;
        if (!wanted.code_id[0])
            wanted.code_id = image->code_id;
        if (!wanted.debug_id[0])
            wanted.debug_id = image->debug_id;
        if (link.name || (image->debug_file && image->debug_file[0]))
            wanted.debug_file = link.name ? link.name : image->debug_file;
    }
    if (wanted.debug_id[0] || (wanted.format != USP_FORMAT_PE && wanted.code_id[0]))
        link.must_match = false;
    /* objcopy gives a MinGW debug file a size and a time of its own. */
    if (wanted.format == USP_FORMAT_PE && link.name)
        wanted.code_id = "";
    debug_search search = {link, NULL, binary ? usp_symbol_table_size(&binary->image) : 0};
    usp_status status = usp_locate_tested_file(
        provider, &wanted, USP_FILE_DEBUG,
        (usp_file_test){test_debug_file, &search, link.must_match}, file, error);
    usp_free(path);
    if (status != USP_OK && search.fallback) {
        *file = search.fallback;
        return USP_OK;
    }
    usp_image_file_release(search.fallback);
    return status;
}

usp_status usp_seek_linked_file(usp_provider provider, const char *referrer, const char *name,
                                usp_span build_id, usp_file_test test, usp_image_file **file,
                                usp_error *error) {
    char id[USP_ID_CAPACITY], debug_id[USP_DEBUG_ID_CAPACITY] = "";
    usp_debug_id_from_build_id(build_id, debug_id);
    usp_text text = usp_text_in(id, sizeof id);
    usp_text_add_hex(&text, build_id, false);
    int folder_length = usp_path_is_local(name) ? 0 : (int)(usp_path_name(referrer) - referrer);
    char *path = usp_format_string("%.*s%s", folder_length, referrer, name);
    if (!path)
        return usp_fail_no_memory(error);
    usp_module_info wanted = {
        .size = sizeof wanted,
        .format = USP_FORMAT_ELF,
        .path = path,
        .name = usp_path_name(path),
        .code_id = id,
        .debug_id = debug_id,
        .debug_file = usp_path_name(path),
    };
    usp_status status =
        usp_locate_tested_file(provider, &wanted, USP_FILE_DEBUG, test, file, error);
    usp_free(path);
    return status;
}
