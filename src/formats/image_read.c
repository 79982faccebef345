/* Telling the formats apart. */
#include "formats/breakpad/breakpad.h"
#include "formats/elf/elf_image.h"
#include "formats/go/pclntab.h"
#include "formats/macho/macho.h"
#include "formats/pdb/pdb.h"
#include "formats/pe/pe.h"

static const struct {
    bool (*recognise)(usp_span start);
    usp_status (*read)(const usp_image_source *source, usp_arena *arena, usp_image *image,
                       usp_error *error);
} readers[] = {
    {usp_is_elf, usp_elf_read_image},     {usp_is_pe, usp_pe_read_image},
    {usp_is_macho, usp_macho_read_image}, {usp_is_breakpad, usp_breakpad_read_image},
    {usp_is_pdb, usp_pdb_read_image},
};

usp_status usp_image_read(const usp_image_source *source, usp_arena *arena, usp_image *image,
                          usp_error *error) {
    enum { MAGIC_SIZE = 64 };
    *image = (usp_image){0};
    usp_span start = usp_source_bytes(source, 0, MAGIC_SIZE);
    if (!start.size)
        return source->mapped
                   ? usp_fail(error, USP_ERROR_NOT_FOUND, "its header is not in readable memory")
                   : usp_fail(error, USP_ERROR_FORMAT, "the file is empty");
    for (size_t i = 0; i < USP_COUNT(readers); i++) {
        if (!readers[i].recognise(start))
            continue;
        usp_status status = readers[i].read(source, arena, image, error);
        return status != USP_OK || usp_go_add_table(image, source, arena)
                   ? status
                   : usp_fail_no_memory(error);
    }
    return usp_fail(error, USP_ERROR_FORMAT, "not an ELF, PE or Mach-O binary, nor a symbol file");
}
