/* captured TITLE SAMPLES [FRAMEHOP_LIBRARY]: stack copies of a real program, walked by each peer.
 */
#include "measure.h"
#include "samples.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEEPEST = 512 };

typedef struct {
    const char *name;
    void (*open)(void);
    size_t (*walk)(const sample *taken, uint64_t *pcs);
    void (*close)(void);
} contestant;

static const samples_header *header;
static const sample *samples[MOST_SAMPLES];
static size_t sample_count;

static usp_space *space;
static usp_trail *trail;

static void open_unspool(void) {
    usp_space_create(&(usp_space_options){.size = sizeof(usp_space_options), .cpu = USP_CPU_X86_64},
                     &space, NULL);
    usp_trail_create(0, &trail, NULL);
    for (size_t i = 0; i < header->module_count; i++) {
        usp_module_info info = {.size = sizeof info,
                                .base = header->modules[i].base,
                                .length = header->modules[i].length,
                                .path = header->modules[i].path};
        usp_space_add_module(space, &info, NULL);
    }
}

static size_t walk_unspool(const sample *taken, uint64_t *pcs) {
    usp_walk_options options = {sizeof options,    USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN,
                                taken + 1,         taken->stack_address,
                                taken->stack_size, .trail = trail};
    return usp_walk(space, &taken->registers, &options, pcs, DEEPEST, NULL);
}

static void close_unspool(void) {
    usp_trail_destroy(trail);
    usp_space_destroy(space);
}

typedef struct {
    uint64_t address;
    const void *bytes;
    uint64_t size;
} section;

static struct {
    void *(*create)(void);
    void (*destroy)(void *peer);
    void (*add)(void *peer, const uint64_t *place, const section *sections);
    size_t (*walk)(void *peer, const uint64_t *start, const void *stack, size_t words,
                   uint64_t *pcs, size_t capacity);
    void *peer;
    uint64_t places[MOST_MODULES][3];
    section sections[MOST_MODULES][2];
} framehop;

/* framehop does not read files, so it gets their sections for free. unspool's stay in its cache. */
static void find_sections(size_t index) {
    Elf *elf = elf_begin(open(header->modules[index].path, O_RDONLY), ELF_C_READ_MMAP, NULL);
    size_t names = 0;
    require(elf && elf_getshdrstrndx(elf, &names) == 0, "the modules can be read");
    uint64_t base = header->modules[index].base;
    uint64_t place[] = {base, header->modules[index].length,
                        elf64_getehdr(elf)->e_type == ET_EXEC ? base : 0};
    memcpy(framehop.places[index], place, sizeof place);
    for (Elf_Scn *next = NULL; (next = elf_nextscn(elf, next));) {
        const Elf64_Shdr *found = elf64_getshdr(next);
        const char *name = elf_strptr(elf, names, found->sh_name);
        if (strncmp(name, ".eh_frame", 9) == 0)
            framehop.sections[index][name[9] != 0] = (section){
                found->sh_addr, elf_rawfile(elf, NULL) + found->sh_offset, found->sh_size};
    }
}

static void load_framehop(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    require(library, "framehop loads");
    void *functions[] = {dlsym(library, "framehop_create"), dlsym(library, "framehop_destroy"),
                         dlsym(library, "framehop_add"), dlsym(library, "framehop_walk")};
    memcpy(&framehop, (void *)functions, sizeof functions);
    for (size_t i = 0; i < header->module_count; i++)
        find_sections(i);
}

static void open_framehop(void) {
    framehop.peer = framehop.create();
    for (size_t i = 0; i < header->module_count; i++)
        if (framehop.sections[i][0].bytes && framehop.sections[i][1].bytes)
            framehop.add(framehop.peer, framehop.places[i], framehop.sections[i]);
}

static size_t walk_framehop(const sample *taken, uint64_t *pcs) {
    const uint64_t *value = taken->registers.value;
    uint64_t start[] = {value[USP_X86_64_RIP], value[USP_X86_64_RSP], value[USP_X86_64_RBP],
                        taken->stack_address};
    return framehop.walk(framehop.peer, start, taken + 1, taken->stack_size / 8, pcs, DEEPEST);
}

static void close_framehop(void) {
    framehop.destroy(framehop.peer);
}

static struct {
    Dwfl *session;
    const sample *taken;
    uint64_t *pcs;
    size_t count;
} libdw;

