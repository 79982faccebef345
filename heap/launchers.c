/* A program may start another with an environment of its own making, as `env -i` does. These put
 * the recorder's variables back. They can be called after vfork, and so allocate nothing. */
#include "hooks.h"
#include "session.h"
#include "tally.h"

#include <dlfcn.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

typedef int executor(const char *path, char *const *words, char *const *variables);
typedef int spawner(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                    const posix_spawnattr_t *attributes, char *const *words,
                    char *const *variables);

static struct {
    executor *execve, *execvpe;
    spawner *posix_spawn, *posix_spawnp;
} next;

static const char *own_path;

void bind_launchers(void) {
#define BIND(name) (*(void **)&next.name = dlsym(RTLD_NEXT, #name))
    BIND(execve), BIND(execvpe), BIND(posix_spawn), BIND(posix_spawnp);
    Dl_info info;
    own_path = dladdr(&next, &info) ? info.dli_fname : NULL;
}

typedef struct {
    executor *const *execute; /* Or else: */
    spawner *const *spawn;
    const char *path;
    char *const *words;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
} launch;

static int perform(const launch *call, char *const *variables) {
    return call->execute ? (*call->execute)(call->path, call->words, variables)
                         : (*call->spawn)(call->pid, call->path, call->actions, call->attributes,
                                          call->words, variables);
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static int launch_recorded(const launch *call, char *const *variables) {
    enum { MOST_VARIABLES = 4096, LONGEST_LIST = 8192 };
    static const char preload_name[] = "LD_PRELOAD=", contact_name[] = USP_TALLY_VARIABLE "=";
    bind_hooks();
    const char *contact = contact_for_children(), *others = "";
    size_t count = 0;
    for (const char *value; variables && variables[count]; count++) {
        if ((value = after(variables[count], preload_name)))
            others = value;
        if ((value = after(variables[count], contact_name)) && contact && !after(value, contact))
            contact = NULL; /* Another recorder is starting its command. */
    }
    if (!contact || !own_path || count > MOST_VARIABLES || strlen(others) > LONGEST_LIST)
        return perform(call, variables);

    char *preload = __builtin_alloca(sizeof preload_name + strlen(own_path) + 1 + strlen(others));
    char *end = stpcpy(preload, preload_name);
    if (!after(others, own_path)) /* It must come before another allocator. */
        end = stpcpy(stpcpy(end, own_path), *others ? ":" : "");
    stpcpy(end, others);
    char *announced = __builtin_alloca(sizeof contact_name + strlen(contact) + 1);
    stpcpy(stpcpy(stpcpy(announced, contact_name), contact), USP_TALLY_LAUNCHED);
    char **amended = (char **)__builtin_alloca((count + 3) * sizeof *amended), **out = amended;
    for (size_t i = 0; i < count; i++)
        if (!after(variables[i], preload_name) && !after(variables[i], contact_name))
            *out++ = variables[i];
    out[0] = preload, out[1] = announced, out[2] = NULL;

    note_launches(1);
    int problem = perform(call, amended);
    if (problem)
        note_launches(-1);
    return problem;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT int execve(const char *path, char *const words[], char *const variables[]) {
    return launch_recorded(&(launch){&next.execve, .path = path, words}, variables);
}

EXPORT int execvpe(const char *name, char *const words[], char *const variables[]) {
    return launch_recorded(&(launch){&next.execvpe, .path = name, words}, variables);
}

EXPORT int execv(const char *path, char *const words[]) {
    return execve(path, words, environ);
}

EXPORT int execvp(const char *name, char *const words[]) {
    return execvpe(name, words, environ);
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const words[],
                       char *const variables[]) {
    launch call = {NULL, &next.posix_spawn, path, words, pid, actions, attributes};
    return launch_recorded(&call, variables);
}

EXPORT int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const words[],
                        char *const variables[]) {
    launch call = {NULL, &next.posix_spawnp, name, words, pid, actions, attributes};
    return launch_recorded(&call, variables);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
