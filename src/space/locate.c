#include "space/locate.h"

#include "base/out_of_memory.h"
#include "base/text.h"
#include "formats/elf/elf_image.h"
#include "formats/elf/fingerprint.h"
#include "formats/macho/macho.h"
#include "space/image_cache.h"

struct usp_request {
    const usp_module_info *module;
    usp_file_kind kind;
    usp_file_test test;
    bool allows_mismatch;
    bool needs_proof; /* The offer at hand is of a path that a stranger chose. */
    usp_image_file *accepted;
    usp_error refusal; /* The most telling so far. */
};

static bool is_given(const char *text) {
    return text && *text;
}

/* Dump writers put zeros where they found no id. */
static bool is_id(const char *id) {
    return is_given(id) && id[strspn(id, "0")];
}

static const char *format_name(usp_format format) {
    return format == USP_FORMAT_ELF ? "ELF" : format == USP_FORMAT_PE ? "PE" : "Mach-O";
}

static bool has_fingerprint(const usp_module_info *module) {
    return module->fingerprint[USP_FINGERPRINT_HEADERS] && !is_id(module->code_id);
}

static usp_status check_fingerprint(const usp_module_info *module, const usp_image *image,
                                    usp_error *error) {
    uint64_t fingerprint[USP_FINGERPRINT_SIZE];
    usp_fingerprint_image(image, fingerprint);
    if (usp_fingerprints_agree(module->fingerprint, fingerprint))
        return USP_OK;
    return usp_fail(error, USP_ERROR_MISMATCH,
                    "the module has no build id, and its content differs from this file's");
}

/* For an image that has passed usp_check_identity: whether that compared anything. */
static bool is_proven(const usp_request *request, const usp_image *image) {
    const usp_module_info *module = request->module;
    if (request->test.is_proof ||
        (is_id(module->code_id) && usp_equal_ignoring_case(module->code_id, image->code_id)) ||
        (is_id(module->debug_id) && is_id(image->debug_id)))
        return true;
    uint64_t fingerprint[USP_FINGERPRINT_SIZE];
    usp_fingerprint_image(image, fingerprint);
    return has_fingerprint(module) && fingerprint[USP_FINGERPRINT_HEADERS];
}

usp_status usp_check_identity(const usp_module_info *module, const usp_image *image,
                              usp_error *error) {
    if (module->cpu && image->arch && image->arch->cpu != module->cpu)
        return usp_fail(error, USP_ERROR_MISMATCH, "it is for %s, but the module is for %s",
                        usp_cpu_name(image->arch->cpu), usp_cpu_name(module->cpu));
    bool is_binary = image->segment_count > 0;
    if (is_binary && module->format && image->format != module->format)
        return usp_fail(error, USP_ERROR_MISMATCH, "it is %s, but the module is %s",
                        format_name(image->format), format_name(module->format));
    if (is_binary && is_id(module->code_id)) {
        if (!usp_equal_ignoring_case(module->code_id, image->code_id))
            return usp_fail(error, USP_ERROR_MISMATCH, "its %s is %s, but the module's is %s",
                            image->format == USP_FORMAT_PE    ? "timestamp and size"
                            : image->format == USP_FORMAT_ELF ? "build id"
                                                              : "UUID",
                            *image->code_id ? image->code_id : "missing", module->code_id);
        /* Only a PE's id is not a hash of its content, and can be the same for two builds. */
        if (image->format != USP_FORMAT_PE)
            return USP_OK;
    }
    if (is_id(module->debug_id) && is_id(image->debug_id) &&
        !usp_equal_ignoring_case(module->debug_id, image->debug_id))
        return usp_fail(error, USP_ERROR_MISMATCH, "its debug id is %s, but the module's is %s",
                        image->debug_id, module->debug_id);
    return has_fingerprint(module) ? check_fingerprint(module, image, error) : USP_OK;
}