static pid_t next_thread(Dwfl *session, void *context, void **thread) {
    (void)session, (void)context;
    bool is_first = !*thread;
    *thread = &libdw;
    return is_first;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *context) {
    (void)session, (void)context;
    uint64_t offset = address - libdw.taken->stack_address;
    bool is_inside = offset < libdw.taken->stack_size && libdw.taken->stack_size - offset >= 8;
    if (is_inside)
        memcpy(word, (const char *)(libdw.taken + 1) + offset, sizeof *word);
    return is_inside;
}

static bool set_registers(Dwfl_Thread *thread, void *context) {
    (void)context;
    return dwfl_thread_state_registers(thread, 0, USP_X86_64_RIP + 1, libdw.taken->registers.value);
}

static int take_frame(Dwfl_Frame *frame, void *context) {
    (void)context;
    libdw.count += dwfl_frame_pc(frame, &libdw.pcs[libdw.count], NULL);
    return libdw.count < DEEPEST ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void open_libdw(void) {
    static const Dwfl_Callbacks files = {.find_debuginfo = dwfl_build_id_find_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    libdw.session = dwfl_begin(&files);
    for (size_t i = 0; i < header->module_count; i++)
        dwfl_report_elf(libdw.session, "", header->modules[i].path, -1, header->modules[i].base,
                        false);
    dwfl_report_end(libdw.session, NULL, NULL);
    dwfl_attach_state(libdw.session, NULL, 1, &threads, NULL);
}

static size_t walk_libdw(const sample *taken, uint64_t *pcs) {
    libdw.taken = taken;
    libdw.pcs = pcs;
    libdw.count = 0;
    dwfl_getthread_frames(libdw.session, 1, take_frame, NULL);
    return libdw.count;
}

static void close_libdw(void) {
    dwfl_end(libdw.session);
}

/* Only the samples on which all agree are timed. */
static void choose_samples(const contestant *all, size_t count) {
    for (size_t i = 0; i < count; i++)
        all[i].open();
    const sample *taken = (const sample *)(header + 1);
    for (size_t left = header->sample_count; left; left--) {
        uint64_t ours[DEEPEST], theirs[DEEPEST];
        size_t frames = all[0].walk(taken, ours);
        bool agree = frames > 1;
        for (size_t i = 1; i < count; i++)
            agree &= all[i].walk(taken, theirs) == frames &&
                     memcmp(ours, theirs, frames * sizeof *ours) == 0;
        samples[sample_count] = taken;
        sample_count += agree;
        taken = (const sample *)((const char *)(taken + 1) + taken->stack_size);
    }
    for (size_t i = 0; i < count; i++)
        all[i].close();
    require(10 * sample_count > 9 * header->sample_count,
            "the walkers agree on nine samples in ten");
}

static double walk_all(const contestant *who, double start) {
    uint64_t pcs[DEEPEST];
    size_t frames = 0;
    for (size_t i = 0; i < sample_count; i++)
        frames += who->walk(samples[i], pcs);
    return (now_ns() - start) / (double)frames;
}

int main(int count, char **words) {
    require(count >= 3 && elf_version(EV_CURRENT), "a title and a file are named");
    int file = open(words[2], O_RDONLY);
    header = mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE | MAP_POPULATE,
                  file, 0);
    require(header != MAP_FAILED, "the samples can be read");
    const contestant all[] = {
        {"usp_walk", open_unspool, walk_unspool, close_unspool},
        {"libdw", open_libdw, walk_libdw, close_libdw},
        {"framehop", open_framehop, walk_framehop, close_framehop},
    };
    size_t peers = count > 3 ? 3 : 2;
    if (count > 3)
        load_framehop(words[3]);
    choose_samples(all, peers);
    series cold[3], warm[3];
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < peers; i++) {
            cold[i].name = warm[i].name = all[i].name;
            double start = now_ns();
            all[i].open();
            cold[i].times[round] = walk_all(&all[i], start);
            warm[i].times[round] = walk_all(&all[i], now_ns());
            all[i].close();
        }
    }
    char title[200];
    (void)snprintf(title, sizeof title, "Stack copies of %s, warm (all agree on %zu of %zu)",
                   words[1], sample_count, (size_t)header->sample_count);
    print_results(title, "ns a frame", warm, peers);
    print_results("The same, cold", "ns a frame", cold, peers);
    return 0;
}
