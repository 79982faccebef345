#define _GNU_SOURCE
#include "core.h"

#include <elf.h>
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/procfs.h>
#include <unistd.h>

enum { PAGE = 4096, MAX_MAPPINGS = 256, MAX_DATA_SIZE = 1 << 16 };

typedef struct mapping {
    Elf64_Phdr segment;
    uint64_t file_offset;
    char name[300];
} mapping;

static mapping mappings[MAX_MAPPINGS], *mappings_end;

static FILE *open_proc(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "r");
    if (!file)
        err(1, "%s", path);
    return file;
}

static bool is_file(const mapping *m) {
    return m->name[0] == '/';
}

static uint64_t size_to_keep(const mapping *m, uint64_t sp) {
    uint64_t size = m->segment.p_memsz;
    bool is_stack = sp - m->segment.p_vaddr < size;
    bool is_data = (m->segment.p_flags & (PF_R | PF_X)) == PF_R;
    if (is_stack || !strcmp(m->name, "[vdso]") || (is_data && size <= MAX_DATA_SIZE))
        return size;
    return is_file(m) && m->file_offset == 0 ? PAGE : 0;
}

static void read_mappings(pid_t pid, uint64_t sp) {
    FILE *maps = open_proc(pid, "maps");
    char line[600], access[5];
    for (mappings_end = mappings; fgets(line, sizeof line, maps);) {
        mapping m = {.segment = {.p_type = PT_LOAD, .p_align = PAGE}};
        uint64_t end;
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %299[^\n]",
                   &m.segment.p_vaddr, &end, access, &m.file_offset, m.name) < 4)
            errx(1, "cannot parse the mapping %s", line);
        if (!strncmp(m.name, "[vsyscall", 9) || !strncmp(m.name, "[vvar", 5))
            continue; /* These cannot be read. */
        m.segment.p_flags =
            (access[0] == 'r') * PF_R | (access[1] == 'w') * PF_W | (access[2] == 'x') * PF_X;
        m.segment.p_memsz = end - m.segment.p_vaddr;
        m.segment.p_filesz = size_to_keep(&m, sp);
        if (mappings_end == mappings + MAX_MAPPINGS)
            errx(1, "the program has more than %d mappings", MAX_MAPPINGS);
        *mappings_end++ = m;
    }
    fclose(maps);
}

/* Returns the new position. */
static long align(FILE *out, long alignment) {
    while (ftell(out) % alignment)
        fputc(0, out);
    return ftell(out);
}

static void put_note(FILE *out, Elf64_Word type, const void *data, size_t size) {
    fwrite(&(Elf64_Nhdr){sizeof "CORE", (Elf64_Word)size, type}, sizeof(Elf64_Nhdr), 1, out);
    fwrite("CORE", sizeof "CORE", 1, out);
    align(out, 4);
    fwrite(data, size, 1, out);
    align(out, 4);
}

static void put_file_note(FILE *out) {
    static uint64_t note[2 + MAX_MAPPINGS * sizeof(mapping) / sizeof(uint64_t)];
    uint64_t *word = note + 2;
    for (const mapping *m = mappings; m < mappings_end; m++) {
        if (!is_file(m))
            continue;
        *word++ = m->segment.p_vaddr;
        *word++ = m->segment.p_vaddr + m->segment.p_memsz;
        *word++ = m->file_offset / PAGE;
    }
    note[0] = (uint64_t)(word - (note + 2)) / 3;
    note[1] = PAGE;
    char *name = (char *)word;
    for (const mapping *m = mappings; m < mappings_end; m++)
        if (is_file(m))
            name = stpcpy(name, m->name) + 1;
    put_note(out, NT_FILE, note, (size_t)(name - (char *)note));
}

static void put_notes(FILE *out, pid_t pid, const struct user_regs_struct *registers) {
    prstatus_t status = {.pr_info.si_signo = SIGTRAP, .pr_cursig = SIGTRAP, .pr_pid = pid};
    memcpy(status.pr_reg, registers, sizeof status.pr_reg);
    put_note(out, NT_PRSTATUS, &status, sizeof status);
    put_note(out, NT_PRPSINFO, &(prpsinfo_t){.pr_pid = pid}, sizeof(prpsinfo_t));

    char vector[PAGE];
    FILE *auxv = open_proc(pid, "auxv");
    put_note(out, NT_AUXV, vector, fread(vector, 1, sizeof vector, auxv));
    fclose(auxv);
    put_file_note(out);
}

static void put_memory(FILE *out, int memory, Elf64_Phdr *segment) {
    segment->p_offset = (Elf64_Off)align(out, PAGE);
    for (uint64_t at = 0; at < segment->p_filesz; at += PAGE) {
        char page[PAGE];
        if (pread(memory, page, PAGE, (off_t)(segment->p_vaddr + at)) != PAGE)
            memset(page, 0, PAGE);
        fwrite(page, PAGE, 1, out);
    }
}

void write_core(const char *path, pid_t pid, int memory, const struct user_regs_struct *registers) {
    FILE *out = fopen(path, "w");
    if (!out)
        err(1, "%s", path);
    read_mappings(pid, registers->rsp);
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (Elf64_Half)(1 + (mappings_end - mappings)),
    };
    Elf64_Phdr notes = {.p_type = PT_NOTE, .p_align = 4};
    notes.p_offset = sizeof header + header.e_phnum * sizeof notes;

    fseek(out, (long)notes.p_offset, SEEK_SET);
    put_notes(out, pid, registers);
    notes.p_filesz = (Elf64_Off)ftell(out) - notes.p_offset;
    for (mapping *m = mappings; m < mappings_end; m++)
        put_memory(out, memory, &m->segment);

    fseek(out, 0, SEEK_SET);
    fwrite(&header, sizeof header, 1, out);
    fwrite(&notes, sizeof notes, 1, out);
    for (const mapping *m = mappings; m < mappings_end; m++)
        fwrite(&m->segment, sizeof m->segment, 1, out);
    if (ferror(out) || fclose(out))
        err(1, "%s", path);
}
