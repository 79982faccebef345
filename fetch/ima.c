#include "ima.h"

#if USP_WITH_OPENSSL

#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Few users enforce signatures, so libcrypto is opened only for them. */
#define EACH_FUNCTION(X) \
    X(ERR_clear_error) \
    X(EVP_DigestInit) \
    X(EVP_DigestUpdate) \
    X(EVP_MD_CTX_free) \
    X(EVP_MD_CTX_new) \
    X(EVP_VerifyFinal) \
    X(EVP_get_digestbyname) \
    X(PEM_read_X509) \
    X(X509_free) \
    X(X509_get0_pubkey) \
    X(d2i_X509_fp)

/* The signature's header, as in the kernel's security.ima attribute. */
enum { TYPE, VERSION, HASH, KEY_ID, LENGTH = KEY_ID + 4, HEADER_SIZE = LENGTH + 2 };
enum { DIGITAL_SIGNATURE = 3, LONGEST_SIGNATURE = 2048 };

struct usp_ima_check {
#define DECLARE(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
    EACH_FUNCTION(DECLARE)
    EVP_MD_CTX *digest;
    bool has_failed;
    size_t size;
    uint8_t signature[HEADER_SIZE + LONGEST_SIGNATURE];
};

/* ISO C has no cast from an object's address to a function's. */
static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

static bool open_libcrypto(usp_ima_check *check) {
    /* Never closed: it leaves handlers behind. */
    void *library = dlopen("libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION), RTLD_LAZY);
#define FIND(name) &&find(library, #name, (void *)&check->name)
    return library EACH_FUNCTION(FIND);
}

static void read_hex(usp_ima_check *check, const char *text, const char *end) {
    while (text < end && isspace((unsigned char)*text))
        text++;
    for (; end - text >= 2 && isxdigit((unsigned char)text[0]) &&
           isxdigit((unsigned char)text[1]) && check->size < sizeof check->signature;
         text += 2)
        check->signature[check->size++] = (uint8_t)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
}

static const char *start_digest(usp_ima_check *check) {
    static const char *const hashes[] = {
        [2] = "sha1", [4] = "sha256", "sha384", "sha512", "sha224"};
    const uint8_t *header = check->signature;
    if (check->size <= HEADER_SIZE || header[TYPE] != DIGITAL_SIGNATURE || header[VERSION] != 2 ||
        header[HASH] >= sizeof hashes / sizeof *hashes || !hashes[header[HASH]])
        return "its signature is damaged, or of an unknown kind";
    if (!open_libcrypto(check))
        return "libcrypto, which verifies signatures, could not be loaded";
    const EVP_MD *hash = check->EVP_get_digestbyname(hashes[header[HASH]]);
    check->digest = hash ? check->EVP_MD_CTX_new() : NULL;
    return check->digest && check->EVP_DigestInit(check->digest, hash) == 1
               ? NULL
               : "libcrypto cannot compute the hash that was signed";
}

usp_ima_check *usp_ima_begin(const char *signature, size_t length, const char **problem) {
    usp_ima_check *check = calloc(1, sizeof *check);
    if (check)
        read_hex(check, signature, signature + length);
    *problem = check ? start_digest(check) : "out of memory";
    if (!*problem)
        return check;
    usp_ima_end(check);
    return NULL;
}

void usp_ima_add(usp_ima_check *check, const void *bytes, size_t size) {
    check->has_failed |= check->EVP_DigestUpdate(check->digest, bytes, size) != 1;
}

/* A certificate is in PEM or DER. Any other file is passed over. */
static bool is_signed_by(const usp_ima_check *check, const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    X509 *certificate = check->PEM_read_X509(file, NULL, NULL, NULL);
    if (!certificate && fseek(file, 0, SEEK_SET) == 0)
        certificate = check->d2i_X509_fp(file, NULL);
    (void)fclose(file);
    EVP_PKEY *key = certificate ? check->X509_get0_pubkey(certificate) : NULL;
    bool is_signed = key && check->EVP_VerifyFinal(check->digest, check->signature + HEADER_SIZE,
                                                   (unsigned)(check->size - HEADER_SIZE), key) == 1;
    check->X509_free(certificate);
    check->ERR_clear_error(); /* libcurl would take them for its own. */
    return is_signed;
}

static bool is_signed_from(const usp_ima_check *check, const char *folder, int length) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%.*s", length, folder);
    DIR *listing = opendir(path);
    bool is_signed = false;
    for (const struct dirent *entry; listing && !is_signed && (entry = readdir(listing));)
        is_signed =
            entry->d_name[0] != '.' &&
            snprintf(path, sizeof path, "%.*s/%s", length, folder, entry->d_name) < PATH_MAX &&
            is_signed_by(check, path);
    if (listing)
        closedir(listing);
    return is_signed;
}

const char *usp_ima_verify(usp_ima_check *check, const char *certificate_path) {
    for (const char *at = certificate_path; *at && !check->has_failed; at += *at == ':') {
        size_t length = strcspn(at, ":");
        if (length < PATH_MAX && is_signed_from(check, at, (int)length))
            return NULL;
        at += length;
    }
    return "no certificate in DEBUGINFOD_IMA_CERT_PATH verifies its signature";
}

void usp_ima_end(usp_ima_check *check) {
    if (check && check->digest)
        check->EVP_MD_CTX_free(check->digest);
    free(check);
}

#else

static const char *const unsupported = "this build has no OpenSSL to verify its signature";

usp_ima_check *usp_ima_begin(const char *signature, size_t length, const char **problem) {
    (void)signature, (void)length;
    *problem = unsupported;
    return NULL;
}

void usp_ima_add(usp_ima_check *check, const void *bytes, size_t size) {
    (void)check, (void)bytes, (void)size;
}

const char *usp_ima_verify(usp_ima_check *check, const char *certificate_path) {
    (void)check, (void)certificate_path;
    return unsupported;
}

void usp_ima_end(usp_ima_check *check) {
    (void)check;
}

#endif
