/* unspool symbolize: names for the addresses in a list, or in any pasted text. */
#include "binary.h"
#include "console.h"
#include "held_lines.h"
#include "json.h"
#include "listed_modules.h"
#include "names.h"
#include "output.h"
#include "pasted_modules.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    usp_module *binary; /* NULL if none was named. */
    const char *load_text;
    uint64_t load_address;
    bool are_return_addresses;
    bool is_dialogue; /* Whoever writes to a pipe may be waiting for the answer. */
    bool is_from_input;
    bool has_other_text;           /* So the input is no list of addresses. */
    bool is_interrupted;           /* The line before was gdb's for a signal frame. */
    const usp_module *last_module; /* Of the frame on the line before, or NULL. */
    usp_status last_return;        /* What usp_module_check_return said of it. */
    held_lines held;
    bool has_told_of_offsets, has_told_of_range, has_told_of_calls;
    int status;
} session;

static void tell_once(bool *has_told, const char *advice, uint64_t address, const char *name) {
    char message[512];
    (void)snprintf(message, sizeof message, "0x%" PRIx64 " is outside %.200s, %s", address, name,
                   advice);
    if (!*has_told)
        report_error(message);
    *has_told = true;
}

/* The offset from the module's base that a frame means. False if that cannot be told. */
static bool find_offset(session *self, const usp_pasted_frame *frame, const pasted_module *place,
                        const usp_module_info *info, uint64_t *offset) {
    if (*frame->symbol) {
        bool is_known =
            usp_symbolize_name(names_symbolizer(), place->module, frame->symbol, offset) == USP_OK;
        *offset += frame->offset;
        return is_known;
    }
    if (frame->mapping_length) {
        bool is_known = place->file && usp_module_find_mapping(place->file, frame->mapping_length,
                                                               offset) == USP_OK;
        *offset += frame->address - frame->mapping_start;
        return is_known;
    }
    if (frame->flags & USP_PASTED_OFFSET) {
        bool is_linked = (frame->flags & USP_PASTED_LINKED) || frame->offset >= info->length;
        *offset =
            frame->offset - (is_linked && frame->offset >= place->link_base ? place->link_base : 0);
        return true;
    }
    bool is_loaded = self->load_text && place->module == self->binary;
    *offset = frame->address - (is_loaded ? self->load_address : place->link_base);
    if (*offset <= info->length)
        return true;
    if (!is_loaded && frame->address < info->length && !*frame->module) {
        tell_once(&self->has_told_of_offsets,
                  "so such addresses are taken as offsets from its base (RVAs)", frame->address,
                  info->name);
        *offset = frame->address;
        return true;
    }
    tell_once(&self->has_told_of_range,
              is_loaded ? "as loaded at --load-address"
                        : "as it was linked; for an address from a running process, give the "
                          "module's base there with --load-address",
              frame->address, info->name);
    return false;
}

/* 2024 and "added" are numbers in hex too. An address has 0x, a backtick or leading zeros. */
static bool may_be_word(const char *line, const usp_pasted_frame *frame) {
    enum { PADDED = 8 };
    line += strspn(line, " \t");
    return frame->flags == (USP_PASTED_ALONE | USP_PASTED_ADDRESS) && !strpbrk(line, "xX`") &&
           !(*line == '0' && strlen(line) >= PADDED);
}

/* Without an id, a missing call is the only sign of another build. But none precedes the place that
 * a signal interrupted, which is listed after the system's trampoline. */
static bool fits_file(session *self, const usp_pasted_frame *pasted, const pasted_module *place,
                      uint64_t offset, bool *is_after_call) {
    usp_status found =
        place->file && *is_after_call ? usp_module_check_return(place->file, offset) : USP_OK;
    bool may_follow_signal =
        self->last_module && self->last_return != USP_OK &&
        (self->last_return == USP_ERROR_NOT_FOUND || self->last_module != place->module);
    self->last_return = place->file ? found : USP_ERROR_NOT_FOUND;
    if (found != USP_ERROR_MISMATCH)
        return true;
    if (may_follow_signal) {
        *is_after_call = false;
        self->last_return = USP_OK;
        return true;
    }
    if (*pasted->id || place->module == self->binary) {
        self->last_return = USP_OK;
        return true;
    }
    char message[512];
    (void)snprintf(message, sizeof message,
                   "no call precedes %.300s+0x%" PRIx64
                   ", so the file is of another build; such frames get no name",
                   pasted->module, offset);
    if (!self->has_told_of_calls)
        report_error(message);
    self->has_told_of_calls = true;
    return false;
}

