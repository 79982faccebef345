#include "base/unpack.h"

#include "base/decoder.h"
#include "base/inflate.h"
#include "base/out_of_memory.h"
#include "base/text.h"

#include <errno.h>

#if USP_WITH_LIBARCHIVE
#include "base/import.h"

#include <archive.h>

#define LIBARCHIVE_FUNCTIONS(F) \
    F(archive_errno) \
    F(archive_error_string) \
    F(archive_filter_count) \
    F(archive_filter_name) \
    F(archive_format) \
    F(archive_read_data_block) \
    F(archive_read_free) \
    F(archive_read_new) \
    F(archive_read_next_header) \
    F(archive_read_open) \
    F(archive_read_support_filter_by_code) \
    F(archive_read_support_format_by_code)
static USP_TABLE_OF(LIBARCHIVE_FUNCTIONS) USP_IMPORT(libarchive, LIBARCHIVE, LIBARCHIVE_FUNCTIONS);
#endif

enum { BLOCK = 128 << 10 };

typedef struct usp_unpacker {
    usp_filter filter;
    usp_input packed; /* It may have an unpacker too. */
    usp_decoder *decoder;
    bool holds_packed;   /* The member that was chosen is compressed itself. */
    const char *absence; /* Why there is no libarchive, or NULL. */
    char damage[256];
#if USP_WITH_LIBARCHIVE
    struct archive *reader;
    usp_span block;  /* What is left of the last one. */
    uint64_t zeros;  /* A hole before it, as in a sparse tar. */
    uint64_t offset; /* In the member, of that block's end. */
#endif
} usp_unpacker;

static size_t copy_out(usp_span bytes, void *buffer) {
    if (bytes.size)
        memcpy(buffer, bytes.data, bytes.size);
    return bytes.size;
}

static size_t read_as_it_is(usp_input *input, void *buffer, size_t size) {
    return copy_out(usp_input_take(&((usp_unpacker *)input->filter)->packed, size), buffer);
}

static size_t read_decoded(usp_input *input, void *buffer, size_t size) {
    usp_unpacker *unpacker = (usp_unpacker *)input->filter;
    const char *cause;
    size = usp_decoder_read(unpacker->decoder, &unpacker->packed, buffer, size, &cause);
    if (cause) {
        usp_text text = usp_text_in(unpacker->damage, sizeof unpacker->damage);
        usp_text_add(&text, "the %s stream is cut or damaged (%s)",
                     usp_decoder_name(unpacker->decoder), cause);
    }
    return size;
}

static void close_unpacker(usp_input *input) {
    usp_unpacker *unpacker = (usp_unpacker *)input->filter;
#if USP_WITH_LIBARCHIVE
    if (unpacker->reader)
        libarchive.archive_read_free(unpacker->reader);
#endif
    usp_decoder_destroy(unpacker->decoder);
    if (unpacker->packed.filter)
        unpacker->packed.filter->close(&unpacker->packed);
    unpacker->packed.filter = NULL;
    input->problem = input->problem ? input->problem : unpacker->packed.problem;
    input->has_changed |= unpacker->packed.has_changed;
    usp_input_close(&unpacker->packed);
    usp_free(unpacker);
}

static usp_status unpack(usp_input *input, usp_wanted_fn is_wanted, bool may_nest,
                         usp_error *error);

#if USP_WITH_LIBARCHIVE

enum { TELLING_START = 1 << 20 };

static la_ssize_t supply(struct archive *reader, void *context, const void **bytes) {
    (void)reader;
    usp_span block = usp_input_take(context, BLOCK);
    *bytes = block.data;
    return (la_ssize_t)block.size;
}

static void note_damage(usp_input *input) {
    usp_unpacker *unpacker = (usp_unpacker *)input->filter;
    /* Of some failed allocations, only malloc's own errno tells. */
    if (errno == ENOMEM || libarchive.archive_errno(unpacker->reader) == ENOMEM)
        input->problem = ENOMEM;
    const char *cause = libarchive.archive_error_string(unpacker->reader);
    bool is_filtered = libarchive.archive_filter_count(unpacker->reader) > 1;
    usp_text text = usp_text_in(unpacker->damage, sizeof unpacker->damage);
    usp_text_add(&text, "the %s stream is cut or damaged (%s)",
                 is_filtered ? libarchive.archive_filter_name(unpacker->reader, 0) : "packed",
                 cause ? cause : "it ends early");
}

