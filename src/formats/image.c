#include "formats/image.h"

#include "base/sorted.h"
#include "base/text.h"

void usp_image_settle_segments(usp_image *image) {
    usp_segment *all = image->segments;
    size_t count = image->segment_count, code_left = image->file.size ? image->file.size : SIZE_MAX;
    usp_sort_by_key(all, count, sizeof *all);
    image->segment_count = 0;
    for (size_t i = 0; i < count; i++) {
        usp_segment segment = all[i];
        if (i + 1 < count)
            segment.size = usp_min(segment.size, all[i + 1].address - segment.address);
        segment.is_code &= segment.address >= image->base;
        segment.stored.size = usp_clamp(segment.size, segment.stored.size);
        if (segment.is_code) {
            segment.stored.size = usp_clamp(segment.stored.size, code_left);
            code_left -= segment.stored.size;
        }
        if (segment.size)
            all[image->segment_count++] = segment;
    }
}

void usp_image_add_table(usp_image *image, const usp_front_end *front_end, const void *data) {
    if (image->table_count < USP_MAX_TABLES)
        image->tables[image->table_count++] = (usp_table){front_end, data};
}

void usp_debug_id_from_build_id(usp_span build_id, char debug_id[USP_DEBUG_ID_CAPACITY]) {
    /* A GUID's first three fields are little-endian numbers. */
    static const uint8_t order[16] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    uint8_t guid[16];
    for (size_t i = 0; i < sizeof guid; i++)
        guid[i] = order[i] < build_id.size ? build_id.data[order[i]] : 0;
    usp_text text = usp_text_in(debug_id, USP_DEBUG_ID_CAPACITY);
    if (!build_id.size)
        return;
    usp_text_add_hex(&text, USP_SPAN_OF(guid), true);
    memcpy(debug_id + text.length, "0", 2);
}

USP_HOT const usp_segment *usp_image_segment(const usp_image *image, uint64_t address) {
    size_t low = 0, high = image->segment_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const usp_segment *segment = &image->segments[middle];
        if (address < segment->address)
            high = middle;
        else if (address - segment->address >= segment->size)
            low = middle + 1;
        else
            return segment;
    }
    return NULL;
}

usp_span usp_image_stored(const usp_image *image, uint64_t address) {
    const usp_segment *segment = usp_image_segment(image, address);
    return segment ? usp_span_from(segment->stored, address - segment->address) : (usp_span){0};
}

USP_HOT usp_span usp_image_bytes(const usp_image *image, uint64_t address, uint64_t size) {
    return usp_file_load_part(image->storage, usp_image_stored(image, address), 0, size);
}

USP_HOT usp_range usp_image_code_in(const usp_image *image, const usp_segment *segment) {
    uint64_t size = segment->is_code ? usp_min(segment->size, UINT64_MAX - segment->address) : 0;
    usp_range code = {segment->address, segment->address + size};
    if (image->text.end)
        code =
            (usp_range){usp_max(code.start, image->text.start), usp_min(code.end, image->text.end)};
    return code.start < code.end ? code : (usp_range){0};
}

uint64_t usp_image_code_end(const usp_image *image) {
    for (size_t i = image->segment_count; i-- > 0;)
        if (image->segments[i].is_code)
            return image->segments[i].address + image->segments[i].size - image->base;
    return 0;
}

static usp_lookup ask(const usp_image *image, size_t index, usp_query query, usp_answer *answer) {
    answer->function = (usp_range){0};
    answer->row_start = answer->row_end = 0;
    answer->problem = NULL;
    answer->problem_offset = 0;
    const usp_table *table = &image->tables[index];
    return table->front_end->find_rule(table->data, image, query, answer);
}

USP_HOT usp_lookup usp_image_find_rule(const usp_image *image, usp_query query,
                                       usp_bookmark *bookmark, usp_answer *answer,
                                       const usp_front_end **source) {
    size_t fallback = image->table_count;
    answer->work = 0;
    answer->bookmark = bookmark;
    for (size_t i = 0; i < image->table_count; i++) {
        usp_lookup lookup = ask(image, i, query, answer);
        *source = image->tables[i].front_end;
        if (i) /* An earlier table may cover part of the row. */
            answer->row_start = 0;
        if (lookup == USP_LOOKUP_FOUND || lookup == USP_LOOKUP_BODY_ONLY)
            return lookup;
        if (lookup != USP_LOOKUP_NONE && fallback == image->table_count)
            fallback = i;
    }
    if (fallback == image->table_count)
        return USP_LOOKUP_NONE;
    /* Asking again costs less stack than keeping a second answer. */
    *source = image->tables[fallback].front_end;
    return ask(image, fallback, query, answer);
}

bool usp_image_next_function(const usp_image *image, uint64_t address, usp_range *function) {
    bool found = false;
    for (size_t i = 0; i < image->table_count; i++) {
        const usp_table *table = &image->tables[i];
        usp_range next;
        if (table->front_end->next_function(table->data, image, address, &next) &&
            next.end > address && (!found || next.start < function->start)) {
            *function = next;
            found = true;
        }
    }
    return found;
}

static usp_span read_in_place(void *context, uint64_t offset, uint64_t size) {
    const usp_range *range = context;
    usp_span all = {(const uint8_t *)(uintptr_t)range->start, (size_t)(range->end - range->start)};
    return usp_span_clip(all, offset, size);
}

usp_span usp_source_bytes(const usp_image_source *source, uint64_t offset, uint64_t size) {
    usp_span stored = source->mapped ? source->mapped(source->context, offset, size)
                                     : usp_span_clip(source->file, offset, size);
    return usp_file_load(source->storage, stored);
}

usp_image_source usp_source_in_place(usp_range *range) {
    return (usp_image_source){.mapped = read_in_place, .context = range, .mapped_at = range->start};
}
