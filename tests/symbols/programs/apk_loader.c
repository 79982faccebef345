/* apk_loader ARCHIVE OFFSET OFFSET: maps two libraries from one file and waits inside both. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

typedef int (*entry_point)(int (*next)(void));
static entry_point second;

static entry_point load(int archive, off_t offset) {
    const Elf64_Ehdr *header = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, archive, offset);
    const Elf64_Phdr *segment = (const void *)((const char *)header + header->e_phoff);
    char *base = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < header->e_phnum; i++, segment++) {
        size_t slack = segment->p_vaddr % 4096;
        if (segment->p_type == PT_LOAD)
            mmap(base + segment->p_vaddr - slack, segment->p_filesz + slack,
                 PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED,
                 archive, offset + (off_t)(segment->p_offset - slack));
    }
    entry_point entry = (entry_point)(base + header->e_entry);
    munmap((void *)header, 4096);
    return entry;
}

static int wait_for_input(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    return getchar();
}

static int enter_second(void) {
    return second(wait_for_input) + 1;
}

int main(int count, char **words) {
    int archive = open(words[1], O_RDONLY);
    second = load(archive, atol(words[3]));
    return load(archive, atol(words[2]))(enter_second) + count;
}
