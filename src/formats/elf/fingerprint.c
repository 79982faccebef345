#include "formats/elf/fingerprint.h"

#include "base/hash.h"
#include "formats/elf/elf_image.h"

static uint64_t mix(uint64_t hash, usp_span bytes) {
    size_t at = 0;
    for (; at + sizeof hash <= bytes.size; at += sizeof hash)
        hash = usp_hash_step(hash, usp_load64(bytes.data + at));
    for (; at < bytes.size; at++)
        hash = usp_hash_step(hash, bytes.data[at]);
    return hash;
}

/* All of a small span, and evenly spaced pieces of a large one. */
static uint64_t mix_samples(uint64_t hash, const usp_image *image, usp_span stored) {
    enum { PIECES = 32, PIECE = 256 };
    size_t stride = (size_t)usp_max(stored.size / PIECES, PIECE);
    for (size_t at = 0; at < stored.size; at += stride)
        hash = mix(hash, usp_file_load_part(image->storage, stored, at, PIECE));
    return usp_hash_step(hash, stored.size);
}

/* Stripping moves the section headers, so the ELF header that tells their place does not count. */
enum { ELF_HEADER = 64 };

uint64_t usp_fingerprint_headers(const usp_elf *elf) {
    enum { START = 1024 };
    usp_elf_segment first;
    if (elf->is_cut || !usp_elf_find_segment(elf, USP_PT_LOAD, &first))
        return 0;
    uint64_t hash = mix(0, usp_span_clip(elf->program_headers, 0, elf->program_headers_size));
    size_t size = first.flags & USP_PF_W || first.offset ? 0 : usp_clamp(first.file_size, START);
    if (elf->bytes.size < size)
        return 0;
    return mix(hash, usp_span_from(usp_span_clip(elf->bytes, 0, size), ELF_HEADER)) | 1;
}

static uint64_t hash_segments(const usp_image *image, const usp_elf *elf) {
    enum { MOST_SEGMENTS = 32 };
    uint64_t hash = 0;
    for (size_t i = 0; i < usp_clamp(elf->segment_count, MOST_SEGMENTS); i++) {
        usp_elf_segment segment = usp_elf_segment_at(elf, i);
        /* The index of .eh_frame lists where every function begins. */
        if ((segment.type != USP_PT_LOAD && segment.type != USP_PT_GNU_EH_FRAME) ||
            (segment.flags & (USP_PF_R | USP_PF_W)) != USP_PF_R)
            continue;
        usp_span stored =
            usp_span_clip(usp_image_stored(image, segment.address), 0, segment.file_size);
        if (stored.size < segment.file_size)
            return 0;
        hash = mix_samples(hash, image, usp_span_from(stored, segment.offset ? 0 : ELF_HEADER));
    }
    return hash | 1;
}

/* Only the functions count, since `strip --strip-debug` rewrites the table around them. */
uint64_t usp_fingerprint_symbols(const usp_image *image) {
    if (image->format != USP_FORMAT_ELF || !image->segment_count)
        return 0;
    usp_elf_symbols table = usp_elf_section_symbols(usp_image_elf(image));
    uint64_t sum = 0;
    for (size_t i = 0; i < table.count; i++) {
        usp_elf_symbol symbol = usp_elf_symbol_at(&table, i);
        if (symbol.type == USP_STT_FUNC)
            sum += usp_hash_step(symbol.address, usp_hash_string(symbol.name));
    }
    return table.count ? sum | 1 : 0;
}

static bool has_code(const usp_image *image) {
    for (size_t i = 0; i < image->segment_count; i++)
        if (image->segments[i].is_code && image->segments[i].stored.size)
            return true;
    return false;
}

void usp_fingerprint_image(const usp_image *image, uint64_t fingerprint[USP_FINGERPRINT_SIZE]) {
    memset(fingerprint, 0, USP_FINGERPRINT_SIZE * sizeof *fingerprint);
    if (image->format != USP_FORMAT_ELF || !has_code(image))
        return;
    const usp_elf *elf = usp_image_elf(image);
    fingerprint[USP_FINGERPRINT_HEADERS] = usp_fingerprint_headers(elf);
    if (*image->code_id)
        return;
    fingerprint[USP_FINGERPRINT_SEGMENTS] = hash_segments(image, elf);
    fingerprint[USP_FINGERPRINT_SYMBOLS] = usp_fingerprint_symbols(image);
}

bool usp_fingerprints_agree(const uint64_t *a, const uint64_t *b) {
    for (size_t i = 0; i < USP_FINGERPRINT_SIZE; i++)
        if (a[i] && b[i] && a[i] != b[i])
            return false;
    return true;
}
