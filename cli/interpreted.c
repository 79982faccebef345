#include "interpreted.h"

#include "json.h"
#include "output.h"

#include <inttypes.h>
#include <string.h>

usp_interpreted_stack take_interpreted(usp_interpreted_stack *rest, uint64_t sp, bool is_last) {
    usp_interpreted_stack taken = {.frames = rest->frames};
    while (taken.frame_count < rest->frame_count &&
           (is_last || rest->frames[taken.frame_count].native_sp == sp))
        taken.frame_count++;
    if (taken.frame_count)
        rest->frames += taken.frame_count;
    rest->frame_count -= taken.frame_count;
    return taken;
}

static void print_json(const usp_interpreted_frame *frame) {
    json_open(NULL, '{');
    json_string("function", frame->function);
    if (strcmp(frame->qualified_name, frame->function) != 0)
        json_string("qualified_name", frame->qualified_name);
    json_string("file", frame->file);
    if (frame->line)
        json_number("line", frame->line);
    json_close('}');
}

static void print_text(const usp_interpreted_frame *frame) {
    printf("%23s", "");
    print_styled(STYLE_FAINT, "interpreted    ");
    print_styled(STYLE_NAME, frame->qualified_name);
    (void)fputs(" at ", stdout);
    write_text(stdout, frame->file);
    if (frame->line)
        printf(":%" PRIu32, frame->line);
    putchar('\n');
}

void print_interpreted(const usp_interpreted_stack *stack) {
    if (!stack->frame_count)
        return;
    if (wants_json())
        json_open("interpreted", '[');
    for (size_t i = 0; i < stack->frame_count; i++)
        (wants_json() ? print_json : print_text)(&stack->frames[i]);
    if (wants_json())
        json_close(']');
}

void print_sampled_interpreted_json(const usp_sample_frame *frames, size_t count) {
    if (!count)
        return;
    json_open("interpreted", '[');
    for (size_t i = 0; i < count; i++) {
        usp_module_info file = {.size = sizeof file};
        if (frames[i].module)
            usp_module_describe(frames[i].module, &file);
        const char *name = frames[i].name ? frames[i].name : "";
        const char *last = frames[i].module ? strrchr(name, '.') : NULL;
        print_json(&(usp_interpreted_frame){last ? last + 1 : name, name, file.path,
                                            .line = (uint32_t)frames[i].offset});
    }
    json_close(']');
}
