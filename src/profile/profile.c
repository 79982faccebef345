/* Adding samples up. */
#include "profile/profile.h"

#include "base/out_of_memory.h"
#include "base/sized.h"
#include "base/text.h"
#include "profile/names.h"
#include "space/module.h"

#include <inttypes.h>

/* The traits of a site. */
enum { IS_WANTED = 1, IS_UNWANTED = 2, IS_ALLOCATOR = 4 };

usp_status usp_profile_create(const usp_profile_options *given, usp_profile **result,
                              usp_error *error) {
    enum {
        KNOWN = USP_PROFILE_LINES | USP_PROFILE_NO_INLINE | USP_PROFILE_NO_THREADS |
                USP_PROFILE_SHORT_NAMES | USP_PROFILE_TIMELINE
    };
    usp_profile_options options;
    *result = NULL;
    usp_status status = USP_SIZED_READ(usp_profile_options, symbolizer, &options, given, error);
    if (status == USP_OK)
        status = usp_check_flags("usp_profile_options", options.flags,
                                 KNOWN | USP_PROFILE_INTERPRETER, error);
    if (status != USP_OK)
        return status;
    usp_profile *profile = *result = usp_alloc(1, sizeof *profile);
    if (!profile)
        return usp_fail_no_memory(error);
    profile->options = options;
    profile->nodes.value_size = sizeof(usp_amount);
    profile->frames.value_size = profile->threads.value_size = sizeof(uint32_t);
    profile->stops.value_size = sizeof(uint64_t);
    profile->sites.value_size = sizeof(uint8_t);
    const char **patterns[] = {&profile->options.only_function, &profile->options.without_function};
    for (size_t i = 0; i < USP_COUNT(patterns); i++) {
        if (*patterns[i] &&
            !(*patterns[i] = usp_arena_string(&profile->given_names.arena, *patterns[i]))) {
            usp_profile_destroy(profile);
            *result = NULL;
            return usp_fail_no_memory(error);
        }
    }
    return USP_OK;
}

void usp_profile_destroy(usp_profile *profile) {
    if (!profile)
        return;
    for (uint32_t id = 1; id <= usp_interned_count(&profile->modules); id++)
        usp_module_release(usp_profile_module(profile, id));
    usp_interner *sets[] = {&profile->texts,  &profile->modules, &profile->functions,
                            &profile->sites,  &profile->nodes,   &profile->given_names,
                            &profile->frames, &profile->threads, &profile->stops};
    for (size_t i = 0; i < USP_COUNT(sets); i++)
        usp_interner_free(sets[i]);
    usp_free(profile->moments.items);
    usp_free(profile->stack.items);
    usp_free(profile->scratch.bytes.items);
    usp_arena_free(&profile->summary);
    usp_free(profile);
}

/* Interns what is in the scratch buffer, and empties it. */
static uint32_t take_text(usp_profile *profile) {
    usp_buffer *text = &profile->scratch;
    uint32_t id = text->status == USP_OK
                      ? usp_intern(&profile->texts, text->bytes.items, text->bytes.count)
                      : 0;
    text->bytes.count = 0;
    text->status = USP_OK;
    return id;
}

uint32_t usp_profile_text(usp_profile *profile, const char *text) {
    usp_put_clean(&profile->scratch, text);
    return take_text(profile);
}

static uint32_t keep_module(usp_profile *profile, usp_module *module) {
    uint32_t known = usp_interned_count(&profile->modules);
    uint32_t id = usp_intern(&profile->modules, (const void *)&module, sizeof(usp_module *));
    if (id > known)
        usp_module_retain(module);
    return id;
}

/* A name that came with its frame may be of any language, so it is not shortened. */
static void put_function(usp_profile *profile, const char *function, bool is_native) {
    usp_buffer *name = &profile->scratch;
    size_t start = name->bytes.count;
    usp_put_clean(name, function);
    usp_put(name, "", 1);
    if (name->status != USP_OK)
        return;
    char *text = (char *)name->bytes.items + start;
    usp_join_cold_name(text);
    if (is_native && (profile->options.flags & USP_PROFILE_SHORT_NAMES))
        usp_shorten_name(text);
    name->bytes.count = start + strlen(text);
    if (!*text)
        usp_put_clean(name, function);
}

