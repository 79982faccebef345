/* unspool symbolize: names for addresses in a binary, or for offsets in modules given by id. */
#include "binary.h"
#include "console.h"
#include "json.h"
#include "module_id.h"
#include "names.h"
#include "output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_CAPACITY = 1024 };

typedef struct declared_module {
    struct declared_module *next;
    usp_module *module;
    char text[];
} declared_module;

typedef struct {
    usp_module *binary; /* NULL if none was named. */
    declared_module *declared;
    bool are_return_addresses;
    int status;
} session;

static usp_module *module_for(session *self, const char *text) {
    for (const declared_module *known = self->declared; known; known = known->next)
        if (strcmp(known->text, text) == 0)
            return known->module;
    size_t size = strlen(text) + 1;
    declared_module *added = malloc(sizeof *added + size);
    if (!added || !(added->module = declare_module(text))) {
        free(added);
        return NULL;
    }
    memcpy(added->text, text, size);
    added->next = self->declared;
    self->declared = added;
    return added->module;
}

static void print_address(const session *self, usp_module *module, uint64_t address) {
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    usp_frame frame = {.pc = address,
                       .flags = self->are_return_addresses ? USP_FRAME_AFTER_CALL : 0};
    frame_names names;
    name_frame(&names, module, &frame);
    if (!wants_json()) {
        int width = printf("0x%" PRIx64, address);
        print_names_text(&names, width + 2);
        puts(names.count ? "" : "  ??");
        return;
    }
    json_open(NULL, '{');
    json_hex("pc", address);
    if (address - frame.flags - info.base < info.length) {
        json_string("module", info.name);
        json_hex("offset", address - info.base);
    }
    print_names_json(&names);
    json_close('}');
}

static void refuse(session *self, const char *word) {
    char message[LINE_CAPACITY];
    (void)snprintf(message, sizeof message, "'%.200s' is not %s", word,
                   self->binary ? "an address in hex" : "[NAME/]ID+OFFSET, and no binary is named");
    self->status = EXIT_FAILED;
    if (!wants_json()) {
        report_error(message);
        return;
    }
    json_open(NULL, '{');
    json_string("error", message);
    json_close('}');
}

static void print_word(session *self, const char *word) {
    const char *plus = strrchr(word, '+');
    usp_module *module = self->binary;
    uint64_t address;
    if (plus) {
        char identity[LINE_CAPACITY];
        (void)snprintf(identity, sizeof identity, "%.*s", (int)(plus - word), word);
        module = module_for(self, identity);
    }
    if (module && parse_number(plus ? plus + 1 : word, 16, &address))
        print_address(self, module, address);
    else
        refuse(self, word);
}

static void print_lines(session *self) {
    static const char blanks[] = " \t\r\n";
    /* Whoever writes to a pipe may be waiting for the answer. */
    bool is_dialogue = ftell(stdin) < 0;
    char line[LINE_CAPACITY];
    for (bool is_first = true; fgets(line, sizeof line, stdin); is_first = false) {
        size_t length = strlen(line);
        bool is_cut = length == sizeof line - 1 && line[length - 1] != '\n';
        for (int next = 0; is_cut && next != '\n' && next != EOF;)
            next = getchar();
        while (length && strchr(blanks, line[length - 1]))
            line[--length] = '\0';
        const char *word = line + (is_first && strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        word += strspn(word, blanks);
        if (is_cut)
            refuse(self, word);
        else if (*word)
            print_word(self, word);
        if (is_dialogue)
            (void)fflush(stdout);
    }
}

/* A file's name can have a plus too, as libstdc++ does. */
static bool names_binary(const char *word) {
    const char *plus = strrchr(word, '+');
    uint64_t offset;
    return !plus || !parse_number(plus + 1, 16, &offset) || kind_of_path(word) != PATH_ABSENT;
}

static void finish(session *self) {
    if (self->binary)
        report_module_symbols(self->binary);
    usp_module_release(self->binary);
    for (declared_module *next; self->declared; self->declared = next) {
        next = self->declared->next;
        report_named_module(self->declared->module);
        usp_module_release(self->declared->module);
        free(self->declared);
    }
    finish_names();
}

static int run_symbolize(const command *self, char **words) {
    session state = {0};
    const option own_options[] = {
        {"--return-addresses", OPTION_FLAG, &state.are_return_addresses, NULL,
         "name the call before each address"},
        {0},
    };
    const option *tables[] = {output_options, own_options, binary_options, search_options, NULL};
    word_list operands;
    parse_options(self, words, tables, &operands);
    if (!operands.count && is_terminal(stdin))
        fail_usage(self, "name a binary, or give ids and offsets", NULL);
    size_t first = operands.count && names_binary(operands.items[0]);
    if (!start_names(NULL))
        state.status = EXIT_USAGE;
    else if (first && !(state.binary = open_binary(operands.items[0])))
        state.status = EXIT_FAILED;
    else if (first == operands.count)
        print_lines(&state);
    else
        for (size_t i = first; i < operands.count; i++)
            print_word(&state, operands.items[i]);
    finish(&state);
    return state.status;
}

const command symbolize_command = {
    "symbolize", "[BINARY] [ADDRESS]...", "Print the function, file and line of addresses",
    "Addresses are in hex, as in the file, and without any they are read from standard input,\n"
    "one a line. For a module that is not at hand write [NAME/]ID+OFFSET, with a build id,\n"
    "a UUID, or a name and id from a dump, as in app.pdb/GUID1+0x1a2b.",
    run_symbolize};
