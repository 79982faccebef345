#include "formats/pdb/msf.h"

static const char signature[] = "Microsoft C/C++ MSF 7.00\r\n\x1a"
                                "DS\0\0";

bool usp_is_msf(usp_span start) {
    return usp_span_starts_with(start, signature, sizeof signature);
}

static uint64_t blocks_for(const usp_msf *msf, uint64_t size) {
    return (size + msf->block_size - 1) / msf->block_size;
}

static usp_span block_at(const usp_msf *msf, usp_span list, size_t index, uint64_t size) {
    return usp_span_clip(msf->file, (uint64_t)usp_load32(list.data + 4 * index) * msf->block_size,
                         size);
}

/* How many of the `count` blocks lie together from number `index` on. */
static size_t run_at(usp_span list, size_t index, size_t count) {
    uint64_t first = usp_load32(list.data + 4 * index);
    size_t run = 1;
    while (index + run < count && usp_load32(list.data + 4 * (index + run)) == first + run)
        run++;
    return run;
}

/* Joins `size` bytes from the blocks whose numbers begin `list`. */
static usp_span gather(const usp_msf *msf, usp_span list, uint32_t size, usp_arena *arena,
                       const char **problem) {
    static const char unreadable[] = "a stream can no longer be read";
    size_t count = (size_t)blocks_for(msf, size);
    if (!size)
        return (usp_span){0};
    bool is_whole = size <= msf->file.size && count <= list.size / 4;
    for (size_t i = 0; is_whole && i < count; i++) {
        uint64_t needed = usp_min(msf->block_size, size - i * msf->block_size);
        is_whole = block_at(msf, list, i, needed).size == needed;
    }
    if (!is_whole) {
        *problem = "a stream lies past the end of the file";
        return (usp_span){0};
    }
    if (run_at(list, 0, count) == count) {
        usp_span bytes = usp_file_load(msf->storage, block_at(msf, list, 0, size));
        if (!bytes.size)
            *problem = unreadable;
        return bytes;
    }
    uint8_t *copy = usp_arena_alloc(arena, size, 1);
    if (!copy) {
        *problem = "out of memory";
        return (usp_span){0};
    }
    for (size_t i = 0, run; i < count; i += run) {
        run = run_at(list, i, count);
        size_t done = i * msf->block_size;
        usp_span blocks = block_at(msf, list, i, usp_min(run * msf->block_size, size - done));
        if (!usp_file_read(msf->storage, blocks, copy + done)) {
            *problem = unreadable;
            return (usp_span){0};
        }
    }
    return (usp_span){copy, size};
}

static uint32_t stream_size(const usp_msf *msf, uint32_t index) {
    uint32_t size = usp_load32(msf->directory.data + 4 + 4 * (size_t)index);
    return size == UINT32_MAX ? 0 : size;
}

usp_status usp_msf_open(usp_msf *msf, const usp_file *storage, usp_span file, usp_arena *arena,
                        usp_error *error) {
    enum { LARGEST_HEADER = 32 << 10 }; /* A block of the largest size. */
    usp_reader header =
        usp_reader_at(usp_file_load_part(storage, file, 0, LARGEST_HEADER), sizeof signature);
    *msf = (usp_msf){.file = file, .storage = storage, .block_size = usp_read32(&header)};
    usp_reader_skip(&header, 4);
    msf->is_cut = (uint64_t)usp_read32(&header) * msf->block_size > file.size;
    uint32_t directory_size = usp_read32(&header);
    usp_reader_skip(&header, 4);
    if (header.problem || msf->block_size < 512 || msf->block_size & (msf->block_size - 1))
        return usp_fail(error, USP_ERROR_FORMAT, "the PDB's header is cut or damaged");

    /* The header lists the blocks that list the blocks of the directory. */
    const char *problem = NULL;
    usp_span list = gather(msf, usp_span_from(header.span, header.offset),
                           (uint32_t)(4 * blocks_for(msf, directory_size)), arena, &problem);
    msf->directory = gather(msf, list, directory_size, arena, &problem);
    usp_reader directory = usp_reader_at(msf->directory, 0);
    msf->stream_count = usp_read32(&directory);
    usp_reader_skip(&directory, 4 * (uint64_t)msf->stream_count);
    if (problem || directory.problem)
        return usp_fail(error, USP_ERROR_FORMAT, "the PDB's directory cannot be read: %s",
                        problem ? problem : directory.problem);
    size_t *lists = usp_arena_alloc(arena, msf->stream_count, sizeof *lists);
    if (!lists)
        return usp_fail_no_memory(error);
    for (uint32_t i = 0; i < msf->stream_count; i++) {
        lists[i] = directory.problem ? msf->directory.size : directory.offset;
        usp_reader_skip(&directory, 4 * blocks_for(msf, stream_size(msf, i)));
    }
    msf->block_lists = lists;
    return USP_OK;
}

usp_span usp_msf_stream(const usp_msf *msf, uint32_t index, uint32_t limit, usp_arena *arena,
                        const char **problem) {
    if (index >= msf->stream_count || index == UINT16_MAX)
        return (usp_span){0};
    return gather(msf, usp_span_from(msf->directory, msf->block_lists[index]),
                  (uint32_t)usp_min(stream_size(msf, index), limit), arena, problem);
}
