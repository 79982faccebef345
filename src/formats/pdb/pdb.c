#include "formats/pdb/pdb.h"

#include "formats/pe/pe.h"

enum { INFO_STREAM = 1, DEBUG_INFO_STREAM = 3, NO_STREAM = UINT16_MAX };
enum { SECTION_HEADER_SIZE = 40, MAP_ENTRY_SIZE = 20, OMAP_ENTRY_SIZE = 8 };

/* Positions in the list of optional streams. */
enum {
    FPO = 0,
    TO_SOURCE = 3,
    FROM_SOURCE = 4,
    SECTIONS = 5,
    FRAME_DATA = 9,
    SOURCE_SECTIONS = 10
};

typedef struct {
    usp_pdb *pdb;
    usp_arena *arena;
    const char *problem;
    usp_span optional_streams;
    usp_span section_map;
    uint32_t age;
    uint16_t machine;
} opening;

bool usp_is_pdb(usp_span start) {
    return usp_is_msf(start);
}

static usp_span stream(opening *open, uint32_t index) {
    return usp_msf_stream(&open->pdb->msf, index, UINT32_MAX, open->arena, &open->problem);
}

static usp_span optional_stream(opening *open, unsigned position) {
    usp_reader list = usp_reader_at(open->optional_streams, 2 * (uint64_t)position);
    uint16_t index = usp_read16(&list);
    return list.problem ? (usp_span){0} : stream(open, index);
}

/* Named streams are a hash table, of which only the occupied buckets are stored. */
static uint32_t find_named_stream(usp_reader *info, const char *wanted) {
    usp_span names = usp_read_span(info, usp_read32(info));
    uint32_t count = usp_read32(info);
    usp_reader_skip(info, 4);
    usp_reader_skip(info, 4 * (uint64_t)usp_read32(info));
    usp_reader_skip(info, 4 * (uint64_t)usp_read32(info));
    for (uint32_t i = 0; i < count && !info->problem; i++) {
        const char *name = usp_span_string(names, usp_read32(info));
        uint32_t index = usp_read32(info);
        if (name && !info->problem && strcmp(name, wanted) == 0)
            return index;
    }
    return NO_STREAM;
}

static const char *read_debug_info(opening *open) {
    usp_reader reader = usp_reader_at(stream(open, DEBUG_INFO_STREAM), 8);
    open->age = usp_read32(&reader);
    usp_reader_skip(&reader, 8);
    open->pdb->symbols_stream = usp_read16(&reader);
    usp_reader_skip(&reader, 2);
    uint32_t modules_size = usp_read32(&reader), contributions_size = usp_read32(&reader);
    uint32_t map_size = usp_read32(&reader);
    uint64_t unused_size = 0;
    for (int i = 0; i < 2; i++) /* Source files and type servers. */
        unused_size += usp_read32(&reader);
    usp_reader_skip(&reader, 4);
    uint32_t optional_size = usp_read32(&reader);
    unused_size += usp_read32(&reader); /* Names for edit-and-continue. */
    usp_reader_skip(&reader, 2);
    open->machine = usp_read16(&reader);
    usp_reader_skip(&reader, 4);
    open->pdb->modules = usp_read_span(&reader, modules_size);
    open->pdb->contributions = usp_read_span(&reader, contributions_size);
    open->section_map = usp_read_span(&reader, map_size);
    usp_reader_skip(&reader, unused_size);
    open->optional_streams = usp_read_span(&reader, optional_size);
    return reader.problem;
}

static usp_cpu cpu_of(uint16_t machine, usp_cpu wanted) {
    enum { ARM64EC = 0xa641, ARM64X = 0xa64e };
    if (!machine) /* Linkers before 2005 left it out. */
        return USP_CPU_X86;
    if (machine == ARM64EC || (machine == ARM64X && wanted == USP_CPU_X86_64))
        return USP_CPU_X86_64;
    return machine == ARM64X ? USP_CPU_ARM64 : usp_cpu_of(usp_arch_in(USP_IN_PE, machine));
}

static bool allocate_sections(opening *open, size_t count) {
    open->pdb->sections = usp_arena_alloc(open->arena, count, sizeof(usp_range));
    open->pdb->section_count = open->pdb->sections ? count : 0;
    return open->pdb->sections != NULL;
}

static bool read_section_headers(opening *open, usp_span headers) {
    enum { IS_CODE = 0x20000020 };
    if (!allocate_sections(open, headers.size / SECTION_HEADER_SIZE))
        return false;
    for (size_t i = 0; i < open->pdb->section_count; i++) {
        const uint8_t *header = headers.data + i * SECTION_HEADER_SIZE;
        uint64_t start = usp_load32(header + 12), size = usp_load32(header + 8);
        if (usp_load32(header + 36) & IS_CODE)
            open->pdb->sections[i] =
                (usp_range){start, start + (size ? size : usp_load32(header + 16))};
    }
    return true;
}

