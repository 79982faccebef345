#include "runtimes/runtime.h"

#include "formats/elf/elf_image.h"
#include "runtimes/jit/trace.h"

#include <unspool/jit.h>

static const usp_runtime_ops *const known[] = {&usp_python_ops, &usp_go_ops, &usp_hotspot_ops,
                                               &usp_luajit_ops, &usp_v8_ops, &usp_dotnet_ops};

_Static_assert(USP_COUNT(known) == USP_MOST_RUNTIMES, "there must be room for one of each");

static bool is_named_for(const usp_runtime_ops *ops, const char *name) {
    for (const char *const *prefix = ops->module_names; prefix && *prefix; prefix++)
        if (strncmp(name, *prefix, strlen(*prefix)) == 0)
            return true;
    return false;
}

bool usp_is_interpreter_name(const char *name) {
    for (size_t i = 0; i < USP_COUNT(known); i++)
        if (known[i]->read_frames && is_named_for(known[i], name))
            return true;
    return false;
}

const char *usp_module_jit_advice(const usp_module *module) {
    for (size_t i = 0; i < USP_COUNT(known); i++)
        if (is_named_for(known[i], module->info.name))
            return known[i]->advice;
    return NULL;
}

usp_runtimes *usp_runtimes_create(usp_space *space, usp_memory memory) {
    usp_runtimes *all = usp_alloc(1, sizeof *all);
    if (all) {
        all->space = space;
        all->memory = memory;
    }
    return all;
}

void usp_runtimes_destroy(usp_runtimes *all) {
    if (!all)
        return;
    for (size_t i = 0; i < all->count; i++) {
        usp_image_file_release(all->items[i].file);
        usp_arena_free(&all->items[i].arena);
    }
    usp_tracer_destroy(all->tracer);
    usp_free(all);
}

static bool has(const usp_runtimes *all, const usp_runtime_ops *ops) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].ops == ops)
            return true;
    return false;
}

void usp_runtimes_consider(usp_runtimes *all, const usp_module_info *module, usp_image_file *file) {
    if (!all || !file || !file->image.details || file->image.arch != all->space->arch)
        return;
    for (size_t i = 0; i < USP_COUNT(known); i++) {
        bool is_named = is_named_for(known[i], module->name);
        /* A program may have a runtime linked into it. */
        if (has(all, known[i]) || !(is_named || file->image.entry || !known[i]->module_names))
            continue;
        usp_runtime found = {known[i], file, module->name, .bias = module->base - file->image.base,
                             .owns_binary = is_named};
        if (known[i]->recognise(&found, is_named)) {
            found.module_name = NULL;
            usp_image_file_retain(file);
            all->items[all->count++] = found;
        } else {
            usp_arena_free(&found.arena);
        }
    }
}

void usp_runtimes_find(usp_runtimes *all, usp_module *program) {
    enum { MOST_LOADED = 16 };
    usp_module *module;
    unsigned loaded = 0;
    for (uint64_t next = 0;
         loaded < MOST_LOADED && (module = usp_space_next_module(all->space, next));) {
        bool is_likely = program ? module == program : !next;
        for (size_t i = 0; i < USP_COUNT(known); i++)
            is_likely |= is_named_for(known[i], module->info.name);
        if (is_likely && module->info.format != USP_FORMAT_RUNTIME) {
            usp_runtimes_consider(all, &module->info, usp_module_load_part(module, USP_FILE_IMAGE));
            loaded++;
        }
        next = module->info.base + 1;
        usp_module_release(module);
    }
}

/* A JIT goes before an interpreter that is in the same process. */
static bool find_rule(usp_runtimes *all, usp_query query, usp_rule *rule) {
    usp_runtime *best = NULL;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].ops->find_rule && (!best || best->ops->read_frames))
            best = &all->items[i];
    return best ? best->ops->find_rule(best, all, query, rule)
                : usp_trace_to_return(all, query, rule);
}

static bool analyse_generated(void *context, usp_query query, usp_answer *answer) {
    usp_runtimes *all = context;
    usp_mutex_lock(&all->lock);
    bool is_found = find_rule(all, query, &answer->rule);
    usp_mutex_unlock(&all->lock);
    answer->rule.flags |= USP_RULE_DERIVED;
    answer->function = (usp_range){0};
    answer->row_start = answer->row_end = 0;
    answer->cfa_from_sp = (usp_location){0};
    return is_found;
}

void usp_runtimes_serve_walks(usp_runtimes *all) {
    all->space->analyse_generated = analyse_generated;
    all->space->generated_context = all;
}

usp_runtime *usp_runtimes_interpreter(usp_runtimes *all) {
    for (size_t i = 0; all && i < all->count; i++)
        if (all->items[i].ops->read_frames)
            return &all->items[i];
    return NULL;
}

usp_runtime *usp_runtimes_switcher(usp_runtimes *all) {
    for (size_t i = 0; all && i < all->count; i++)
        if (all->items[i].ops->switches_stacks)
            return &all->items[i];
    return NULL;
}

uint64_t usp_runtime_export(const usp_runtime *runtime, const char *name, uint64_t *size) {
    const usp_image *image = &runtime->file->image;
    if (image->format != USP_FORMAT_ELF)
        return 0;
    usp_elf_symbols symbols = usp_elf_dynamic_symbols(image);
    if (!symbols.count) /* A program that is linked statically exports nothing. */
        symbols = usp_elf_section_symbols(usp_image_elf(image));
    for (size_t i = 0; i < symbols.count; i++) {
        usp_elf_symbol symbol = usp_elf_symbol_at(&symbols, i);
        if (!symbol.section || strcmp(symbol.name, name) != 0)
            continue;
        if (size)
            *size = symbol.size;
        return symbol.address;
    }
    return 0;
}
