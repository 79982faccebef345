#include "targets/linux/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    char text[PATH_MAX + 64];
} proc_path;

static const char *path_of(proc_path *path, uint32_t pid, const char *name) {
    (void)snprintf(path->text, sizeof path->text, "/proc/%" PRIu32 "/%s", pid, name);
    return path->text;
}

/* A line is: start-end perms offset major:minor inode path */
static bool parse_mapping(char *line, usp_file_mapping *mapping) {
    *mapping = (usp_file_mapping){.start = strtoull(line, &line, 16)};
    if (*line != '-')
        return false;
    mapping->end = strtoull(line + 1, &line, 16);
    if (strnlen(line, 6) < 6)
        return false;
    mapping->is_readable = line[1] == 'r';
    mapping->is_writable = line[2] == 'w';
    mapping->protection =
        line[3] == 'x' ? USP_PROTECTION_EXECUTABLE : USP_PROTECTION_NOT_EXECUTABLE;
    mapping->offset = strtoull(line + 5, &line, 16);
    line += strspn(line, " ");
    mapping->inode = strtoull(line + strcspn(line, " "), &line, 10);
    line += strspn(line, " ");
    line[strcspn(line, "\n")] = 0;
    mapping->path = line;
    return true;
}

int usp_proc_mappings(uint32_t pid, usp_arena *arena, usp_file_mappings *mappings) {
    proc_path path;
    FILE *maps = fopen(path_of(&path, pid, "maps"), "re");
    if (!maps)
        return errno;
    int problem = 0;
    usp_file_mapping mapping;
    for (char line[PATH_MAX + 256]; !problem && fgets(line, sizeof line, maps);) {
        if (!parse_mapping(line, &mapping))
            continue;
        mapping.path = usp_arena_string(arena, mapping.path);
        if (!mapping.path || !usp_vector_push(mappings, mapping))
            problem = ENOMEM;
    }
    (void)fclose(maps);
    return problem;
}

static int list_ids(const char *folder, usp_thread_ids *ids) {
    DIR *tasks = opendir(folder);
    if (!tasks)
        return errno;
    int problem = 0;
    ids->count = 0;
    for (const struct dirent *task; !problem && (task = readdir(tasks));) {
        uint32_t id = (uint32_t)strtoul(task->d_name, NULL, 10);
        if (id && !usp_vector_push(ids, id))
            problem = ENOMEM;
    }
    closedir(tasks);
    return problem;
}

int usp_proc_threads(uint32_t pid, usp_thread_ids *ids) {
    proc_path path;
    return list_ids(path_of(&path, pid, "task"), ids);
}

int usp_proc_processes(usp_thread_ids *ids) {
    return list_ids("/proc", ids);
}

