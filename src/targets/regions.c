#include "targets/regions.h"

#include "base/sorted.h"

static uint64_t end_of(const usp_region *region) {
    return region->address + region->bytes.size;
}

void usp_regions_seal(usp_regions *regions) {
    usp_sort_by_key(regions->mappings.items, regions->mappings.count, sizeof(usp_mapping));
    usp_sort_by_key(regions->held.items, regions->held.count, sizeof(usp_region));
    size_t kept = 0;
    for (size_t i = 0; i < regions->held.count; i++) {
        usp_region next = regions->held.items[i];
        usp_region *last = kept ? &regions->held.items[kept - 1] : NULL;
        next.bytes = usp_span_clip(next.bytes, 0, UINT64_MAX - next.address);
        if (last && next.address < end_of(last))
            next =
                (usp_region){end_of(last), usp_span_from(next.bytes, end_of(last) - next.address)};
        if (!next.bytes.size)
            continue;
        if (last && next.address == end_of(last) &&
            next.bytes.data == last->bytes.data + last->bytes.size)
            last->bytes.size += next.bytes.size;
        else
            regions->held.items[kept++] = next;
    }
    regions->held.count = kept;
}

bool usp_regions_seal_for_file(usp_regions *regions, uint64_t file_size) {
    usp_regions_seal(regions);
    size_t count = regions->held.count;
    uint64_t room = 2 * file_size;
    regions->held.count = 0;
    for (size_t i = 0; i < count; i++) {
        usp_region region = regions->held.items[i];
        if (region.bytes.size <= room) {
            room -= region.bytes.size;
            regions->held.items[regions->held.count++] = region;
        }
    }
    return regions->held.count == count;
}

void usp_regions_free(usp_regions *regions) {
    usp_free(regions->held.items);
    usp_free(regions->mappings.items);
    *regions = (usp_regions){0};
}

const usp_region *usp_regions_held_at(const usp_regions *regions, uint64_t address) {
    const usp_region *held = regions->held.items;
    size_t count = usp_count_up_to(held, regions->held.count, sizeof *held, address);
    return count && address < end_of(&held[count - 1]) ? &held[count - 1] : NULL;
}

const usp_mapping *usp_regions_mapping_at(const usp_regions *regions, uint64_t address) {
    const usp_mapping *all = regions->mappings.items;
    size_t count = usp_count_up_to(all, regions->mappings.count, sizeof *all, address);
    return count && address - all[count - 1].address < all[count - 1].size ? &all[count - 1] : NULL;
}

size_t usp_regions_read(const usp_regions *regions, uint64_t address, void *buffer, size_t size) {
    size_t done = 0;
    for (const usp_region *region;
         done < size && (region = usp_regions_held_at(regions, address + done));) {
        usp_span part = usp_file_load_part(regions->storage, region->bytes,
                                           address + done - region->address, size - done);
        if (!part.size)
            break;
        memcpy((uint8_t *)buffer + done, part.data, part.size);
        done += part.size;
    }
    return done;
}

usp_protection usp_regions_protection(const usp_regions *regions, uint64_t address) {
    const usp_mapping *mapping = usp_regions_mapping_at(regions, address);
    if (mapping)
        return mapping->is_executable ? USP_PROTECTION_EXECUTABLE : USP_PROTECTION_NOT_EXECUTABLE;
    return regions->lists_every_mapping ? USP_PROTECTION_NOT_EXECUTABLE : USP_PROTECTION_UNKNOWN;
}
