/* For each NAME and NUMBER, loads ./NAME.so, calls NAME(NUMBER), and unloads it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    for (int i = 1; i + 1 < count; i += 2) {
        char path[64];
        (void)snprintf(path, sizeof path, "./%s.so", words[i]);
        void *library = dlopen(path, RTLD_NOW);
        if (!library)
            return 1;
        ((char *(*)(long))dlsym(library, words[i]))(strtol(words[i + 1], NULL, 10));
        dlclose(library);
    }
    return 0;
}
