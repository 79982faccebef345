#include "space/add_module.h"

#include "base/blocking.h"
#include "space/image_cache.h"

USP_LINKS_BLOCKING_PARTS;

usp_status usp_space_adopt(usp_space *space, usp_module *module, usp_error *error) {
    if (!module)
        return usp_fail_no_memory(error);
    usp_status status = usp_space_insert(space, module, space->host ? NULL : error);
    if (status != USP_OK && space->host) {
        /* What is in the way may be a library that has since been unloaded. */
        space->host->refresh(NULL);
        status = usp_space_insert(space, module, error);
    }
    usp_module_release(module);
    return status;
}

static usp_status read_info(const usp_space *space, const usp_module_info *given,
                            usp_module_info *info, usp_error *error) {
    usp_status status = usp_read_module_info(info, given, error);
    info->cpu = space->arch->cpu;
    return status;
}

static const char *name_of(const usp_module_info *info) {
    if (info->path && *info->path)
        return info->path;
    return info->name && *info->name ? info->name : "the module";
}

/* Takes over the caller's reference to `file`. */
static usp_status add_with_image(usp_space *space, const usp_module_info *info,
                                 usp_image_file *file, const char *source, usp_error *error) {
    usp_status status = usp_blame(error, usp_check_identity(info, &file->image, error), source);
    if (status == USP_OK) {
        usp_module *module = usp_module_create(info, file, false);
        if (module) /* An image of bytes that are not a file's of its own. */
            module->is_borrowed = file->image.file.size && !*file->path;
        status = usp_space_adopt(space, module, error);
    }
    usp_image_file_release(file);
    return status;
}

usp_status usp_space_add_module(usp_space *space, const usp_module_info *given, usp_error *error) {
    usp_module_info info;
    usp_status status = read_info(space, given, &info, error);
    if (status != USP_OK)
        return status;
    return usp_space_adopt(space, usp_module_create(&info, NULL, false), error);
}

usp_status usp_space_add_module_file(usp_space *space, const usp_module_info *given,
                                     const char *path, usp_error *error) {
    usp_module_info info;
    usp_status status = read_info(space, given, &info, error);
    if (status != USP_OK)
        return status;
    usp_image_file *file;
    status = usp_image_cache_open(path, info.file_offset, info.cpu, &file, error);
    return status == USP_OK ? add_with_image(space, &info, file, path, error) : status;
}

usp_status usp_space_add_module_bytes(usp_space *space, const usp_module_info *given,
                                      const void *bytes, size_t size, usp_error *error) {
    usp_module_info info;
    usp_status status = read_info(space, given, &info, error);
    if (status != USP_OK)
        return status;
    usp_image_file *file;
    status = usp_image_file_from_bytes(name_of(&info), (usp_span){bytes, size}, false, info.cpu,
                                       &file, error);
    return status == USP_OK ? add_with_image(space, &info, file, name_of(&info), error) : status;
}

usp_status usp_space_add_module_mapped(usp_space *space, const usp_module_info *given,
                                       usp_error *error) {
    usp_module_info info;
    usp_status status = read_info(space, given, &info, error);
    if (status != USP_OK)
        return status;
    usp_image_file *file;
    status = usp_image_file_from_memory(name_of(&info), &space->memory, info.base, info.length,
                                        &file, error);
    return status == USP_OK ? add_with_image(space, &info, file, name_of(&info), error) : status;
}
