/* Naming frames and printing their names. */
#ifndef CLI_NAMES_H
#define CLI_NAMES_H

#include "search.h"

/* --no-symbols. */
extern const option name_options[];

/* Acts on those and on the search options, and points `target`, unless it is NULL, at the finder.
 * Reports its own failure. */
bool start_names(usp_target_options *target);
void finish_names(void);

/* NULL with --no-symbols. */
usp_symbolizer *names_symbolizer(void);

enum { MOST_TAIL_CALLS = 8 };

typedef struct frame_names {
    usp_module *module;
    size_t count;
    usp_symbol symbols[USP_MAX_SYMBOLS];
    size_t tail_call_count;
    usp_symbol tail_calls[MOST_TAIL_CALLS];
} frame_names;

/* `module` may be NULL. */
void name_frame(frame_names *names, usp_module *module, const usp_frame *frame);

/* Also fills in `frame`. The other tool's name serves where the module's symbols have no better. */
void name_listed_frame(frame_names *names, const usp_listed_frame *listed, usp_frame *frame);

/* Adds what ran between a named frame and the next one out. */
void name_tail_calls(frame_names *names, usp_space *space, const usp_frame *frame,
                     const usp_frame *caller);

/* Adds to the open object. */
void print_names_json(const frame_names *names);

/* Ends the current line with the innermost name, and gives each other one a line that is indented
 * by `indent` columns. The last line is left open. */
void print_names_text(const frame_names *names, int indent);

/* Adds the state of a module's symbols to its open object. */
void print_module_symbols_json(usp_module *module);

/* Says on standard error which names are missing for a reason that the user can mend; with
 * --explain, where the module's names came from in any case. */
void report_module_symbols(usp_module *module);

/* The same for a module of a recording or one given by id, for which it is news too that no file
 * was found, or that none can be checked. */
void report_named_module(usp_module *module);

/* The same for a module that a text names without an id. */
void report_unchecked_module(usp_module *module);

/* Whether a module's symbols have been shown to lack names because a file changed under us. */
bool has_file_changed(void);

/* Lets go of a target's modules, and of all names given out. Parsed files are kept for the next
 * target only if they `are_sound`. */
void forget_modules(bool are_sound);

#endif