usp_span usp_slice_for(const usp_module_info *module, usp_span file, const usp_file *storage) {
    usp_image_source source = {.storage = storage};
    for (size_t i = 0; (source.file = usp_macho_slice(file, i)).size; i++) {
        usp_arena arena = {0};
        usp_image image;
        bool matches = usp_image_read(&source, &arena, &image, NULL) == USP_OK &&
                       usp_check_identity(module, &image, NULL) == USP_OK;
        usp_arena_free(&arena);
        if (matches)
            return source.file;
    }
    return file;
}

/* Puts the module's own slice in place of the one that its CPU chose. */
static usp_status choose_slice(const usp_module_info *module, usp_image_file **file,
                               usp_error *error) {
    usp_image_file *first = *file;
    if (first->image.format != USP_FORMAT_MACHO ||
        usp_check_identity(module, &first->image, NULL) == USP_OK)
        return USP_OK;
    usp_span whole = first->file.bytes;
    uint64_t offset = (uint64_t)(usp_slice_for(module, whole, &first->file).data - whole.data);
    if (!offset)
        return USP_OK;
    usp_status status = usp_image_cache_open(first->path, offset, module->cpu, file, error);
    usp_image_file_release(first);
    return status;
}

static int weight_of(usp_status status) {
    if (status == USP_ERROR_NOT_FOUND)
        return 1;
    return status == USP_ERROR_MISMATCH ? 3 : 2;
}

void usp_request_note_refusal(usp_request *request, const usp_error *refusal) {
    if (weight_of(refusal->status) > weight_of(request->refusal.status))
        request->refusal = *refusal;
}

/* `status` and `outcome` are from reading `file`, which this takes over. */
static usp_status judge(usp_request *request, usp_status status, usp_image_file *file,
                        const char *name, usp_error *outcome) {
    if (status == USP_OK && request->kind == USP_FILE_IMAGE && !file->image.segment_count)
        status = usp_fail(outcome, USP_ERROR_FORMAT, "%s: it holds no code", name);
    if (status == USP_OK && !request->allows_mismatch)
        status =
            usp_blame(outcome, usp_check_identity(request->module, &file->image, outcome), name);
    if (status == USP_OK && request->needs_proof && !is_proven(request, &file->image))
        status = usp_fail(
            outcome, USP_ERROR_MISMATCH,
            "%s: the dump has no id to match it by; put it in a search folder to use it", name);
    if (status == USP_OK && request->test.run) {
        status = usp_blame(outcome, request->test.run(request->test.context, file, outcome), name);
        if (status == USP_ERROR_MISMATCH && request->allows_mismatch)
            status = USP_OK;
    }
    if (status == USP_OK && !request->accepted) {
        request->accepted = file;
        return USP_OK;
    }
    usp_image_file_release(file);
    if (status != USP_OK && !request->needs_proof)
        usp_request_note_refusal(request, outcome);
    return status;
}

usp_status usp_request_offer_path(usp_request *request, const char *path, usp_error *error) {
    const usp_module_info *module = request->module;
    usp_error own_error, *outcome = error ? error : &own_error;
    usp_image_file *file = NULL;
    /* A library inside an archive may have been offered as the archive, or unpacked. */
    usp_status status = USP_ERROR_FORMAT;
    if (request->kind == USP_FILE_IMAGE && module->file_offset)
        status = usp_image_cache_open(path, module->file_offset, module->cpu, &file, NULL);
    if (status != USP_OK)
        status = usp_image_cache_open(path, 0, module->cpu, &file, outcome);
    if (status == USP_OK)
        status = choose_slice(module, &file, outcome);
    return judge(request, status, file, path, outcome);
}

usp_status usp_request_offer_own_path(usp_request *request, const char *path, usp_error *error) {
    request->needs_proof =
        (request->module->flags & USP_MODULE_UNTRUSTED_PATH) && !request->allows_mismatch;
    usp_status status = usp_request_offer_path(request, path, error);
    request->needs_proof = false;
    return status;
}

