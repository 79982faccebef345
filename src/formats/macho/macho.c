#include "formats/macho/macho.h"

#include "base/text.h"

enum {
    HEADER_SIZE = 32,
    SECTION_SIZE = 80,
    SYMBOL_SIZE = 16,
    MOST_SECTIONS = 1024,
    FILE_TYPE_DSYM = 10,
    LC_SYMTAB = 0x2,
    LC_UNIXTHREAD = 0x5,
    LC_DYSYMTAB = 0xb,
    LC_SEGMENT_64 = 0x19,
    LC_UUID = 0x1b,
    LC_FUNCTION_STARTS = 0x26,
    MAX_SLICES = 30 /* Java classes share the magic, and have a version of 45 or more there. */
};

static uint32_t load_big32(const uint8_t *at) {
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static uint64_t load_big(const uint8_t *at, size_t size) {
    return size == 8 ? (uint64_t)load_big32(at) << 32 | load_big32(at + 4) : load_big32(at);
}

static bool is_universal(usp_span start) {
    return start.size >= 8 && (load_big32(start.data) | 1) == 0xcafebabf &&
           load_big32(start.data + 4) <= MAX_SLICES;
}

bool usp_is_macho(usp_span start) {
    return is_universal(start) || (start.size >= 4 && (usp_load32(start.data) | 1) == 0xfeedfacf);
}

static usp_cpu cpu_of(uint32_t type) {
    return usp_cpu_of(usp_arch_in(USP_IN_MACHO, type));
}

static const char *cpu_name(uint32_t type) {
    switch (type) {
    case 7:
        return "i386";
    case 12:
        return "32-bit ARM";
    case 0x0200000c:
        return "arm64_32";
    case 18:
    case 0x01000012:
        return "PowerPC";
    default:
        return usp_cpu_name(cpu_of(type));
    }
}

usp_span usp_macho_slice(usp_span file, size_t index) {
    if (!is_universal(file) || index >= load_big32(file.data + 4))
        return (usp_span){0};
    size_t word_size = file.data[3] & 1 ? 8 : 4, entry_size = word_size == 8 ? 32 : 20;
    usp_span entry = usp_span_clip(file, 8 + index * entry_size, entry_size);
    return entry.size < entry_size ? (usp_span){0}
                                   : usp_span_clip(file, load_big(entry.data + 8, word_size),
                                                   load_big(entry.data + 8 + word_size, word_size));
}

static usp_status choose_slice(usp_span file, usp_cpu wanted, usp_image *image, usp_error *error) {
    size_t word_size = file.data[3] & 1 ? 8 : 4, entry_size = word_size == 8 ? 32 : 20;
    size_t count = load_big32(file.data + 4);
    if (!usp_span_holds(file, 8, count * entry_size))
        return usp_fail(error, USP_ERROR_FORMAT, "the list of slices is cut");
    char names[256];
    usp_text present = usp_text_in(names, sizeof names);
    bool is_chosen = false;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = file.data + 8 + i * entry_size;
        uint64_t offset = load_big(entry + 8, word_size);
        uint64_t size = load_big(entry + 8 + word_size, word_size);
        usp_cpu cpu = cpu_of(load_big32(entry));
        if (!is_chosen && cpu != USP_CPU_UNKNOWN && (wanted == USP_CPU_UNKNOWN || cpu == wanted)) {
            image->file = usp_span_clip(file, offset, size);
            is_chosen = true;
        }
        image->is_cut |= !usp_span_holds(file, offset, size);
        usp_text_add(&present, "%s%s", i ? ", " : "", cpu_name(load_big32(entry)));
    }
    if (is_chosen)
        return USP_OK;
    return usp_fail(error, wanted ? USP_ERROR_MISMATCH : USP_ERROR_UNSUPPORTED,
                    "a universal binary with no slice for %s; it has %s",
                    wanted ? usp_cpu_name(wanted) : "a supported CPU", count ? names : "none");
}

static void set_ids(usp_image *image, usp_span uuid) {
    usp_text text = usp_text_in(image->code_id, sizeof image->code_id);
    usp_text_add_hex(&text, uuid, true);
    text = usp_text_in(image->debug_id, sizeof image->debug_id);
    usp_text_add(&text, "%s0", image->code_id);
}