/* A name that is only an offset is told from other modules' by its own. Code whose bounds are
 * not known either goes by the module alone, or each address would be a function. */
static uint32_t name_of(usp_profile *profile, const usp_sample_frame *frame,
                        const usp_symbol *symbol) {
    usp_buffer *name = &profile->scratch;
    const char *module = frame->module ? frame->module->info.name : "";
    module = *module ? module : "unknown";
    if (symbol->function && *symbol->function) {
        if (symbol->flags & USP_SYMBOL_UNNAMED) {
            usp_put_clean(name, module);
            usp_put_text(name, "!");
        }
        put_function(profile, symbol->function,
                     symbol->function != frame->name || (frame->flags & USP_FRAME_FALLBACK_NAME));
        usp_put_text(name, symbol->flags & USP_SYMBOL_NEAREST ? " (nearest)" : "");
    } else if (!profile->options.symbolizer && frame->module) {
        char offset[24];
        usp_text text = usp_text_in(offset, sizeof offset);
        usp_text_add(&text, "+0x%" PRIx64, frame->offset);
        usp_put_clean(name, module);
        usp_put_text(name, offset);
    } else {
        usp_put_text(name, *module == '[' ? "" : "[");
        usp_put_clean(name, module);
        usp_put_text(name, *module == '[' ? "" : "]");
    }
    return take_text(profile);
}

static uint8_t traits_of(const usp_profile *profile, const usp_profile_site *site) {
    const char *only = profile->options.only_function, *without = profile->options.without_function;
    const char *name = "";
    uint8_t traits = 0;
    for (uint32_t i = 0; i < site->line_count; i++) {
        name = usp_function_name(profile, site->lines[i].function);
        if (only && usp_name_matches(only, name))
            traits |= IS_WANTED;
        if (without && usp_name_matches(without, name))
            traits |= IS_UNWANTED;
    }
    if (strstr(name, "operator new") == name || strcmp(name, "usp_heap_allocated") == 0)
        traits |= IS_ALLOCATOR;
    return traits;
}

static uint8_t *traits_at(const usp_profile *profile, uint32_t site) {
    return usp_interned_value(&profile->sites, site);
}

static uint32_t keep_site(usp_profile *profile, const usp_profile_site *site) {
    usp_oom_mark mark = usp_mark_oom();
    uint8_t traits = traits_of(profile, site);
    uint32_t id =
        usp_oom_since(mark)
            ? 0
            : usp_intern(&profile->sites, site,
                         offsetof(usp_profile_site, lines) + site->line_count * sizeof(usp_line));
    if (id)
        *traits_at(profile, id) = traits;
    return id;
}

static USP_NOINLINE uint32_t make_site(usp_profile *profile, const usp_sample_frame *frame,
                                       const usp_frame_symbols *given) {
    const usp_profile_options *options = &profile->options;
    usp_module *module = frame->module;
    usp_symbol symbols[USP_MAX_SYMBOLS];
    size_t capacity = options->flags & USP_PROFILE_NO_INLINE ? 1 : USP_COUNT(symbols);
    size_t count = given ? usp_clamp(given->count, capacity) : 0;
    bool has_lines = options->flags & USP_PROFILE_LINES;
    if (count)
        memcpy(symbols, given->symbols + given->count - count, count * sizeof *symbols);
    else
        count = usp_symbols_of_frame(options->symbolizer, frame,
                                     has_lines ? 0 : USP_SYMBOLIZE_NO_LINES, symbols, capacity);
    if (!count)
        symbols[count++] =
            (usp_symbol){.function = frame->name,
                         .flags = frame->flags & USP_FRAME_NEAREST_NAME ? USP_SYMBOL_NEAREST : 0};
    if ((frame->flags & USP_FRAME_INTERPRETED) && module) {
        symbols[0].file = module->info.path;
        symbols[0].line = (uint32_t)frame->offset;
    }

    usp_profile_site site = {.line_count = (uint32_t)count};
    if (has_lines) {
        site.offset = frame->offset - (frame->flags & USP_FRAME_AFTER_CALL);
        site.module = module ? keep_module(profile, module) : 0;
        if (module && !site.module)
            return 0;
    }
    for (size_t i = 0; i < count; i++) {
        usp_function function = {
            name_of(profile, frame, &symbols[i]),
            usp_profile_text(profile, module ? module->info.name : ""),
            has_lines && symbols[i].file ? usp_profile_text(profile, symbols[i].file) : 0};
        site.lines[i] = (usp_line){0, has_lines ? symbols[i].line : 0};
        if (!function.name || !function.module ||
            (has_lines && symbols[i].file && !function.file) ||
            !(site.lines[i].function = usp_intern(&profile->functions, &function, sizeof function)))
            return 0;
    }
    return keep_site(profile, &site);
}

