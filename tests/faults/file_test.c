/* Files that change while they are open, with and without a descriptor to read them through. */
#include "base/file.h"
#include "base/stream.h"
#include "support/test.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIZE = (1 << 20) + 123, MIDDLE = SIZE / 2, OLD = 1, NEW = 2, MANY = 300 };

static char folder[] = "/tmp/unspool-file-XXXXXX", path[64], moved[64];
static uint8_t contents[NEW + 1][SIZE];

static void write_file(const char *name, const char *mode, int build) {
    FILE *stream = fopen(name, mode);
    assert_non_null(stream);
    assert_int_equal(fwrite(contents[build], 1, SIZE, stream), SIZE);
    assert_int_equal(fclose(stream), 0);
    /* As a reproducible build would, so that the time tells nothing. */
    assert_int_equal(utimensat(AT_FDCWD, name, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
}

static uint64_t touched_ns(const char *name) {
    usp_file_identity identity;
    assert_int_equal(usp_file_identify(name, &identity, NULL), USP_OK);
    return identity.modified_ns;
}

static void overwrite(const char *name) {
    for (uint64_t before = touched_ns(name); touched_ns(name) == before;)
        write_file(name, "w", NEW);
}

static int next_descriptor(void) {
    int descriptor = open("/dev/null", O_RDONLY);
    close(descriptor);
    return descriptor;
}

static usp_file open_plainly(void) {
    usp_file file;
    assert_int_equal(usp_file_open(&file, path, NULL), USP_OK);
    return file;
}

static usp_file open_and_lose_descriptor(void) {
    int descriptor = next_descriptor();
    usp_file file = open_plainly();
    assert_int_equal(close(descriptor), 0);
    return file;
}

static usp_file open_by_mapping(void) {
    int descriptor = open(path, O_RDONLY);
    size_t size = 2 * (size_t)SIZE;
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    usp_file file;
    assert_int_equal(usp_file_adopt_mapping(&file, mapping, size, path, NULL), USP_OK);
    assert_in_range(file.bytes.size, SIZE, SIZE + 65536);
    return file;
}

static bool has_old_bytes(const usp_file *file, size_t offset, size_t size) {
    usp_span bytes = usp_file_load_part(file, file->bytes, offset, size);
    return bytes.size == size && memcmp(bytes.data, contents[OLD] + offset, size) == 0;
}

static void cut(void) {
    assert_int_equal(truncate(path, MIDDLE + 10), 0);
}

static void rewrite(void) {
    overwrite(path);
}

static void move(void) {
    assert_int_equal(rename(path, moved), 0);
}

static void move_and_rewrite(void) {
    move();
    overwrite(moved);
}

static void replace(void) {
    write_file(moved, "w", NEW);
    assert_int_equal(rename(moved, path), 0);
}

static void erase(void) {
    assert_int_equal(unlink(path), 0);
}

static void check_each_way(void (*change)(void), bool is_felt) {
    usp_file (*const ways[])(void) = {open_plainly, open_and_lose_descriptor, open_by_mapping};
    for (size_t i = 0; i < USP_COUNT(ways); i++) {
        write_file(path, "w", OLD);
        usp_file file = ways[i]();
        assert_true(has_old_bytes(&file, 20000, 100));
        change();
        assert_true(has_old_bytes(&file, 20000, 100));
        if (is_felt) {
            assert_int_equal(usp_file_load_part(&file, file.bytes, MIDDLE, 20).size, 0);
            assert_int_equal(usp_file_problem(&file)->status, USP_ERROR_CHANGED);
            assert_non_null(strstr(usp_file_problem(&file)->message, path));
            assert_true(has_old_bytes(&file, 20000, 100));
        } else {
            assert_true(has_old_bytes(&file, 0, SIZE));
            assert_null(usp_file_problem(&file));
        }
        usp_file_close(&file);
    }
}

static void writes_are_reported(void **state) {
    (void)state;
    check_each_way(cut, true);
    check_each_way(rewrite, true);
    check_each_way(move_and_rewrite, true);
}

static void names_do_not_matter(void **state) {
    (void)state;
    check_each_way(move, false);
    check_each_way(replace, false);
    check_each_way(erase, false);
}

static void a_reused_descriptor_is_left_alone(void **state) {
    (void)state;
    write_file(path, "w", OLD);
    usp_file file = open_and_lose_descriptor();
    int theirs = open(path, O_RDONLY);
    assert_true(has_old_bytes(&file, 0, SIZE));
    usp_file_close(&file);
    assert_int_equal(lseek(theirs, 0, SEEK_CUR), 0);
    assert_int_equal(close(theirs), 0);
}

static void descriptors_are_few(void **state) {
    (void)state;
    static usp_file files[MANY];
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, before.rlim_max}), 0);
    write_file(path, "w", OLD);
    int first = next_descriptor();
    for (size_t i = 0; i < MANY; i++)
        files[i] = open_plainly();
    assert_in_range(next_descriptor(), first, first + 4);
    erase();
    for (size_t i = 0; i < MANY; i++) {
        assert_true(has_old_bytes(&files[i], MIDDLE, 9000));
        usp_file_close(&files[i]);
    }
    assert_int_equal(next_descriptor(), first);
    setrlimit(RLIMIT_NOFILE, &before);
}

