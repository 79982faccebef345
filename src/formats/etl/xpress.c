#include "formats/etl/xpress.h"

/* A length goes on in a wider field whenever one is full: 3 bits, 4, 8, 16 and 32. Two matches
 * share the byte of their 4 bits; `half` holds the second, plus 1, until it is used. */
static uint64_t read_length(usp_reader *reader, unsigned first, unsigned *half) {
    enum { SHORTEST = 3 };
    if (first < 7)
        return SHORTEST + first;
    unsigned nibble = *half - 1;
    if (*half) {
        *half = 0;
    } else {
        uint8_t pair = usp_read8(reader);
        nibble = pair & 15;
        *half = 1U + (pair >> 4);
    }
    if (nibble < 15)
        return SHORTEST + 7 + nibble;
    uint8_t byte = usp_read8(reader);
    if (byte < 255)
        return SHORTEST + 7 + 15 + (unsigned)byte;
    uint16_t whole = usp_read16(reader);
    return SHORTEST + (uint64_t)(whole ? whole : usp_read32(reader));
}

/* The source may overlap what is written, which then repeats it. */
static void copy_match(uint8_t *to, size_t distance, size_t length, size_t room) {
    enum { WORD = 8 };
    const uint8_t *from = to - distance;
    if (distance >= WORD && room - length >= WORD) {
        for (size_t i = 0; i < length; i += WORD)
            memcpy(to + i, from + i, WORD);
    } else {
        for (size_t i = 0; i < length; i++)
            to[i] = from[i];
    }
}

size_t usp_xpress_inflate(usp_span packed, uint8_t *bytes, size_t size) {
    usp_reader reader = {.span = packed};
    size_t done = 0;
    uint32_t flags = 0;
    unsigned flag_count = 0, half = 0;
    while (done < size) {
        if (!flag_count) {
            flags = usp_read32(&reader);
            flag_count = 32;
        }
        if (!(flags >> --flag_count & 1)) {
            bytes[done] = usp_read8(&reader);
            if (reader.problem)
                break;
            done++;
            continue;
        }
        uint16_t match = usp_read16(&reader);
        size_t distance = 1U + (match >> 3);
        size_t length = usp_clamp(read_length(&reader, match & 7, &half), size - done);
        if (reader.problem || distance > done)
            break;
        copy_match(bytes + done, distance, length, size - done);
        done += length;
    }
    return done;
}