static uint32_t site_of_frame(usp_profile *profile, const usp_sample_frame *frame,
                              const usp_frame_symbols *given) {
    uint64_t name =
        frame->name ? usp_intern(&profile->given_names, frame->name, strlen(frame->name)) : 0;
    uint64_t key[] = {frame->offset, (uintptr_t)frame->module, name << 32 | frame->flags};
    uint32_t *site = usp_intern_value(&profile->frames, key, sizeof key);
    if (!site || (frame->name && !name))
        return 0;
    if (!*site && (!frame->module || keep_module(profile, frame->module)))
        *site = make_site(profile, frame, given);
    return *site;
}

/* Only pprof, which has lines, tells threads of one name apart. */
static USP_NOINLINE uint32_t site_of_thread(usp_profile *profile, const usp_sample *sample) {
    const char *name = sample->thread_name;
    bool has_ids = profile->options.flags & USP_PROFILE_LINES;
    uint64_t key[] = {has_ids ? (uint64_t)sample->pid << 32 | sample->thread_id : 0,
                      usp_intern(&profile->given_names, name, strlen(name))};
    uint32_t *site = key[1] ? usp_intern_value(&profile->threads, key, sizeof key) : NULL;
    if (!site || *site)
        return site ? *site : 0;
    usp_function root = {.name = usp_profile_text(profile, name)};
    usp_profile_site made = {.offset = key[0], .line_count = 1};
    made.lines[0].function = root.name ? usp_intern(&profile->functions, &root, sizeof root) : 0;
    return *site = made.lines[0].function ? keep_site(profile, &made) : 0;
}

static bool descend(usp_profile *profile, uint32_t *node, uint32_t site) {
    usp_edge edge = {*node, site};
    return site && (*node = usp_intern(&profile->nodes, &edge, sizeof edge));
}

static bool is_folded(const usp_profile *profile, const usp_sample_frame *frame) {
    return (frame->flags & USP_FRAME_INTERPRETER) &&
           !(profile->options.flags & USP_PROFILE_INTERPRETER);
}

static bool note_stop(usp_profile *profile, const usp_sample *sample) {
    if (sample->stop == USP_STOP_COMPLETE) {
        profile->complete += sample->count;
        return true;
    }
    /* Where a copy or a limit happened to end says nothing about the module. */
    const usp_sample_frame *last = &sample->frames[sample->frame_count - 1];
    bool is_blameless = sample->stop == USP_STOP_STACK_COPY_ENDED ||
                        sample->stop == USP_STOP_FRAME_LIMIT || sample->stop == USP_STOP_GUESSED;
    usp_module *culprit = sample->remedy ? sample->culprit : is_blameless ? NULL : last->module;
    usp_stop_place place = {sample->stop, culprit ? keep_module(profile, culprit) : 0,
                            sample->remedy ? usp_profile_text(profile, sample->remedy) : 0,
                            last->name && strcmp(last->name, "[uprobes]") == 0};
    uint64_t *count = (culprit && !place.module) || (sample->remedy && !place.remedy)
                          ? NULL
                          : usp_intern_value(&profile->stops, &place, sizeof place);
    if (count)
        *count += sample->count;
    return count != NULL;
}

