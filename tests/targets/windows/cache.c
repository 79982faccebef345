/* Another process wins the race to a shared cache, and keeps its file open. */
#include "check.h"

#define ID "0123456789ABCDEF0123456789ABCDEF1"
static const char symbols[] = "MODULE windows x86_64 " ID " app.pdb\nFUNC 10 8 0 found\n";

static usp_status fetch(void *context, const char *url, usp_download *download, usp_error *error) {
    (void)context;
    if (!strstr(url, "app.sym"))
        return USP_ERROR_NOT_FOUND;
    CreateDirectoryA("cache/app.pdb", NULL);
    CreateDirectoryA("cache/app.pdb/" ID, NULL);
    FILE *winner = fopen("cache/app.pdb/" ID "/app.sym", "wb");
    CHECK(winner && fputs(symbols, winner) >= 0 && fclose(winner) == 0);
    CHECK(fopen("cache/app.pdb/" ID "/app.sym", "rb"));
    return usp_download_write(download, symbols, strlen(symbols), error);
}

int main(int count, char **words) {
    CHECK(count == 2 && SetCurrentDirectoryA(words[1]));
    usp_finder *finder;
    usp_finder_options places = {.size = sizeof places, .cache_folder = "cache", .fetch = fetch};
    CHECK(usp_finder_create(&places, &finder, NULL) == USP_OK);
    CHECK(usp_finder_add_symbol_path(finder, "test://store", NULL) == USP_OK);

    usp_symbolizer *symbolizer;
    usp_symbolizer_options options = {
        .size = sizeof options, .provider = usp_finder_provide, .provider_context = finder};
    CHECK(usp_symbolizer_create(&options, &symbolizer, NULL) == USP_OK);

    usp_module *module;
    usp_module_info info = {
        .size = sizeof info, .format = USP_FORMAT_PE, .debug_file = "app.pdb", .debug_id = ID};
    CHECK(usp_module_declare(&info, &module, NULL) == USP_OK);
    usp_symbol symbol;
    CHECK(usp_symbolize(symbolizer, module, 0x10, 0, &symbol, 1) == 1);
    CHECK(strcmp(symbol.function, "found") == 0);
    return 0;
}