/* The section map has the sizes of the linker's sections, which lay on successive pages. */
static bool read_section_map(opening *open, usp_span map) {
    enum { IS_CODE = 4, PAGE = 0x1000 };
    if (!allocate_sections(open, map.size / MAP_ENTRY_SIZE))
        return false;
    uint64_t start = PAGE;
    for (size_t i = 0; i < open->pdb->section_count; i++) {
        const uint8_t *entry = map.data + i * MAP_ENTRY_SIZE;
        uint64_t end = start + usp_load32(entry + 16);
        if (usp_load16(entry) & IS_CODE)
            open->pdb->sections[i] = (usp_range){start, end};
        start = usp_align_up(end, PAGE);
    }
    return true;
}

static bool sizes_agree(usp_span headers, usp_span map) {
    size_t count = (size_t)usp_min(headers.size / SECTION_HEADER_SIZE, map.size / MAP_ENTRY_SIZE);
    for (size_t i = 0; i < count; i++)
        if (usp_load32(headers.data + i * SECTION_HEADER_SIZE + 8) !=
            usp_load32(map.data + i * MAP_ENTRY_SIZE + 16))
            return false;
    return true;
}

/* Microsoft's tools keep the linker's section headers in a stream of their own when they rearrange
 * a binary. Others leave them where they were, or overwrite them. False if out of memory. */
static bool read_layout(opening *open) {
    usp_pdb *pdb = open->pdb;
    pdb->to_source = optional_stream(open, TO_SOURCE);
    pdb->from_source = optional_stream(open, FROM_SOURCE);
    usp_span headers = optional_stream(open, SOURCE_SECTIONS);
    if (headers.size)
        return read_section_headers(open, headers);
    headers = optional_stream(open, SECTIONS);
    usp_span map = usp_span_from(open->section_map, 4);
    bool are_the_linkers = headers.size && (!pdb->to_source.size || sizes_agree(headers, map));
    return are_the_linkers ? read_section_headers(open, headers) : read_section_map(open, map);
}

usp_status usp_pdb_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                              usp_error *error) {
    opening open = {.pdb = usp_arena_alloc(arena, 1, sizeof(usp_pdb)), .arena = arena};
    if (!open.pdb)
        return usp_fail_no_memory(error);
    usp_status status = usp_msf_open(&open.pdb->msf, source->storage, source->file, arena, error);
    if (status != USP_OK)
        return status;
    usp_reader info = usp_reader_at(stream(&open, INFO_STREAM), 8);
    uint32_t info_age = usp_read32(&info);
    usp_span guid = usp_read_span(&info, 16);
    const char *problem = info.problem ? info.problem : read_debug_info(&open);
    if (problem || !guid.data)
        return usp_fail(error, USP_ERROR_FORMAT, "the PDB's main streams cannot be read: %s",
                        open.problem ? open.problem : problem);
    open.pdb->strings_stream = find_named_stream(&info, "/names");
    usp_cpu cpu = cpu_of(open.machine, source->cpu);
    if (cpu == USP_CPU_UNKNOWN)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "is a PDB for %s (machine 0x%x)",
                        usp_pe_machine_name(open.machine), open.machine);
    if (!read_layout(&open))
        return usp_fail_no_memory(error);

    *image = (usp_image){
        .format = USP_FORMAT_PE,
        .arch = usp_arch_for(cpu),
        .file = source->file,
        .is_cut = open.pdb->msf.is_cut,
        .storage = source->storage,
        .details = open.pdb,
    };
    /* Tools that edit a PDB raise the first age; the second stays that of the binary. */
    usp_pe_debug_id(guid.data, open.age ? open.age : info_age, image->debug_id);
    if (cpu == USP_CPU_X86) {
        usp_span frame_data = optional_stream(&open, FRAME_DATA), fpo = optional_stream(&open, FPO);
        if (!usp_pdb_add_frame_table(image, arena, frame_data, fpo))
            return usp_fail_no_memory(error);
    }
    if (open.problem)
        image->problem = open.problem;
    return USP_OK;
}

usp_span usp_pdb_strings(const usp_pdb *pdb, usp_arena *arena, const char **problem) {
    usp_reader reader = usp_reader_at(
        usp_msf_stream(&pdb->msf, pdb->strings_stream, UINT32_MAX, arena, problem), 8);
    return usp_read_span(&reader, usp_read32(&reader));
}

usp_range usp_pdb_code_section(const usp_pdb *pdb, uint16_t section) {
    return section && section <= pdb->section_count ? pdb->sections[section - 1] : (usp_range){0};
}

uint64_t usp_pdb_code_address(const usp_pdb *pdb, uint16_t section, uint32_t offset) {
    uint64_t start = usp_pdb_code_section(pdb, section).start;
    return start ? start + offset : 0;
}

uint64_t usp_omap_translate(usp_span omap, uint64_t address, usp_range *block) {
    size_t count = omap.size / OMAP_ENTRY_SIZE, low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (usp_load32(omap.data + middle * OMAP_ENTRY_SIZE) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t from = low ? usp_load32(omap.data + (low - 1) * OMAP_ENTRY_SIZE) : 0;
    uint64_t to = low ? usp_load32(omap.data + (low - 1) * OMAP_ENTRY_SIZE + 4) : 0;
    if (block)
        *block = (usp_range){from, low < count ? usp_load32(omap.data + low * OMAP_ENTRY_SIZE)
                                               : UINT64_MAX};
    if (!count)
        return address;
    return to ? to + (address - from) : 0;
}
