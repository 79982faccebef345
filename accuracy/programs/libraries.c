/* Runs through as much of the C, maths and C++ libraries as it cheaply can, the same way each time.
 * It is for CPUs whose programs Debian does not offer. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <complex.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <glob.h>
#include <iconv.h>
#include <locale.h>
#include <math.h>
#include <regex.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>
#include <wordexp.h>

static int compare(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static void match(const char *text) {
    regex_t pattern;
    regmatch_t groups[4];
    glob_t files;
    wordexp_t words;
    if (!regcomp(&pattern, "([a-z]+)[ =]([0-9]{1,3}|x*)\\1?[[:punct:]]",
                 REG_EXTENDED | REG_ICASE)) {
        printf("%d %d\n", regexec(&pattern, text, 4, groups, 0),
               fnmatch("*+([0-9])?", text, FNM_EXTMATCH));
        regfree(&pattern);
    }
    if (!glob("/{et,us}[a-z]", GLOB_BRACE, NULL, &files))
        globfree(&files);
    if (!wordexp("a${X:-b}c $((3*4+1)) 'd e'", &words, WRDE_NOCMD))
        wordfree(&words);
}

static void format(double number) {
    char *text, line[256], word[16];
    wchar_t wide[64];
    size_t size;
    FILE *memory = open_memstream(&text, &size);
    fprintf(memory, "%.20g %a %-8s %#llo %Le\n", number, number, "key", 1ULL << 40, 1e300L);
    fprintf(memory, "%2$s %1$*3$d\n", 7, "other", 5);
    fclose(memory);
    if (sscanf(text, "%lf %*a %15[a-z]", &number, word) == 2)
        swprintf(wide, 64, L"%s %f %ld", word, number, strtol("-0x7f", NULL, 0));
    free(text);
    time_t when = 1700000000;
    struct tm parts = *localtime(&when);
    strftime(line, sizeof line, "%c %G-W%V %Z", &parts);
    strptime(line, "%a %b %d %T %Y", &parts);
    printf("%ls %s %lld\n", wide, line, (long long)mktime(&parts));
    unsigned char address[16];
    inet_pton(AF_INET6, "2001:db8::1:2", address);
    puts(inet_ntop(AF_INET6, address, line, sizeof line));
}

static void convert(void) {
    char in[] = "gr\xc3\xbc\xc3\x9f", out[64], *from = in, *to = out;
    size_t left = sizeof in, room = sizeof out;
    iconv_t converter = iconv_open("UCS-2LE", "UTF-8");
    if (converter != (iconv_t)-1) {
        iconv(converter, &from, &left, &to, &room);
        iconv_close(converter);
    }
}

static void sort(void) {
    char *words[40];
    void *tree = NULL;
    for (int i = 0; i < 40; i++)
        if (asprintf(&words[i], "v%d.%*d", i * 7 % 11, i * 37, i) < 0)
            abort();
    qsort(words, 40, sizeof *words, compare);
    for (int i = 0; i < 40; i++)
        tsearch(&words[i], &tree, compare);
    for (int i = 0; i < 40; i++)
        tdelete(&words[i * 3 % 40], &tree, compare);
    for (int i = 0; i < 40; i++)
        free(realloc(words[i], memmem(words[i], 3, "1.", 2) ? 200000 : 10));
}

static void calculate(double x) {
    printf("%g\n", tgamma(x) + j1(x) + erfc(x) + pow(x, x) + tan(x * 1e22) + asinh(x) +
                       atan2(x, 3) + fmod(x * 1e9, 7) + creal(cpow(x + I, casin(x))) +
                       (double)lgammal(x));
}

static void demangle(void) {
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    char *(*run)(const char *, char *, size_t *, int *) = dlsym(library, "__cxa_demangle");
    if (!library || !run)
        abort();
    puts(run("_ZNSt6vectorISt4pairIPKcPFviEESaIS5_EE17_M_realloc_insertIJRKS5_EEEvN9__gnu_cxx17"
             "__normal_iteratorIPS5_S7_EEDpOT_",
             NULL, NULL, NULL));
    puts(run("_ZZ1fIiEDTplfp_Li1EET_ENKUlRA3_iE_clES3_", NULL, NULL, NULL) ?: "");
}

int main(int argc, char **argv) {
    (void)argv;
    setlocale(LC_ALL, "");
    match("key=12key;");
    format(argc / 3.0);
    convert();
    sort();
    calculate(argc * 2.7);
    demangle();
    return 0;
}
