#include "targets/unlisted_files.h"

#include "base/sorted.h"

typedef struct {
    usp_target *target;
    unsigned word_size;
    usp_file_mapping *mappings, *end;
} process;

/* 0 if the core does not hold it. */
static uint64_t word_at(const process *self, uint64_t address, unsigned index) {
    uint8_t bytes[sizeof(uint64_t)] = {0};
    usp_regions_read(&self->target->regions, address + (uint64_t)index * self->word_size, bytes,
                     self->word_size);
    return usp_load64(bytes);
}

static usp_file_mapping *mapping_at(const process *self, uint64_t address) {
    size_t rank = usp_count_up_to(self->mappings, (size_t)(self->end - self->mappings),
                                  sizeof *self->mappings, address);
    return rank && address < self->mappings[rank - 1].end ? &self->mappings[rank - 1] : NULL;
}

/* A relative path comes to start with a dot, which tells it from the kernel's names. */
static const char *path_at(const process *self, uint64_t address) {
    enum { DOT_SLASH = 2, LONGEST = 1024 };
    char text[DOT_SLASH + LONGEST + 1] = "./";
    char *path = text + DOT_SLASH;
    usp_regions_read(&self->target->regions, address, path, LONGEST);
    if (!path[0])
        return NULL;
    path = path[0] == '/' || path[0] == '.' ? path : text;
    return usp_arena_text(&self->target->arena, (const uint8_t *)path, strlen(path));
}

/* Names the mappings from an image's header to `inside` it. Their offsets are only estimates. */
static void name_image(const process *self, uint64_t header, uint64_t inside, uint64_t path) {
    enum { MOST_MAPPINGS = 16 };
    usp_file_mapping *first = mapping_at(self, header), *last = mapping_at(self, inside);
    if (!first || !last || first->path[0] || last - first >= MOST_MAPPINGS)
        return;
    const char *name = path_at(self, path);
    for (usp_file_mapping *next = first; name && next <= last && !next->path[0]; next++) {
        next->path = name;
        next->offset = next->start - first->start;
    }
}

/* The first link_map, or 0. qemu leaves out the program's headers, so its data is searched for the
 * dynamic entry that points to an r_debug with the loader's address. */
static uint64_t find_list(const process *self, const usp_auxiliary *given) {
    enum { DT_DEBUG = 21, R_MAP = 1, R_LDBASE = 4, MOST_MAPPINGS = 4, MOST_BYTES = 8 << 20 };
    const usp_file_mapping *code = given->loader ? mapping_at(self, given->entry) : NULL;
    uint64_t budget = MOST_BYTES / self->word_size;
    for (ptrdiff_t i = 1; code && i <= MOST_MAPPINGS && i < self->end - code; i++) {
        if (!usp_regions_held_at(&self->target->regions, code[i].start))
            continue;
        for (uint64_t at = code[i].start; at < code[i].end && budget; at += self->word_size) {
            budget--;
            uint64_t debug = word_at(self, at, 0) == DT_DEBUG ? word_at(self, at, 1) : 0;
            if (debug && word_at(self, debug, R_LDBASE) == given->loader)
                return word_at(self, debug, R_MAP);
        }
    }
    return 0;
}

void usp_name_unlisted_files(usp_target *target, unsigned word_size, const usp_auxiliary *given,
                             usp_file_mapping *mappings, size_t count) {
    enum { L_ADDR, L_NAME, L_LD, L_NEXT, MOST_LIBRARIES = 4096 };
    if (!count)
        return;
    process self = {target, word_size, mappings, mappings + count};
    name_image(&self, given->program_headers, given->entry, given->program_path);
    uint64_t link = find_list(&self, given);
    for (unsigned i = 0; link && i < MOST_LIBRARIES; i++, link = word_at(&self, link, L_NEXT))
        name_image(&self, word_at(&self, link, L_ADDR), word_at(&self, link, L_LD),
                   word_at(&self, link, L_NAME));
}