/* Returns NULL unless it was given a wrong byte. */
static void *load_all(void *context) {
    usp_file *file = context;
    for (size_t at = 0; at < SIZE; at += 1000) {
        usp_span bytes = usp_file_load_part(file, file->bytes, at, 1000);
        if (bytes.size && memcmp(bytes.data, contents[OLD] + at, bytes.size) != 0)
            return file;
    }
    return NULL;
}

static void readers_race_a_writer(void **state) {
    (void)state;
    for (int round = 0; round < 20; round++) {
        write_file(path, "w", OLD);
        /* Another time than the writer's, which may come within the same tick of the clock. */
        assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{2, 0}, {2, 0}}, 0), 0);
        usp_file file = open_plainly();
        pthread_t threads[24];
        for (size_t i = 0; i < USP_COUNT(threads); i++)
            assert_int_equal(pthread_create(&threads[i], NULL, load_all, &file), 0);
        write_file(path, "r+", NEW);
        for (size_t i = 0; i < USP_COUNT(threads); i++) {
            void *wrong;
            pthread_join(threads[i], &wrong);
            assert_null(wrong);
        }
        assert_null(load_all(&file));
        usp_file_close(&file);
    }
}

static void append(void) {
    write_file(path, "a", OLD);
}

static void rewrite_longer(void) {
    rewrite();
    append();
}

static void check_stream(void (*change)(void), usp_status status, uint64_t least_size) {
    write_file(path, "w", OLD);
    usp_input input;
    assert_int_equal(usp_input_open(&input, path, NULL), USP_OK);
    assert_int_equal(usp_input_take(&input, 1).size, 1);
    change();
    for (usp_span byte; (byte = usp_input_take(&input, 1)).size;)
        assert_int_equal(byte.data[0], contents[OLD][(input.offset - 1) % SIZE]);
    assert_true(input.offset >= least_size);
    assert_int_equal(usp_input_finish(&input, USP_OK, path, NULL), status);
}

static void a_stream_may_only_grow(void **state) {
    (void)state;
    check_stream(append, USP_OK, 2 * (uint64_t)SIZE);
    check_stream(replace, USP_OK, SIZE);
    check_stream(cut, USP_ERROR_CHANGED, 1);
    check_stream(rewrite, USP_ERROR_CHANGED, 1);
    check_stream(rewrite_longer, USP_ERROR_CHANGED, 1);
}

static uint64_t resumed_after(void (*change)(void)) {
    write_file(path, "w", OLD);
    usp_input input;
    usp_landmark mark;
    assert_int_equal(usp_input_open(&input, path, NULL), USP_OK);
    usp_input_mark(&input, MIDDLE, &mark);
    usp_input_close(&input);
    change();
    assert_int_equal(usp_input_open(&input, path, NULL), USP_OK);
    usp_input_resume(&input, &mark);
    uint64_t offset = input.offset;
    usp_input_close(&input);
    return offset;
}

static void a_log_that_was_written_anew_is_read_from_its_start(void **state) {
    (void)state;
    assert_int_equal(resumed_after(append), MIDDLE);
    assert_int_equal(resumed_after(rewrite_longer), 0);
}

int main(void) {
    if (!mkdtemp(folder))
        return 1;
    (void)snprintf(path, sizeof path, "%s/file", folder);
    (void)snprintf(moved, sizeof moved, "%s/moved", folder);
    for (size_t build = OLD; build <= NEW; build++)
        for (size_t i = 0; i < SIZE; i++)
            contents[build][i] = (uint8_t)(i % 251 + build);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_are_reported),
        cmocka_unit_test(names_do_not_matter),
        cmocka_unit_test(a_reused_descriptor_is_left_alone),
        cmocka_unit_test(descriptors_are_few),
        cmocka_unit_test(readers_race_a_writer),
        cmocka_unit_test(a_stream_may_only_grow),
        cmocka_unit_test(a_log_that_was_written_anew_is_read_from_its_start),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    unlink(moved);
    rmdir(folder);
    return failed;
}