static void print_frame(session *self, const char *line, const usp_pasted_frame *pasted,
                        const pasted_module *place) {
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(place->module, &info);
    uint64_t offset = 0;
    bool is_alone = (pasted->flags & USP_PASTED_ALONE) && (!*pasted->module || place->is_by_id);
    bool is_after_call = self->are_return_addresses || (pasted->flags & USP_PASTED_AFTER_CALL);
    bool is_inside =
        find_offset(self, pasted, place, &info, &offset) && offset - is_after_call < info.length;
    if (!is_inside)
        self->last_return = USP_ERROR_NOT_FOUND;
    bool is_named = is_inside && fits_file(self, pasted, place, offset, &is_after_call);
    usp_frame frame = {.pc = info.base + offset, .flags = is_after_call ? USP_FRAME_AFTER_CALL : 0};
    frame_names names;
    name_frame(&names, is_named ? place->module : NULL, &frame);
    uint64_t pc = pasted->flags & USP_PASTED_ADDRESS ? pasted->address : frame.pc;
    if (!wants_json()) {
        enum { INDENT = 8 };
        is_alone &= names.count || !self->is_from_input || !may_be_word(line, pasted);
        int indent = is_alone ? printf("0x%" PRIx64, pc) + 2 : INDENT;
        print_line_of_text(is_alone ? "" : line);
        print_names_text(&names, indent);
        puts(names.count || (!is_alone && self->is_from_input) ? "" : "  ??");
        return;
    }
    json_open(NULL, '{');
    if (is_inside || (pasted->flags & (USP_PASTED_ADDRESS | USP_PASTED_ALONE)))
        json_hex("pc", pc);
    if (is_inside) {
        json_string("module", info.name);
        json_hex("offset", offset);
    }
    print_names_json(&names);
    bool is_word = !names.count && self->has_other_text && may_be_word(line, pasted);
    json_string("text", is_alone && !is_word ? NULL : line);
    json_close('}');
}

static void refuse(session *self, const char *word) {
    char message[512];
    (void)snprintf(message, sizeof message, "'%.200s' is not %s", word,
                   self->binary ? "an address in hex"
                                : "MODULE+OFFSET or [NAME/]ID+OFFSET, and no binary is named");
    self->status = EXIT_FAILED;
    if (!wants_json()) {
        report_error(message);
        return;
    }
    json_open(NULL, '{');
    json_string("error", message);
    json_close('}');
}

static void pass_through(const char *line) {
    if (!wants_json()) {
        print_line_of_text(line);
        putchar('\n');
    } else if (line[strspn(line, " \t")]) {
        json_open(NULL, '{');
        json_string("text", line);
        json_close('}');
    }
}

static bool is_meant_as_address(const char *line) {
    line += strspn(line, " \t");
    return strncmp(line, "0x", 2) == 0 && !line[2 + strspn(line + 2, "0123456789abcdefABCDEF`")];
}

/* In the tree of `sample`, a line is a caller's if the next is further right. */
static bool has_callee(const char *line, const char *next) {
    static const char branches[] = " +!:|";
    return strstr(line, " load address 0x") && strstr(next, " [0x") &&
           strspn(next, branches) > strspn(line, branches);
}

