#include "unwind/place.h"

/* Without an id, a file is taken for the library that is there if the code nearby is the same. */
static bool has_other_code(const usp_place *place, uint64_t address) {
    enum { NEARBY = 4096 };
    const usp_image_file *file = usp_module_part(place->module, USP_FILE_IMAGE);
    uint64_t linked = address - place->base + place->image->base;
    const usp_segment *segment = usp_image_segment(place->image, linked);
    if (!file || !segment || !segment->is_code || *place->image->code_id)
        return false;
    uint64_t start = linked - usp_min(linked - segment->address, NEARBY);
    usp_span mapped = usp_image_bytes(place->image, start, 2 * (uint64_t)NEARBY);
    return mapped.size &&
           !usp_span_has_prefix(usp_image_bytes(&file->image, start, mapped.size), mapped);
}

/* Reads the tables of the library that is there now, and keeps the space's module, which may know
 * more, only if it is still that library. */
static void confirm_loaded(usp_place *place, uint64_t address) {
    if (usp_read_loaded(&place->listing, &place->loaded))
        place->image = &place->loaded.image;
    place->base = place->listing.range.start;
    place->is_unloadable = true;
    const usp_module *module = place->module;
    if (module && module->is_unloadable &&
        (module->info.base != place->base ||
         (place->image && (module->info.length != place->image->size ||
                           strcmp(module->info.code_id, place->image->code_id) != 0 ||
                           has_other_code(place, address)))))
        place->module = NULL;
}

bool usp_place_find(usp_place *place, usp_space *space, uint64_t address, bool may_block) {
    place->pin = usp_map_pin(&space->modules, address);
    usp_module *module = place->pin.module;
    place->space = space;
    place->module = module;
    place->image = NULL;
    place->base = module ? module->info.base : 0;
    place->is_unloadable = false;
    if (space->host && (!module || module->is_unloadable)) {
        if (space->host->find_loaded(address, module, &place->listing))
            confirm_loaded(place, address);
        else
            place->module = NULL;
    }
    if (place->module && !place->image) {
        const usp_image_file *file = may_block ? usp_module_load_part(module, USP_FILE_IMAGE)
                                               : usp_module_part(module, USP_FILE_IMAGE);
        place->image = file ? &file->image : NULL;
    }
    return place->module || place->is_unloadable;
}

size_t usp_place_read_code(const usp_place *place, uint64_t address, uint8_t *code, size_t size) {
    const usp_image *image = place->image;
    usp_span stored =
        image ? usp_image_bytes(image, address - place->base + image->base, size) : (usp_span){0};
    if (!stored.size)
        return usp_memory_read(&place->space->memory, address, code, size);
    memcpy(code, stored.data, stored.size);
    return stored.size;
}

bool usp_place_trampoline(const usp_place *place, usp_query query, usp_rule *rule) {
    enum { LAST_INSTRUCTION = 7 };
    const usp_space *space = place->space;
    if (space->os != USP_OS_LINUX && space->os != USP_OS_ANDROID)
        return false;
    /* A sample can land on a trampoline's later instructions. */
    uint8_t code[LAST_INSTRUCTION + USP_LONGEST_TRAMPOLINE];
    size_t before = query.after_call ? 0 : LAST_INSTRUCTION;
    usp_span bytes = {code, usp_place_read_code(place, query.pc - before, code, sizeof code)};
    for (size_t back = 0; back <= before; back += space->arch->instruction_alignment)
        if (space->arch->trampoline(usp_span_from(bytes, before - back), rule))
            return true;
    return false;
}

static usp_protection protection_at(const usp_place *place, uint64_t address) {
    const usp_memory *memory = &place->space->memory;
    const usp_image *image = place->image;
    const usp_segment *segment =
        image ? usp_image_segment(image, address - place->base + image->base) : NULL;
    if (segment && segment->is_code)
        return usp_range_holds(usp_image_code_in(image, segment),
                               address - place->base + image->base)
                   ? USP_PROTECTION_EXECUTABLE
                   : USP_PROTECTION_NOT_EXECUTABLE;
    usp_protection reported =
        memory->protection ? memory->protection(memory->context, address) : USP_PROTECTION_UNKNOWN;
    bool image_says_data = image && image->segment_count;
    return !reported && image_says_data ? USP_PROTECTION_NOT_EXECUTABLE : reported;
}

static USP_NOINLINE void inspect_call(const usp_place *place, uint64_t pc, usp_site *site) {
    const usp_arch *arch = place->space->arch;
    uint8_t code[USP_LONGEST_CALL];
    /* Code that starts on a page of its own may have nothing readable before it. */
    size_t size = sizeof code;
    site->has_code = usp_place_read_code(place, pc - size, code, size) == size;
    if (!site->has_code && pc % 4096 > 0 && pc % 4096 < size) {
        size = (size_t)(pc % 4096);
        site->has_code = usp_place_read_code(place, pc - size, code, size) == size;
    }
    if (!site->has_code)
        return;
    site->call = arch->call_before((usp_span){code, size}, pc, &site->call_target);
    usp_rule unused;
    site->is_trampoline =
        site->call == USP_NOT_A_CALL && usp_place_trampoline(place, (usp_query){pc, true}, &unused);
}

usp_site usp_inspect(const usp_walker *walker, usp_query query, unsigned how) {
    enum { NULL_PAGE = 4096 };
    usp_site site = {.protection = USP_PROTECTION_NOT_EXECUTABLE};
    uint64_t address = usp_query_address(query);
    /* On both 64-bit CPUs, the top byte is all zeros or, in a kernel, all ones. */
    bool is_canonical = (uint8_t)((address >> 56) + 1) <= 1;
    if (query.pc < NULL_PAGE || !is_canonical || query.pc % walker->arch->instruction_alignment)
        return site;

    usp_place place;
    site.in_module =
        usp_place_find(&place, walker->space, address, walker->flags & USP_WALK_MAY_BLOCK);
    const usp_stack *stack = &walker->stack;
    bool is_on_stack = (stack->is_whole || stack->is_cut) && usp_stack_holds(stack, address, 1);
    if (site.in_module || !(is_on_stack || ((how & USP_INSPECT_CHEAPLY) && walker->space->host))) {
        site.in_runtime_code = place.module && place.module->info.format == USP_FORMAT_RUNTIME;
        site.protection =
            site.in_runtime_code ? USP_PROTECTION_EXECUTABLE : protection_at(&place, address);
        if ((how & USP_INSPECT_CALL) && !site.in_runtime_code &&
            site.protection != USP_PROTECTION_NOT_EXECUTABLE)
            inspect_call(&place, query.pc, &site);
    }
    usp_unpin(&place.pin);
    return site;
}

bool usp_site_is_return(const usp_site *site) {
    if (site->protection == USP_PROTECTION_NOT_EXECUTABLE)
        return false;
    if (site->in_runtime_code) /* Interpreters push their return addresses by hand. */
        return true;
    if (site->has_code)
        return site->call != USP_NOT_A_CALL || site->is_trampoline;
    return site->in_module || site->protection == USP_PROTECTION_EXECUTABLE;
}
