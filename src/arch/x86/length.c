#include "arch/x86/length.h"

#include "arch/x86/patterns.h"

enum { MAP_0F = 1, MAP_0F38 = 2, MAP_0F3A = 3, LAST_MAP = 6, LONGEST = 15 };

static bool has_immediate(unsigned map, unsigned opcode) {
    if (map != MAP_0F)
        return map == MAP_0F3A;
    return (opcode >= 0x70 && opcode <= 0x73) || opcode == 0xc2 ||
           (opcode >= 0xc4 && opcode <= 0xc6);
}

static bool is_prefix(uint8_t byte, bool is_64_bit) {
    static const uint8_t prefixes[] = {0x66, 0x67, 0xf2, 0xf3, 0x2e, 0x3e, 0x26, 0x36, 0x64, 0x65};
    return memchr(prefixes, byte, sizeof prefixes) || (is_64_bit && (byte & 0xf0) == 0x40);
}

size_t usp_x86_extension_length(usp_span code, bool is_64_bit) {
    static const uint8_t groups[] = {0x01, 0x0d, 0x18, 0x1c,
                                     0x1e, 0xae, 0xc7}; /* That still grow. */
    usp_reader bytes = usp_reader_at(usp_span_clip(code, 0, LONGEST), 0);
    uint8_t first = usp_read8(&bytes);
    while (is_prefix(first, is_64_bit))
        first = usp_read8(&bytes);
    unsigned second = usp_read8(&bytes), map = MAP_0F, opcode = second;
    /* In 32-bit code these bytes are les, lds and bound, unless no memory operand follows. */
    if ((first == 0xc4 || first == 0xc5 || first == 0x62) && (is_64_bit || second >= 0xc0)) {
        map = first == 0xc5 ? MAP_0F : second & (first == 0x62 ? 7 : 31);
        usp_reader_skip(&bytes, first == 0x62 ? 2 : first == 0xc4);
        opcode = usp_read8(&bytes);
    } else if (first == 0x0f && (second == 0x38 || second == 0x3a)) {
        map = second == 0x38 ? MAP_0F38 : MAP_0F3A;
        opcode = usp_read8(&bytes);
    } else if (first != 0x0f || !memchr(groups, (int)second, sizeof groups)) {
        return 0;
    }
    size_t operand = usp_x86_operand_length(usp_span_from(bytes.span, bytes.offset));
    usp_reader_skip(&bytes, operand + has_immediate(map, opcode));
    return operand && map && map <= LAST_MAP && !bytes.problem ? bytes.offset : 0;
}
