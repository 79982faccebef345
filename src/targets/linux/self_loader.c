#include "targets/linux/self_loader.h"

#include "arch/arch.h"
#include "base/text.h"
#include "formats/elf/fingerprint.h"
#include "space/loaded_image.h"
#include "targets/linux/self_memory.h"

#include <link.h>

enum { PAGE = 4096 };

#if USP_HAS_DL_FIND_OBJECT

bool usp_linux_find_object(uint64_t address, const usp_module *listed, usp_loaded *loaded) {
    (void)listed;
    struct dl_find_object object;
    if (address != (uintptr_t)address || _dl_find_object((void *)(uintptr_t)address, &object) != 0)
        return false;
    *loaded = (usp_loaded){{(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end},
                           .handle = object.dlfo_link_map};
    return true;
}

#else

/* Only what the last refresh saw can be found, and only while a library of its size is there. */
bool usp_linux_find_object(uint64_t address, const usp_module *listed, usp_loaded *loaded) {
    (void)address;
    if (!listed)
        return false;
    usp_range known = {listed->info.base, listed->info.base + listed->info.length};
    *loaded = (usp_loaded){.range = known};
    return usp_linux_is_readable(known.start) && usp_linux_is_readable(known.end - 1) &&
           usp_linux_identify(loaded) && loaded->range.end == known.end;
}

#endif

/* Only the first page of a library is sure to be readable: there may be holes between segments. */
static usp_span read_probing(void *context, uint64_t offset, uint64_t size) {
    const usp_range *range = context;
    usp_span all = {(const uint8_t *)(uintptr_t)range->start, (size_t)(range->end - range->start)};
    usp_span wanted = usp_span_clip(all, offset, size);
    for (uint64_t at = usp_max(offset - offset % PAGE, PAGE); at < offset + wanted.size; at += PAGE)
        if (!usp_linux_is_readable(range->start + at))
            return (usp_span){0};
    return wanted;
}

bool usp_linux_identify(usp_loaded *loaded) {
    usp_image_source source = {.mapped = read_probing,
                               .context = &loaded->range,
                               .mapped_size = loaded->range.end - loaded->range.start,
                               .program_headers = loaded->program_headers};
    usp_elf elf;
    if (usp_elf_open_mapped(&elf, &source, NULL) != USP_OK || elf.is_cut)
        return false;
    usp_range extent = usp_elf_extent(&elf);
    loaded->program_headers = elf.program_headers;
    loaded->id = usp_elf_mapped_build_id(&elf, &source);
    loaded->range.end = loaded->range.start + (extent.end - extent.start);
    return true;
}

static USP_NOINLINE void take_fingerprint(const usp_loaded *loaded, usp_module_info *info) {
    usp_loaded_image read = {.listing = *loaded};
    usp_read_loaded(&read);
    if (read.is_read)
        usp_fingerprint_image(&read.image, info->fingerprint);
}

void usp_linux_describe(usp_loaded *loaded, char code_id[USP_ID_CAPACITY], usp_module_info *info) {
    const struct link_map *object = loaded->handle;
    usp_text text = usp_text_in(code_id, USP_ID_CAPACITY);
    usp_text_add_hex(&text, loaded->id, false);
    *info = (usp_module_info){.format = USP_FORMAT_ELF,
                              .cpu = USP_HOST_CPU,
                              .base = loaded->range.start,
                              .length = loaded->range.end - loaded->range.start,
                              .path = object ? object->l_name : NULL,
                              .code_id = code_id};
    if (!loaded->id.size)
        take_fingerprint(loaded, info);
}

bool usp_linux_is_loaded(const usp_module *module, usp_loaded *loaded) {
    char code_id[USP_ID_CAPACITY];
    usp_module_info now;
    if (!usp_linux_find_object(module->info.base, module, loaded) || !usp_linux_identify(loaded))
        return false;
    usp_linux_describe(loaded, code_id, &now);
    return usp_is_same_build(&module->info, &now) && now.base == module->info.base;
}
