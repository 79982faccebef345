#include "targets/perf/kernel.h"

#include "base/sorted.h"
#include "base/stream.h"
#include "base/text.h"
#include "formats/elf/elf.h"

static bool is_running(const usp_kernel *kernel) {
    usp_input notes;
    if (!*kernel->build_id || usp_input_open(&notes, "/sys/kernel/notes", NULL) != USP_OK)
        return !*kernel->build_id;
    char id[USP_ID_CAPACITY];
    usp_text text = usp_text_in(id, sizeof id);
    usp_text_add_hex(&text, usp_elf_build_id_in(usp_input_peek(&notes, 4096), 4), false);
    usp_input_close(&notes);
    return strcmp(id, kernel->build_id) == 0;
}

/* strtoull would take a tenth of the time that the kernel takes to write the list. */
static uint64_t read_address(char **text) {
    uint64_t address = 0;
    for (; **text >= '0'; ++*text)
        address = address << 4 | (uint64_t)(**text % 16 + (**text > '9' ? 9 : 0));
    return address;
}

/* A line is: address type name [module] */
static bool add_symbol(usp_kernel *kernel, char *line) {
    uint64_t address = read_address(&line);
    if (!address || strlen(line) < 4)
        return true;
    bool is_code = strchr("tTwW", line[1]);
    char *name = line + 3;
    name[strcspn(name, "\t")] = 0;
    if (kernel->anchor_address && strcmp(name, kernel->anchor) == 0)
        kernel->shift = address - kernel->anchor_address;
    usp_kernel_symbol symbol = {address, is_code ? usp_arena_string(&kernel->arena, name) : NULL};
    /* Of several names for one address, the last is the one that perf shows too. */
    if (kernel->symbols.count &&
        kernel->symbols.items[kernel->symbols.count - 1].address == address)
        kernel->symbols.count--;
    return usp_vector_push(&kernel->symbols, symbol);
}

void usp_kernel_load(usp_kernel *kernel) {
    usp_input list;
    kernel->is_loaded = true;
    if (!is_running(kernel) || usp_input_open(&list, "/proc/kallsyms", NULL) != USP_OK) {
        kernel->problem = "it was recorded under another kernel than the one that runs here";
        return;
    }
    for (char *line; (line = usp_input_line(&list)) && add_symbol(kernel, line);) {
    }
    usp_input_close(&list);
    usp_sort_by_key(kernel->symbols.items, kernel->symbols.count, sizeof(usp_kernel_symbol));
    if (!kernel->symbols.count)
        kernel->problem = "/proc/kallsyms hides addresses; see the sysctl kernel.kptr_restrict";
}

const char *usp_kernel_frame_name(usp_kernel *kernel, const usp_sample_frame *frame) {
    enum { LARGEST_FUNCTION = 1 << 20 };
    if (!kernel->is_loaded)
        usp_kernel_load(kernel);
    const usp_kernel_symbol *all = kernel->symbols.items;
    uint64_t address = frame->offset - (frame->flags & USP_FRAME_AFTER_CALL) + kernel->shift;
    size_t count = usp_count_up_to(all, kernel->symbols.count, sizeof *all, address);
    return count && address - all[count - 1].address < LARGEST_FUNCTION ? all[count - 1].name
                                                                        : NULL;
}

void usp_kernel_free(usp_kernel *kernel) {
    usp_free(kernel->symbols.items);
    usp_arena_free(&kernel->arena);
}