static void print_text(void *context, const char *text, const char *next) {
    session *self = context;
    usp_pasted_frame frame;
    frame.size = sizeof frame;
    usp_parse_pasted(text, &frame);
    if (self->has_other_text && !wants_json() && may_be_word(text, &frame))
        frame.flags = 0;
    if (frame.flags && has_callee(text, next))
        frame.flags |= USP_PASTED_AFTER_CALL;
    if (self->is_interrupted)
        frame.flags &= ~(uint32_t)USP_PASTED_AFTER_CALL;
    self->is_interrupted = strstr(text, "<signal handler called>");
    widen_module_path(text, &frame);
    pasted_module place = {0};
    if (frame.flags && complete_from_list(&frame))
        place = module_of_frame(&frame, self->binary);
    if (place.module) {
        print_frame(self, text, &frame, &place);
    } else if (!self->is_from_input ||
               ((self->binary || !self->has_other_text) && is_meant_as_address(text))) {
        refuse(self, text);
    } else {
        self->has_other_text |= text[strspn(text, " \t")] != 0;
        pass_through(text);
    }
    self->last_module = frame.flags & USP_PASTED_ALONE ? NULL : place.module;
}

static usp_status take_line(void *context, const char *line, usp_error *error) {
    (void)error;
    session *self = context;
    offer_line(&self->held, line);
    if (self->is_dialogue)
        (void)fflush(stdout);
    return USP_OK;
}

static void print_lines(session *self) {
    usp_error error;
    self->is_dialogue = ftell(stdin) < 0;
    self->is_from_input = true;
    self->held = (held_lines){.visit = print_text, .context = self};
    usp_status status = usp_read_pasted("-", take_line, self, &error);
    release_lines(&self->held);
    forget_module_list();
    if (status != USP_OK) {
        report_error(error.message);
        self->status = EXIT_FAILED;
    }
}

/* A file's name can look like a frame too. */
static bool names_binary(const char *word) {
    usp_pasted_frame frame = {.size = sizeof frame};
    usp_parse_pasted(word, &frame);
    return !*frame.module || kind_of_path(word) != PATH_ABSENT;
}

static void read_load_address(const command *self, session *state, bool has_binary) {
    usp_pasted_frame frame = {.size = sizeof frame};
    usp_parse_pasted(state->load_text, &frame);
    if (frame.flags != (USP_PASTED_ALONE | USP_PASTED_ADDRESS))
        fail_usage(self, "--load-address takes an address in hex, not", state->load_text);
    if (!has_binary)
        fail_usage(self, "--load-address needs a binary", NULL);
    state->load_address = frame.address;
}

static int run_symbolize(const command *self, char **words) {
    session state = {0};
    const option own_options[] = {
        {"--return-addresses", OPTION_FLAG, &state.are_return_addresses, NULL,
         "name the call before each address"},
        {"-l|--load-address", OPTION_TEXT, (void *)&state.load_text, "ADDRESS",
         "where the process had BINARY; addresses are then the process's"},
        {0},
    };
    const option *tables[] = {output_options, own_options, binary_options, search_options, NULL};
    word_list operands;
    parse_options(self, words, tables, &operands);
    if (!operands.count && is_terminal(stdin))
        fail_usage(self, "name a binary, or give text with frames on standard input", NULL);
    size_t first = operands.count && names_binary(operands.items[0]);
    if (state.load_text)
        read_load_address(self, &state, first);
    if (!start_names(NULL))
        state.status = EXIT_USAGE;
    else if (first && !(state.binary = open_binary(operands.items[0])))
        state.status = EXIT_FAILED;
    else if (first == operands.count)
        print_lines(&state);
    else
        for (size_t i = first; i < operands.count; i++)
            print_text(&state, operands.items[i], "");
    if (state.binary)
        report_module_symbols(state.binary);
    usp_module_release(state.binary);
    finish_pasted_modules();
    finish_names();
    return state.status;
}

const command symbolize_command = {
    "symbolize", "[BINARY] [ADDRESS]...", "Print the function, file and line of addresses",
    "An address is in hex, as in the file, or is MODULE+OFFSET. For a module that is not at hand\n"
    "write [NAME/]ID+OFFSET, with a build id, a UUID, or a name and id from a dump, as in\n"
    "app.pdb/GUID1+0x1a2b. Without addresses it reads standard input, names the frames that\n"
    "unspool, glibc, sanitizers, Linux, Android, WinDbg or Apple printed, and passes the rest on.",
    run_symbolize};