/* Each heap but malloc's is a root, since its blocks may lie within another's. */
static USP_NOINLINE uint32_t site_of_heap(usp_profile *profile, const char *heap) {
    char name[128];
    usp_text text = usp_text_in(name, sizeof name);
    usp_text_add(&text, "[%.100s heap]", heap);
    return site_of_frame(profile, &(usp_sample_frame){.name = name}, NULL);
}

/* Fills the profile's `stack`, outermost first, and adds up the traits of its sites. */
static bool find_sites(usp_profile *profile, const usp_sample *sample, unsigned *traits) {
    profile->stack.count = 0;
    if (!usp_vector_reserve(&profile->stack, sample->frame_count + 1))
        return false;
    uint32_t *sites = profile->stack.items;
    size_t count = 0;
    if (sample->heap && strcmp(sample->heap, "malloc") != 0 &&
        !(sites[count++] = site_of_heap(profile, sample->heap)))
        return false;
    for (size_t i = sample->frame_count; i-- > 0;) {
        if (is_folded(profile, &sample->frames[i]))
            continue;
        if (!(sites[count] = site_of_frame(profile, &sample->frames[i],
                                           sample->symbols ? &sample->symbols[i] : NULL)))
            return false;
        *traits |= *traits_at(profile, sites[count++]);
    }
    /* A crafted recording may have nothing but the interpreter's. */
    if (!count && !(sites[count++] = site_of_frame(profile, &(usp_sample_frame){0}, NULL)))
        return false;
    /* A block is charged to whoever asked for it. */
    while (sample->heap && count > 1 && (*traits_at(profile, sites[count - 1]) & IS_ALLOCATOR))
        count--;
    profile->stack.count = count;
    return true;
}

static bool note_moment(usp_profile *profile, const usp_sample *sample, uint32_t node) {
    if (!(profile->options.flags & USP_PROFILE_TIMELINE))
        return true;
    usp_timed_sample moment = {
        sample->time_ns,
        {sample->count, sample->weight},
        node,
        sample->pid,
        sample->thread_id,
        usp_profile_text(profile, sample->thread_name ? sample->thread_name : "")};
    return moment.thread_name && usp_vector_push(&profile->moments, moment);
}

usp_status usp_profile_add(usp_profile *profile, const usp_sample *given, usp_error *error) {
    static const usp_sample_frame nowhere = {0};
    usp_sample sample;
    usp_status status = USP_SIZED_READ(usp_sample, frame_count, &sample, given, error);
    if (status != USP_OK)
        return status;
    sample.count = usp_max(sample.count, 1);
    if (!sample.frame_count) {
        sample.frames = &nowhere;
        sample.frame_count = 1;
        sample.symbols = NULL;
    }
    unsigned traits = 0;
    if (!find_sites(profile, &sample, &traits))
        return usp_fail_no_memory(error);
    if ((traits & IS_UNWANTED) || (profile->options.only_function && !(traits & IS_WANTED)))
        return USP_OK;
    uint32_t node = 0;
    bool has_root = sample.thread_name && *sample.thread_name &&
                    !(profile->options.flags & USP_PROFILE_NO_THREADS);
    bool has_memory = !has_root || descend(profile, &node, site_of_thread(profile, &sample));
    for (size_t i = 0; has_memory && i < profile->stack.count; i++)
        has_memory = descend(profile, &node, profile->stack.items[i]);
    if (!has_memory || !note_moment(profile, &sample, node) || !note_stop(profile, &sample))
        return usp_fail_no_memory(error);
    usp_amount amount = {sample.count, sample.weight};
    usp_amount_add(usp_interned_value(&profile->nodes, node), amount);
    usp_amount_add(&profile->total, amount);
    return USP_OK;
}

uint64_t usp_profile_count(const usp_profile *profile) {
    return profile->total.count;
}