size_t usp_proc_read(uint32_t thread, const char *name, char *text, size_t capacity) {
    proc_path path;
    int file = open(path_of(&path, thread, name), O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    size = size < 0 ? 0 : size;
    text[size] = 0;
    return (size_t)size;
}

const char *usp_proc_thread_name(uint32_t pid, uint32_t thread, usp_arena *arena) {
    /* Listing the threads has made the kernel set up this path, unlike the shorter one. */
    char file[32], name[80];
    (void)snprintf(file, sizeof file, "task/%" PRIu32 "/comm", thread);
    size_t size = usp_proc_read(pid, file, name, sizeof name);
    return size ? usp_arena_text(arena, name, size - 1) : NULL;
}

/* The fields of a stat file, numbered as in proc(5). */
enum { STATE = 3, PARENT = 4, USER_TIME = 14, SYSTEM_TIME, CHILDREN_USER, CHILDREN_SYSTEM };
typedef struct {
    uint64_t field[CHILDREN_SYSTEM + 1];
} stat_fields;

static stat_fields read_stat(uint32_t thread, const char *file) {
    char facts[512];
    usp_proc_read(thread, file, facts, sizeof facts);
    char *rest = strrchr(facts, ')'); /* A name can hold anything; the fields cannot. */
    stat_fields stat = {.field[STATE] = 'X'};
    if (!rest || strlen(rest) < 5)
        return stat;
    stat.field[STATE] = (uint8_t)rest[2];
    rest += 3;
    for (size_t i = PARENT; i < USP_COUNT(stat.field); i++)
        stat.field[i] = strtoull(rest, &rest, 10);
    return stat;
}

static uint64_t ns_of_ticks(uint64_t ticks) {
    return ticks * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
}

usp_thread_state usp_proc_state(uint32_t thread) {
    /* The shorter path gives totals, which take as long as the process has threads. */
    char file[32];
    (void)snprintf(file, sizeof file, "task/%" PRIu32 "/stat", thread);
    stat_fields stat = read_stat(thread, file);
    return (usp_thread_state){(char)stat.field[STATE],
                              (uint32_t)stat.field[PARENT],
                              {ns_of_ticks(stat.field[USER_TIME] + stat.field[SYSTEM_TIME]),
                               ns_of_ticks(stat.field[SYSTEM_TIME])}};
}

usp_cpu_time usp_proc_exact_time(uint32_t thread, usp_cpu_time used) {
    char schedule[80];
    usp_proc_read(thread, "schedstat", schedule, sizeof schedule);
    used.total_ns = usp_max(used.total_ns, strtoull(schedule, NULL, 10));
    return used;
}

uint64_t usp_proc_total_time(uint32_t pid) {
    stat_fields stat = read_stat(pid, "stat");
    return ns_of_ticks(stat.field[USER_TIME] + stat.field[SYSTEM_TIME] + stat.field[CHILDREN_USER] +
                       stat.field[CHILDREN_SYSTEM]);
}

bool usp_proc_has_exited(uint32_t thread) {
    char activity = usp_proc_state(thread).activity;
    return activity == 'Z' || activity == 'X';
}

uint32_t usp_proc_tracer(uint32_t thread) {
    static const char key[] = "\nTracerPid:";
    char status[1024];
    usp_proc_read(thread, "status", status, sizeof status);
    const char *line = strstr(status, key);
    return line ? (uint32_t)strtoul(line + sizeof key - 1, NULL, 10) : 0;
}

static bool reaches(const char *path, const usp_file_mapping *mapping) {
    usp_file_identity identity;
    return usp_file_identify(path, &identity, NULL) == USP_OK &&
           (!mapping->inode || identity.inode == mapping->inode) && access(path, R_OK) == 0;
}

/* A library that is loaded from a memfd or a deleted file often still has its descriptor. */
static bool find_descriptor(uint32_t pid, const usp_file_mapping *mapping, proc_path *path) {
    usp_thread_ids descriptors = {0};
    bool is_found = false;
    if (mapping->inode && strstr(mapping->path, " (deleted)"))
        list_ids(path_of(path, pid, "fd"), &descriptors);
    for (size_t i = 0; i < descriptors.count && !is_found; i++) {
        char name[32], target[PATH_MAX] = "";
        (void)snprintf(name, sizeof name, "fd/%" PRIu32, descriptors.items[i]);
        is_found = readlink(path_of(path, pid, name), target, sizeof target - 1) > 0 &&
                   strcmp(target, mapping->path) == 0 && reaches(path->text, mapping);
    }
    usp_free(descriptors.items);
    return is_found;
}

const char *usp_proc_mapped_path(uint32_t pid, const usp_file_mapping *mapping, usp_arena *arena) {
    if (mapping->path[0] != '/')
        return NULL;
    proc_path path;
    char name[PATH_MAX + 8];
    /* The plain path is best, since it outlasts the process and has debug files beside it. An
     * inode number means little across namespaces, so it must be the same file in both. */
    usp_file_identity ours, theirs;
    (void)snprintf(name, sizeof name, "root%s", mapping->path);
    if (reaches(path_of(&path, pid, name), mapping)) {
        bool is_shared = usp_file_identify(mapping->path, &ours, NULL) == USP_OK &&
                         usp_file_identify(path.text, &theirs, NULL) == USP_OK &&
                         memcmp(&ours, &theirs, sizeof ours) == 0;
        return usp_arena_string(arena, is_shared ? mapping->path : path.text);
    }
    (void)snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
                   mapping->end);
    /* map_files needs CAP_SYS_ADMIN. */
    if (access(path_of(&path, pid, name), R_OK) == 0 ||
        reaches(path_of(&path, pid, "exe"), mapping) || find_descriptor(pid, mapping, &path))
        return usp_arena_string(arena, path.text);
    return NULL;
}

const char *usp_proc_perf_map(uint32_t pid, usp_arena *arena) {
    char status[4096], path[80];
    usp_proc_read(pid, "status", status, sizeof status);
    char *ids = strstr(status, "\nNSpid:");
    if (!ids)
        return NULL;
    ids[1 + strcspn(ids + 1, "\n")] = 0;
    const char *innermost = strrchr(ids, '\t');
    unsigned long own_pid = innermost ? strtoul(innermost, NULL, 10) : pid;
    (void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/root/tmp/perf-%lu.map", pid, own_pid);
    return own_pid == pid ? NULL : usp_arena_string(arena, path);
}