const usp_macho_section *usp_macho_section_named(const usp_macho *macho, const char *name) {
    for (size_t i = 0; i < macho->section_count; i++)
        if (strcmp(macho->sections[i].name, name) == 0)
            return &macho->sections[i];
    return NULL;
}

typedef struct {
    const usp_image_source *source;
    usp_image *image;
    usp_macho *macho;
    uint64_t linkedit_distance; /* From a file offset in __LINKEDIT to an offset in memory. */
    uint64_t mapped_end;        /* Of the last section that was asked of the target. */
} parser;

static usp_span linkedit_bytes(const parser *in, uint32_t offset, uint64_t size) {
    if (!in->source->mapped)
        return usp_file_load_part(in->image->storage, in->image->file, offset, size);
    /* In the dyld shared cache this is a pool for all libraries, far too large to copy. */
    enum { MAX_COPY = 16 << 20 };
    if (!size || size > MAX_COPY)
        return (usp_span){0};
    return usp_source_bytes(in->source, offset + in->linkedit_distance, size);
}

static void read_section(parser *in, const uint8_t *header, bool has_content) {
    enum { ZERO_FILL = 1, LARGE_ZERO_FILL = 0xc, THREAD_ZERO_FILL = 0x12, INSTRUCTIONS = 0x400 };
    usp_macho_section *section = &in->macho->sections[in->macho->section_count++];
    memcpy(section->name, header, 16);
    memcpy(section->segment, header + 16, 16);
    section->address = usp_load64(header + 32);
    section->size = usp_min(usp_load64(header + 40), UINT64_MAX - section->address);
    section->flags = usp_load32(header + 64);
    section->first_indirect = usp_load32(header + 68);
    section->stub_size = usp_load32(header + 72);
    section->is_code = (section->flags >> 31) || (section->flags & INSTRUCTIONS);
    uint32_t type = section->flags & 0xff, offset = usp_load32(header + 48);
    if (!has_content || type == ZERO_FILL || type == LARGE_ZERO_FILL || type == THREAD_ZERO_FILL)
        return;
    if (!in->source->mapped) {
        section->stored = usp_span_clip(in->image->file, offset, offset ? section->size : 0);
    } else if (section->size && section->address >= in->mapped_end) {
        in->mapped_end = section->address + section->size;
        section->stored = in->source->mapped(in->source->context,
                                             section->address - in->image->base, section->size);
    }
}

static void read_segment(parser *in, usp_reader *command) {
    usp_span name = usp_read_span(command, 16);
    uint64_t address = usp_read64(command), size = usp_read64(command);
    uint64_t offset = usp_read64(command), stored = usp_read64(command);
    usp_reader_skip(command, 8);
    uint32_t count = usp_read32(command);
    usp_reader_skip(command, 4);
    usp_span sections = usp_read_span(command, (uint64_t)count * SECTION_SIZE);
    /* Symbols name their section in a byte, and lookups go through them all. */
    if (in->macho->section_count + count > MOST_SECTIONS)
        usp_reader_fail(command, "there are more sections than the limit of 1,024");
    if (size > UINT64_MAX - address)
        usp_reader_fail(command, "a segment wraps around");
    if (command->problem || usp_span_starts_with(name, "__PAGEZERO", 11))
        return;
    usp_image *image = in->image;
    image->is_cut |= !in->source->mapped && stored && !usp_span_holds(image->file, offset, stored);
    if (usp_span_starts_with(name, "__TEXT", 7))
        image->base = address;
    if (usp_span_starts_with(name, "__LINKEDIT", 11))
        in->linkedit_distance = address - image->base - offset;
    /* The shared cache moves a library's data far from its code, among that of others. */
    if (address >= image->base && address - image->base <= image->size &&
        !usp_span_starts_with(name, "__DWARF", 8))
        image->size = usp_max(image->size, address + size - image->base);
    for (size_t at = 0; at < sections.size; at += SECTION_SIZE)
        read_section(in, sections.data + at, stored != 0);
}