static size_t read_member(usp_input *input, void *buffer, size_t size) {
    usp_unpacker *unpacker = (usp_unpacker *)input->filter;
    while (!unpacker->block.size && !unpacker->zeros) {
        const void *bytes;
        size_t length;
        la_int64_t offset;
        errno = 0;
        int result =
            *unpacker->damage
                ? ARCHIVE_EOF
                : libarchive.archive_read_data_block(unpacker->reader, &bytes, &length, &offset);
        if (result != ARCHIVE_OK) {
            if (result != ARCHIVE_EOF)
                note_damage(input);
            return 0;
        }
        unpacker->block = (usp_span){bytes, length};
        unpacker->zeros = usp_max((uint64_t)offset, unpacker->offset) - unpacker->offset;
        unpacker->offset += unpacker->zeros + length;
    }
    if (unpacker->zeros) {
        size = usp_clamp(unpacker->zeros, size);
        unpacker->zeros -= size;
        memset(buffer, 0, size);
        return size;
    }
    size = copy_out(usp_span_clip(unpacker->block, 0, size), buffer);
    unpacker->block = usp_span_from(unpacker->block, size);
    return size;
}

static bool open_reader(usp_unpacker *unpacker) {
    static const int filters[] = {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_LZ4,
                                  ARCHIVE_FILTER_ZSTD};
    static const int formats[] = {ARCHIVE_FORMAT_ZIP, ARCHIVE_FORMAT_TAR, ARCHIVE_FORMAT_RAW};
    for (size_t i = 0; i < USP_COUNT(filters); i++)
        libarchive.archive_read_support_filter_by_code(unpacker->reader, filters[i]);
    for (size_t i = 0; i < USP_COUNT(formats); i++)
        libarchive.archive_read_support_format_by_code(unpacker->reader, formats[i]);
    return libarchive.archive_read_open(unpacker->reader, &unpacker->packed, NULL, supply, NULL) ==
           ARCHIVE_OK;
}

/* Members are read to their end here, so that the limit holds for those that are passed over. */
static usp_status pass_member(usp_input *input, uint64_t *passed, usp_error *error) {
    usp_status status = USP_OK;
    for (size_t size; status == USP_OK && (size = usp_input_take(input, BLOCK).size);)
        status = usp_input_check_growth(input, *passed += size, error);
    input->offset = ((usp_unpacker *)input->filter)->offset = 0;
    return status;
}

static bool is_wanted_once_unpacked(usp_span start, usp_wanted_fn is_wanted) {
    usp_input trial = {.memory = start};
    bool is_it = start.size && unpack(&trial, is_wanted, false, NULL) == USP_OK &&
                 is_wanted(usp_input_peek(&trial, TELLING_START));
    usp_input_close(&trial);
    return is_it;
}

static usp_status find_member(usp_input *input, usp_wanted_fn is_wanted, bool may_nest,
                              usp_error *error) {
    usp_unpacker *unpacker = (usp_unpacker *)input->filter;
    /* libarchive does not check every allocation that it makes as it starts. */
    if (!usp_has_room(4 * BLOCK) || !(unpacker->reader = libarchive.archive_read_new()))
        return usp_fail_no_memory(error);
    errno = 0;
    unpacker->filter.read = read_member;
    struct archive_entry *entry;
    uint64_t passed = 0;
    int result = open_reader(unpacker) ? ARCHIVE_OK : ARCHIVE_FATAL;
    while (result >= ARCHIVE_WARN && !*unpacker->damage) {
        result = libarchive.archive_read_next_header(unpacker->reader, &entry);
        if (result == ARCHIVE_EOF)
            return usp_fail(error, USP_ERROR_FORMAT,
                            "it is an archive, but no file in it is of a kind that can be read");
        if (result < ARCHIVE_WARN)
            break;
        if (libarchive.archive_format(unpacker->reader) == ARCHIVE_FORMAT_RAW ||
            is_wanted(usp_input_peek(input, TELLING_START)))
            return USP_OK;
        unpacker->holds_packed =
            may_nest && is_wanted_once_unpacked(usp_input_peek(input, TELLING_START), is_wanted);
        if (unpacker->holds_packed)
            return USP_OK;
        usp_status status = pass_member(input, &passed, error);
        if (status != USP_OK)
            return status;
    }
    if (!*unpacker->damage)
        note_damage(input);
    if (input->problem == ENOMEM)
        return usp_fail_no_memory(error);
    return usp_fail(error, USP_ERROR_FORMAT, "%s", usp_input_damage(input));
}

