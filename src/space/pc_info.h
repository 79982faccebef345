/* What is known of an address: its module, its code and its protection. */
#ifndef USP_SPACE_PC_INFO_H
#define USP_SPACE_PC_INFO_H

#include "space/loaded_image.h"
#include "space/space.h"

typedef struct usp_pc_info {
    usp_space *space;
    usp_pin pin;
    usp_module *module;       /* NULL if the space has none here. */
    const usp_image *image;   /* The binary, if it is at hand. */
    uint64_t base;            /* Where its header is mapped. */
    bool is_unloadable;       /* The loader has a module here, whether or not the space knows. */
    usp_loaded_image *loaded; /* That module as it lies in memory, or NULL. */
} usp_pc_info;

/* False if neither the space nor the loader has a module at `address`. In either case the caller
 * releases `info`, and can use the functions below. Async-signal-safe unless it `may_block`. */
bool usp_pc_info_find(usp_pc_info *info, usp_space *space, uint64_t address, bool may_block);

static inline void usp_pc_info_release(usp_pc_info *info) {
    usp_unpin(&info->pin);
    usp_release_loaded(info->loaded);
}

/* `address` as the image was linked. */
static inline uint64_t usp_in_image(const usp_pc_info *info, uint64_t address) {
    return address - info->base + info->image->base;
}

/* The CPU whose instructions are at `address`. */
static inline const usp_arch *usp_arch_of_code(const usp_pc_info *info, uint64_t address) {
    const usp_image *image = info->image;
    return image && image->arch_at ? image->arch_at(image, usp_in_image(info, address))
                                   : info->space->arch;
}

/* Copies code from the image, or else from memory. */
size_t usp_read_code(const usp_pc_info *info, uint64_t address, uint8_t *code, size_t size);

usp_protection usp_protection_at(const usp_pc_info *info, uint64_t address);

#endif
