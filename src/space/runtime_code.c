/* Generated code, as a module whose tables are copied out of the target. */
#include "space/runtime_code.h"

#include "base/sized.h"
#include "formats/dwarf/cfi.h"
#include "formats/pe/function_table.h"
#include "space/add_module.h"

#include <inttypes.h>

static usp_status copy_table(const usp_space *space, const usp_runtime_code *code, usp_arena *arena,
                             usp_span *table, usp_error *error) {
    enum { LARGEST_TABLE = 1 << 28 };
    if (!code->table_size || code->table_size > LARGEST_TABLE)
        return usp_fail(error, USP_ERROR_ARGUMENT, "a table must have from 1 byte to 256 MiB");
    size_t size = (size_t)usp_memory_readable(&space->memory, code->table, code->table_size);
    uint8_t *copy = usp_arena_alloc(arena, size, 1);
    if (!copy)
        return usp_fail_no_memory(error);
    if (usp_memory_read(&space->memory, code->table, copy, size) != code->table_size)
        return usp_fail(error, USP_ERROR_NOT_FOUND, "the table at 0x%" PRIx64 " cannot be read",
                        code->table);
    *table = (usp_span){copy, size};
    return USP_OK;
}

static size_t read_space(void *space, uint64_t address, void *buffer, size_t size) {
    return usp_space_read(space, address, buffer, size);
}

static uint64_t readable_in_space(void *context, uint64_t address, uint64_t size) {
    const usp_space *space = context;
    return usp_memory_readable(&space->memory, address, size);
}

static usp_status read_function_table(usp_space *space, const usp_runtime_code *code,
                                      usp_span entries, usp_image_file *file, usp_error *error) {
    usp_function_table table = {entries, code->table_base, false};
    usp_status status =
        entries.size ? USP_OK : copy_table(space, code, &file->arena, &table.entries, error);
    if (status != USP_OK)
        return status;
    usp_function_table_memory memory = {read_space, readable_in_space, space};
    return usp_function_table_copy(&file->image, &file->arena, &table, memory, error);
}

static usp_status read_tables(usp_space *space, const usp_runtime_code *code, usp_span entries,
                              usp_image_file *file, usp_error *error) {
    usp_image *image = &file->image;
    *image = (usp_image){.format = USP_FORMAT_RUNTIME,
                         .arch = space->arch,
                         .base = code->address,
                         .size = code->length};
    if (code->kind == USP_RUNTIME_FUNCTION_TABLE)
        return read_function_table(space, code, entries, file, error);
    if (code->kind != USP_RUNTIME_EH_FRAME)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "runtime code of kind %u is not supported",
                        code->kind);
    usp_cfi_section section = {space->arch, entries, code->table, .text_base = code->table_base};
    usp_status status = USP_OK;
    if (!entries.size)
        status = copy_table(space, code, &file->arena, &section.bytes, error);
    else if (!(section.bytes.data =
                   (uint8_t *)usp_arena_text(&file->arena, entries.data, entries.size)))
        status = usp_fail_no_memory(error);
    if (status == USP_OK && !usp_cfi_add_table(image, &file->arena, &section))
        status = usp_fail_no_memory(error);
    return status;
}

usp_status usp_space_add_held_code(usp_space *space, const usp_runtime_code *code, usp_span entries,
                                   usp_error *error) {
    if (code->kind == USP_RUNTIME_CALLBACK && !code->step)
        return usp_fail(error, USP_ERROR_ARGUMENT, "USP_RUNTIME_CALLBACK needs a `step`");
    usp_image_file *file = NULL;
    if (code->kind != USP_RUNTIME_CALLBACK && code->kind != USP_RUNTIME_FRAME_POINTER) {
        file = usp_image_file_create(false);
        usp_status status =
            file ? read_tables(space, code, entries, file, error) : usp_fail_no_memory(error);
        if (status != USP_OK) {
            usp_image_file_release(file);
            return status;
        }
    }
    usp_module_info info = {.format = USP_FORMAT_RUNTIME,
                            .cpu = space->arch->cpu,
                            .base = code->address,
                            .length = code->length,
                            .name = code->name && *code->name ? code->name : "[generated]"};
    usp_module *module = usp_module_create(&info, file, false);
    usp_image_file_release(file);
    if (module) {
        module->step = code->kind == USP_RUNTIME_CALLBACK ? code->step : NULL;
        module->is_borrowed = module->step != NULL;
        module->step_context = code->context;
        module->keeps_frame_pointers = code->kind == USP_RUNTIME_FRAME_POINTER;
        for (size_t kind = 0; kind < USP_PART_COUNT; kind++) /* There are no files to seek. */
            atomic_store(&module->parts[kind].is_settled, true);
    }
    return usp_space_adopt(space, module, error);
}

usp_status usp_space_add_runtime_code(usp_space *space, const usp_runtime_code *given,
                                      usp_error *error) {
    usp_runtime_code code;
    usp_status status = USP_SIZED_READ(usp_runtime_code, context, &code, given, error);
    return status == USP_OK ? usp_space_add_held_code(space, &code, (usp_span){0}, error) : status;
}
