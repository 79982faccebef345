/* analysis BINARY: deriving rules for all of its code, beside decoding that code once. */
#include "measure.h"

#include <capstone/capstone.h>
#include <fcntl.h>
#include <libelf.h>
#include <unistd.h>
#include <unspool/unspool.h>

static int32_t ignore_row(void *context, const usp_rule_row *row) {
    (void)context, (void)row;
    return 0;
}

/* Asking for one address analyses its whole function, without the cost of printing every rule. */
static double analyse(const char *path, const Elf64_Shdr *text) {
    enum { STRIDE = 256 };
    usp_module *module;
    usp_set_image_cache_limit(0);
    double start = now_ns();
    require(usp_module_open(path, 0, &module, NULL) == USP_OK, "the binary opens");
    for (uint64_t at = text->sh_addr; at < text->sh_addr + text->sh_size; at += STRIDE)
        usp_module_each_rule(module, at, at + 1, USP_WALK_NO_TABLES, ignore_row, NULL, NULL);
    usp_module_release(module);
    return now_ns() - start;
}

static double decode(const uint8_t *code, size_t size, size_t *count) {
    csh handle;
    uint64_t address = 0;
    double start = now_ns();
    cs_open(CS_ARCH_X86, CS_MODE_64, &handle);
    cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
    cs_insn *instruction = cs_malloc(handle);
    for (*count = 0; size; ++*count)
        if (!cs_disasm_iter(handle, &code, &size, &address, instruction))
            code++, size--;
    cs_free(instruction, 1);
    cs_close(&handle);
    return now_ns() - start;
}

int main(int count, char **words) {
    require(count == 2 && elf_version(EV_CURRENT), "one binary is named");
    int file = open(words[1], O_RDONLY);
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    const Elf64_Shdr *text = NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if ((header->sh_flags & SHF_EXECINSTR) && (!text || header->sh_size > text->sh_size))
            text = header;
    }
    if (!text)
        return 1;
    series results[] = {{.name = "capstone, once with details"}, {.name = "unspool's analysis"}};
    for (int round = 0; round < ROUNDS; round++) {
        size_t instructions;
        double spent = decode((const uint8_t *)elf_rawfile(elf, NULL) + text->sh_offset,
                              text->sh_size, &instructions);
        results[0].times[round] = spent / (double)instructions;
        results[1].times[round] = analyse(words[1], text) / (double)instructions;
    }
    print_results("Analysing all of a library's code", "ns an instr.", results, 2);
    elf_end(elf);
    close(file);
    return 0;
}