usp_status usp_request_offer_bytes(usp_request *request, const char *name, const void *bytes,
                                   size_t size, usp_error *error) {
    usp_error own_error, *outcome = error ? error : &own_error;
    usp_image_file *file = NULL;
    usp_span slice = usp_slice_for(request->module, (usp_span){bytes, size}, NULL);
    usp_status status =
        usp_image_file_from_bytes(name, slice, true, request->module->cpu, &file, outcome);
    return judge(request, status, file, name, outcome);
}

void usp_request_allow_mismatch(usp_request *request) {
    request->allows_mismatch = true;
}

static bool has_section(const usp_image *image, const char *name, uint32_t *type) {
    usp_elf_section section = {0};
    bool has =
        usp_is_elf(image->file) && usp_elf_find_section(usp_image_elf(image), name, &section);
    *type = section.type;
    return has;
}

/* A stripped binary and its debug file have one id and often one name, and neither may end the
 * search for the other. */
static usp_status test_role(void *kind, const usp_image_file *file, usp_error *error) {
    uint32_t type;
    if (!has_section(&file->image, ".text", &type))
        return USP_OK;
    if (*(usp_file_kind *)kind == USP_FILE_IMAGE)
        return type == USP_SHT_NOBITS
                   ? usp_fail(error, USP_ERROR_NOT_FOUND, "it is a debug file, without the code")
                   : USP_OK;
    if (type == USP_SHT_NOBITS || has_section(&file->image, ".debug_frame", &type))
        return USP_OK;
    return usp_fail(error, USP_ERROR_NOT_FOUND, "it has no further unwind tables");
}

/* The vDSO has no file, but every process under one kernel has the same. */
static void offer_own_vdso(usp_request *request) {
    static const char *const names[] = {"[vdso]", "linux-vdso.so.1", "linux-gate.so.1",
                                        "linux-gate.so"};
    const usp_module_info *module = request->module;
    usp_span vdso =
        is_given(module->path) && is_id(module->code_id) ? usp_own_vdso() : (usp_span){0};
    usp_error refusal = request->refusal;
    for (size_t i = 0; vdso.size && i < USP_COUNT(names); i++)
        if (strcmp(module->path, names[i]) == 0)
            usp_request_offer_bytes(request, module->path, vdso.data, vdso.size, NULL);
    request->refusal = refusal;
}

usp_status usp_locate_file(usp_provider provider, const usp_module_info *module, usp_file_kind kind,
                           usp_image_file **file, usp_error *error) {
    usp_file_test test = {test_role, &kind, false};
    return usp_locate_tested_file(provider, module, kind, test, file, error);
}

usp_status usp_locate_tested_file(usp_provider provider, const usp_module_info *module,
                                  usp_file_kind kind, usp_file_test test, usp_image_file **file,
                                  usp_error *error) {
    usp_request request = {.module = module, .kind = kind, .test = test};
    bool is_untrusted = module->flags & USP_MODULE_UNTRUSTED_PATH;
    usp_error_set(&request.refusal, USP_ERROR_NOT_FOUND,
                  is_untrusted ? "no file of this build was found" : "its file was not found");
    usp_oom_mark mark = usp_mark_oom();
    if (provider.provide)
        provider.provide(provider.context, module, kind, &request);
    else if (kind == USP_FILE_IMAGE && is_given(module->path))
        usp_request_offer_own_path(&request, module->path, is_untrusted ? NULL : &request.refusal);
    if (!request.accepted && kind == USP_FILE_IMAGE)
        offer_own_vdso(&request);
    if (usp_oom_since(mark)) /* The right file may have been passed over. */
        (void)usp_fail_no_memory(&request.refusal);
    *file = request.accepted;
    if (!*file && error)
        *error = request.refusal;
    return *file ? USP_OK : request.refusal.status;
}