#endif

static usp_unpacker *add_unpacker(usp_input *input) {
    usp_unpacker *unpacker = usp_alloc(1, sizeof *unpacker);
    if (unpacker) {
        *unpacker = (usp_unpacker){.filter = {read_as_it_is, close_unpacker}, .packed = *input};
        *input = (usp_input){.filter = &unpacker->filter};
    }
    return unpacker;
}

static usp_status unpack(usp_input *input, usp_wanted_fn is_wanted, bool may_nest,
                         usp_error *error) {
    if (!usp_input_peek(input, 1).size)
        return USP_OK;
    usp_unpacker *unpacker = add_unpacker(input);
    if (unpacker && (unpacker->decoder = usp_decoder_create(&unpacker->packed))) {
        unpacker->filter.read = read_decoded;
        if (!usp_input_peek(input, 1).size)
            return USP_OK;
        unpacker = add_unpacker(input); /* It may hold a tar. */
    }
    if (!unpacker)
        return usp_fail_no_memory(error);
#if USP_WITH_LIBARCHIVE
    if (usp_import(&libarchive.library, NULL) != USP_OK)
        unpacker->absence = "libarchive cannot be loaded";
    if (!unpacker->absence)
        return find_member(input, is_wanted, may_nest, error);
#else
    (void)is_wanted, (void)may_nest;
    unpacker->absence = "this build has no libarchive";
#endif
    return USP_OK;
}

static const usp_unpacker *unpacker_of(const usp_input *input) {
    bool is_ours = input->filter && input->filter->close == close_unpacker;
    return is_ours ? (const usp_unpacker *)input->filter : NULL;
}

usp_status usp_input_unpack(usp_input *input, usp_wanted_fn is_wanted, usp_error *error) {
    usp_status status = unpack(input, is_wanted, true, error);
    const usp_unpacker *unpacker = unpacker_of(input);
    return status == USP_OK && unpacker && unpacker->holds_packed
               ? unpack(input, is_wanted, false, error)
               : status;
}

/* Damage to the file itself explains any in what it holds. */
const char *usp_input_damage(const usp_input *input) {
    const char *damage = NULL;
    for (const usp_unpacker *unpacker; (unpacker = unpacker_of(input)); input = &unpacker->packed)
        damage = *unpacker->damage ? unpacker->damage : damage;
    return damage;
}

const char *usp_input_unpack_problem(const usp_input *input) {
    const usp_unpacker *unpacker = unpacker_of(input);
    return unpacker ? unpacker->absence : NULL;
}

usp_status usp_input_fail_unknown(const usp_input *input, const char *what, usp_error *error) {
    const char *damage = usp_input_damage(input), *problem = usp_input_unpack_problem(input);
    if (damage)
        return usp_fail(error, USP_ERROR_FORMAT, "%s", damage);
    return usp_fail(error, USP_ERROR_FORMAT, "it is %s%s%s", what,
                    problem ? "; if it is compressed, unpack it first, as " : "",
                    problem ? problem : "");
}

usp_status usp_input_check_growth(const usp_input *input, uint64_t size, usp_error *error) {
    enum { FREE_ALLOWANCE = 128 << 20 };
    const usp_unpacker *unpacker = unpacker_of(input);
    while (unpacker && unpacker_of(&unpacker->packed))
        unpacker = unpacker_of(&unpacker->packed);
    if (!unpacker || size <= FREE_ALLOWANCE + unpacker->packed.offset * USP_MAX_RATIO)
        return USP_OK;
    return usp_fail(error, USP_ERROR_LIMIT,
                    "it inflates to more than %d times its size; unpack it first", USP_MAX_RATIO);
}
