#include "targets/etl/images.h"

#include "base/text.h"
#include "base/utf16.h"
#include "formats/pe/pe.h"

enum { LONGEST_PATH_SIZE = 2048, MOST_VOLUMES = 256 };

typedef struct {
    uint64_t size;
    uint32_t checksum, timestamp;
    uint8_t path[LONGEST_PATH_SIZE]; /* A key ends with it. */
} image_file;

typedef struct {
    const char *pdb_path; /* NULL if there is no debug id. */
    uint32_t size, timestamp;
    char debug_id[USP_DEBUG_ID_CAPACITY];
} image_ids;

static bool note_image(usp_etl_images *images, const usp_etl_record *record) {
    image_file file = {record->size, record->checksum, record->timestamp, {0}};
    size_t length = usp_clamp(record->name.size, sizeof file.path);
    if (length)
        memcpy(file.path, record->name.data + record->name.size - length, length);
    images->files.value_size = sizeof(const image_ids *);
    uint32_t id = usp_intern(&images->files, &file, offsetof(image_file, path) + length);
    usp_mention mention = {record->time, record->address, record->address + record->size,
                           record->pid,  record->phase,   id};
    return id && usp_vector_push(&images->timeline.mentions, mention);
}

static bool note_id(usp_etl_images *images, const usp_etl_record *record) {
    uint64_t key[] = {record->address, record->time};
    images->ids.value_size = sizeof(image_ids);
    image_ids *ids = usp_intern_value(&images->ids, key, sizeof key);
    if (!ids)
        return false;
    if (record->kind == USP_RECORD_IMAGE_ID) {
        ids->size = (uint32_t)record->size;
        ids->timestamp = record->timestamp;
        return true;
    }
    uint8_t codeview[LONGEST_PATH_SIZE] = "RSDS";
    usp_span rest = usp_span_clip(record->data, 4, sizeof codeview - 5);
    if (rest.size)
        memcpy(codeview + 4, rest.data, rest.size);
    const char *path = usp_pe_read_codeview((usp_span){codeview, rest.size + 5}, ids->debug_id);
    return !path || (ids->pdb_path = usp_arena_string(&images->arena, usp_path_name(path)));
}

static bool note_volume(usp_etl_images *images, const usp_etl_record *record) {
    if (images->volumes.count == MOST_VOLUMES)
        return true;
    usp_volume volume = {usp_arena_utf16(&images->arena, record->data),
                         usp_arena_utf16(&images->arena, record->name)};
    return volume.device && volume.drive && usp_vector_push(&images->volumes, volume);
}

bool usp_etl_images_note(usp_etl_images *images, const usp_etl_record *record) {
    return record->kind == USP_RECORD_IMAGE    ? note_image(images, record)
           : record->kind == USP_RECORD_VOLUME ? note_volume(images, record)
                                               : note_id(images, record);
}

/* The kernel says \Device\HarddiskVolume2\app.exe for C:\app.exe. */
static void write_path(const usp_etl_images *images, usp_span units, usp_text *path) {
    char native[2 * LONGEST_PATH_SIZE];
    native[usp_to_utf8(USP_UTF16, units, native)] = 0;
    usp_volume best = {"", ""};
    for (size_t i = 0; i < images->volumes.count; i++) {
        const usp_volume *volume = &images->volumes.items[i];
        size_t length = strlen(volume->device);
        if (length > strlen(best.device) && strncmp(native, volume->device, length) == 0)
            best = *volume;
    }
    usp_text_add(path, "%.64s%s", best.drive, native + strlen(best.device));
}

static usp_module *make_module(const usp_etl_images *images, uint32_t id, const image_ids *ids) {
    const image_file *file = usp_interned_key(&images->files, id);
    size_t path_size = usp_interned_size(&images->files, id) - offsetof(image_file, path);
    char path[2 * LONGEST_PATH_SIZE], code_id[USP_ID_CAPACITY] = "";
    usp_text text = usp_text_in(path, sizeof path);
    write_path(images, (usp_span){(const uint8_t *)file + offsetof(image_file, path), path_size},
               &text);
    if (ids->size)
        usp_pe_code_id(ids->timestamp, ids->size, code_id);
    else if (file->timestamp)
        usp_pe_code_id(file->timestamp, (uint32_t)file->size, code_id);
    usp_module_info info = {.size = sizeof info,
                            .format = USP_FORMAT_PE,
                            .flags = USP_MODULE_UNTRUSTED_PATH,
                            .length = file->size,
                            .path = path,
                            .code_id = code_id,
                            .debug_id = ids->debug_id,
                            .debug_file = ids->pdb_path};
    return usp_module_create(&info, NULL, false);
}

static const image_ids *own_ids(const usp_etl_images *images, const usp_mention *mention) {
    uint64_t key[] = {mention->start, mention->time};
    uint32_t id = usp_intern_find(&images->ids, key, sizeof key);
    return id ? usp_interned_value(&images->ids, id) : NULL;
}

static const image_ids **last_ids(const usp_etl_images *images, const usp_mention *mention) {
    return (const image_ids **)usp_interned_value(&images->files, (uint32_t)mention->value);
}

static usp_module *module_of(usp_etl_images *images, const usp_mention *mention) {
    static const image_ids none = {0};
    const image_ids *ids = own_ids(images, mention);
    ids = ids ? ids : *last_ids(images, mention);
    ids = ids ? ids : &none;
    char key[sizeof ids->debug_id + 32];
    usp_text text = usp_text_in(key, sizeof key);
    usp_text_add(&text, "%x %x %s", (unsigned)mention->value, ids->timestamp, ids->debug_id);
    usp_module **module = (usp_module **)usp_intern_value(&images->builds, key, text.length);
    if (module && !*module)
        *module = make_module(images, (uint32_t)mention->value, ids);
    return module ? *module : NULL;
}

bool usp_etl_images_seal(usp_etl_images *images, usp_provider provider) {
    usp_mention *all = images->timeline.mentions.items;
    size_t count = images->timeline.mentions.count;
    images->builds.value_size = sizeof(usp_module *);
    /* Merging passes over a few mentions of files that it identifies elsewhere. */
    for (size_t i = 0; i < count; i++)
        if (own_ids(images, &all[i]))
            *last_ids(images, &all[i]) = own_ids(images, &all[i]);
    for (size_t i = 0; i < count; i++) {
        usp_module *module = module_of(images, &all[i]);
        if (!module)
            return false;
        module->provider = provider;
        all[i].value = (uintptr_t)module;
    }
    return usp_timeline_seal(&images->timeline);
}

void usp_etl_images_free(usp_etl_images *images) {
    for (uint32_t id = 1; id <= usp_interned_count(&images->builds); id++)
        usp_module_release(*(usp_module **)usp_interned_value(&images->builds, id));
    usp_timeline_free(&images->timeline);
    usp_interner_free(&images->files);
    usp_interner_free(&images->ids);
    usp_interner_free(&images->builds);
    usp_free(images->volumes.items);
    usp_arena_free(&images->arena);
}