static void read_command(parser *in, uint32_t kind, usp_reader *command) {
    uint32_t offset;
    switch (kind) {
    case LC_SEGMENT_64:
        read_segment(in, command);
        break;
    case LC_UUID:
        if (usp_read_span(command, 16).size)
            set_ids(in->image, usp_span_clip(command->span, 0, 16));
        break;
    case LC_SYMTAB:
        offset = usp_read32(command);
        in->macho->symbols =
            linkedit_bytes(in, offset, (uint64_t)usp_read32(command) * SYMBOL_SIZE);
        offset = usp_read32(command);
        in->macho->strings = linkedit_bytes(in, offset, usp_read32(command));
        break;
    case LC_DYSYMTAB:
        usp_reader_skip(command, 48);
        offset = usp_read32(command);
        in->macho->indirect_symbols = linkedit_bytes(in, offset, 4 * (uint64_t)usp_read32(command));
        break;
    case LC_FUNCTION_STARTS:
        offset = usp_read32(command);
        in->macho->function_starts = linkedit_bytes(in, offset, usp_read32(command));
        break;
    case LC_UNIXTHREAD: /* Unlike that of LC_MAIN, this entry point has no caller. */
        usp_reader_skip(command, 8 + 8 * (uint64_t)in->image->arch->pc);
        in->image->entry = usp_read64(command);
        break;
    default:
        break;
    }
}

static usp_status read_commands(parser *in, usp_span commands, uint32_t count, usp_error *error) {
    usp_reader reader = {.span = commands};
    uint64_t seen = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t kind = usp_read32(&reader), size = usp_read32(&reader);
        usp_reader command = {.span = usp_read_span(&reader, (uint64_t)size - 8)};
        bool is_repeated = kind < 64 && kind != LC_SEGMENT_64 && (seen & USP_BIT(kind));
        seen |= kind < 64 ? USP_BIT(kind) : 0;
        if (!reader.problem && !is_repeated)
            read_command(in, kind, &command);
        if (reader.problem || command.problem)
            return usp_fail(error, USP_ERROR_FORMAT, "Mach-O load command %u is damaged: %s", i,
                            reader.problem ? reader.problem : command.problem);
    }
    return USP_OK;
}

static bool list_segments(usp_image *image, usp_arena *arena) {
    const usp_macho *macho = usp_image_macho(image);
    image->segments = usp_arena_alloc(arena, macho->section_count, sizeof *image->segments);
    if (!image->segments)
        return false;
    for (size_t i = 0; i < macho->section_count; i++) {
        const usp_macho_section *section = &macho->sections[i];
        if (section->size && strcmp(section->segment, "__DWARF") != 0)
            image->segments[image->segment_count++] =
                (usp_segment){section->address, section->size, section->stored, section->is_code};
    }
    usp_image_settle_segments(image);
    return true;
}

usp_status usp_macho_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                                usp_error *error) {
    *image = (usp_image){.format = USP_FORMAT_MACHO,
                         .file = source->file,
                         .storage = source->storage,
                         .each_function = usp_macho_each_function,
                         .import_at = usp_macho_import_at};
    usp_status status = USP_OK;
    if (is_universal(usp_file_load_part(source->storage, source->file, 0, USP_FILE_CHUNK)))
        status = choose_slice(source->file, source->cpu, image, error);
    if (status != USP_OK)
        return status;
    usp_image_source slice = *source;
    slice.file = image->file;
    usp_span header = usp_source_bytes(&slice, 0, HEADER_SIZE);
    if (header.size < HEADER_SIZE || (usp_load32(header.data) | 1) != 0xfeedfacf)
        return usp_fail(error, USP_ERROR_FORMAT, "the Mach-O header is cut or damaged");
    image->arch = usp_arch_for(cpu_of(usp_load32(header.data + 4)));
    if (!image->arch)
        return usp_fail(error, USP_ERROR_UNSUPPORTED,
                        "a Mach-O image for %s; x86_64 and arm64 are supported",
                        cpu_name(usp_load32(header.data + 4)));

    uint32_t size = usp_load32(header.data + 20);
    usp_span commands = usp_source_bytes(&slice, HEADER_SIZE, size);
    usp_macho *macho = usp_arena_alloc(arena, 1, sizeof *macho);
    usp_macho_section *sections =
        usp_arena_alloc(arena, commands.size / SECTION_SIZE, sizeof *sections);
    if (!macho || !sections)
        return usp_fail_no_memory(error);
    *macho = (usp_macho){.sections = sections,
                         .is_dsym = usp_load32(header.data + 12) == FILE_TYPE_DSYM};
    image->details = macho;
    parser in = {.source = source, .image = image, .macho = macho};
    status = read_commands(&in, commands, usp_load32(header.data + 16), error);
    if (status == USP_OK && !(list_segments(image, arena) && usp_macho_add_tables(image, arena)))
        return usp_fail_no_memory(error);
    return status;
}
