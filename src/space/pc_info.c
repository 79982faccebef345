#include "space/pc_info.h"

/* Without an id, a file is taken for the library that is there if the code nearby is the same. */
static bool has_other_code(const usp_pc_info *info, uint64_t address) {
    enum { NEARBY = 4096 };
    const usp_image_file *file = usp_module_part(info->module, USP_FILE_IMAGE);
    uint64_t linked = usp_in_image(info, address);
    const usp_segment *segment = usp_image_segment(info->image, linked);
    if (!file || !segment || !segment->is_code || *info->image->code_id)
        return false;
    uint64_t start = linked - usp_min(linked - segment->address, NEARBY);
    usp_span mapped = usp_image_bytes(info->image, start, 2 * (uint64_t)NEARBY);
    return mapped.size &&
           !usp_span_has_prefix(usp_image_bytes(&file->image, start, mapped.size), mapped);
}

/* Reads the tables of the library that is there now, and keeps the space's module, which may know
 * more, only if it is still that library. */
static USP_NOINLINE void ask_loader(usp_pc_info *info, uint64_t address) {
    const usp_host *host = info->space->host;
    const usp_module *module = info->module;
    usp_loaded found;
    info->is_unloadable = host->find_loaded(address, module, &found) &&
                          (found.is_listed || (info->loaded = usp_hold_loaded(host, &found)));
    if (!info->is_unloadable) {
        info->module = NULL;
        return;
    }
    info->base = found.range.start;
    info->image = info->loaded && info->loaded->is_read ? &info->loaded->image : NULL;
    if (module && (module->info.base != info->base ||
                   (info->image && (module->info.length != info->image->size ||
                                    strcmp(module->info.code_id, info->image->code_id) != 0 ||
                                    has_other_code(info, address)))))
        info->module = NULL;
}

USP_HOT bool usp_pc_info_find(usp_pc_info *info, usp_space *space, uint64_t address,
                              bool may_block) {
    info->pin = usp_map_pin(&space->modules, address);
    usp_module *module = info->pin.module;
    info->space = space;
    info->module = module;
    info->image = NULL;
    info->base = module ? module->info.base : 0;
    info->is_unloadable = false;
    info->loaded = NULL;
    if (space->host && (!module || module->is_unloadable))
        ask_loader(info, address);
    if (info->module && !info->image) {
        const usp_image_file *file = may_block ? usp_module_load_part(module, USP_FILE_IMAGE)
                                               : usp_module_part(module, USP_FILE_IMAGE);
        info->image = file ? &file->image : NULL;
    }
    return info->module || info->is_unloadable;
}

size_t usp_read_code(const usp_pc_info *info, uint64_t address, uint8_t *code, size_t size) {
    const usp_image *image = info->image;
    usp_span stored =
        image ? usp_image_bytes(image, usp_in_image(info, address), size) : (usp_span){0};
    if (!stored.size)
        return usp_memory_read(&info->space->memory, address, code, size);
    memcpy(code, stored.data, stored.size);
    return stored.size;
}

usp_protection usp_protection_at(const usp_pc_info *info, uint64_t address) {
    const usp_memory *memory = &info->space->memory;
    const usp_image *image = info->image && info->image->segment_count ? info->image : NULL;
    const usp_segment *segment =
        image ? usp_image_segment(image, usp_in_image(info, address)) : NULL;
    if (info->module && info->module->info.format == USP_FORMAT_RUNTIME)
        return USP_PROTECTION_EXECUTABLE;
    if (segment && segment->is_code)
        return usp_range_holds(usp_image_code_in(image, segment), usp_in_image(info, address))
                   ? USP_PROTECTION_EXECUTABLE
                   : USP_PROTECTION_NOT_EXECUTABLE;
    usp_protection reported =
        memory->protection ? memory->protection(memory->context, address) : USP_PROTECTION_UNKNOWN;
    return !reported && image ? USP_PROTECTION_NOT_EXECUTABLE : reported;
}
