// An .npz file is a zip archive of .npy files.
#include "harness/npz.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    unsigned char *data;
    size_t size;
} bytes;

static _Noreturn void skip_unreadable(test *t, const char *name) {
    char reason[600];
    snprintf(reason, sizeof reason, "cannot read %s", name);
    skip_test(t, reason);
}

static bytes read_shared_file(test *t, const char *name) {
    enum { MOST_BYTES = 4 << 20 };
    const char *folder = getenv("KILN_SHARED");
    char path[512];
    snprintf(path, sizeof path, "%s/%s", folder ? folder : "../shared", name);
    bytes contents = {test_memory(t, MOST_BYTES, 1)};
    FILE *file = fopen(path, "rb");
    if (!file)
        skip_unreadable(t, path);
    contents.size = fread(contents.data, 1, MOST_BYTES, file);
    fclose(file);
    return contents;
}

static size_t number_at(const unsigned char *data, size_t size) {
    size_t number = 0;
    memcpy(&number, data, size);
    return number;
}

static const unsigned char *find_directory_entry(bytes archive, const char *member) {
    enum { NAME_LENGTH = 28, NAME = 46 };
    const size_t length = strlen(member);
    for (const unsigned char *at = archive.data; at + NAME + length <= archive.data + archive.size; at++)
        if (memcmp(at, "PK\1\2", 4) == 0 && number_at(at + NAME_LENGTH, 2) == length &&
            memcmp(at + NAME, member, length) == 0)
            return at;
    return NULL;
}

// Every system has zlib, but not its header. A zip member is a zlib stream without the first two bytes and
// the checksum, so uncompress complains after it has done its work, and the archive's CRC is the judge.
static bytes extract(test *t, bytes archive, const char *member) {
    enum { CRC = 16, PACKED_SIZE = 20, SIZE = 24, HEADER_OFFSET = 42 }; // in the directory
    enum { NAME_LENGTH = 26, EXTRA_LENGTH = 28, NAME = 30 };            // in the member's header
    void *zlib = dlopen("libz.so.1", RTLD_LAZY);
    const unsigned char *entry = find_directory_entry(archive, member);
    if (!zlib || !entry || number_at(entry + HEADER_OFFSET, 4) + NAME > archive.size)
        skip_unreadable(t, zlib ? member : "libz.so.1");
    int (*uncompress)(void *, size_t *, const void *, size_t) = dlsym(zlib, "uncompress");
    unsigned long (*crc32)(unsigned long, const void *, unsigned) = dlsym(zlib, "crc32");

    unsigned char *header = archive.data + number_at(entry + HEADER_OFFSET, 4);
    unsigned char *stream =
        header + NAME + number_at(header + NAME_LENGTH, 2) + number_at(header + EXTRA_LENGTH, 2) - 2;
    const size_t stream_size = number_at(entry + PACKED_SIZE, 4) + 2;
    if (stream + stream_size > archive.data + archive.size)
        skip_unreadable(t, member);
    stream[0] = 0x78;
    stream[1] = 0x9c;
    bytes contents = {.size = number_at(entry + SIZE, 4)};
    contents.data = test_memory(t, (int64_t)contents.size + 1, 1);
    uncompress(contents.data, &contents.size, stream, stream_size);
    if (crc32(0, contents.data, contents.size) != number_at(entry + CRC, 4))
        skip_unreadable(t, member);
    return contents;
}

kiln_array npz_array(test *t, const char *file, const char *name) {
    enum { HEADER_LENGTH = 8, HEADER = 10 };
    static const char *const type_codes[KILN_DTYPES] = {
        [KILN_F32] = "'<f4'", [KILN_F64] = "'<f8'", [KILN_I32] = "'<i4'", [KILN_I64] = "'<i8'"};
    char member[128];
    snprintf(member, sizeof member, "%s.npy", name);
    const bytes npy = extract(t, read_shared_file(t, file), member);
    const size_t header_length = number_at(npy.data + HEADER_LENGTH, 2), start = HEADER + header_length;
    for (kiln_dtype dtype = 0; dtype < KILN_DTYPES && start <= npy.size; dtype++)
        if (type_codes[dtype] && memmem(npy.data + HEADER, header_length, type_codes[dtype], 5))
            return (kiln_array){npy.data + start, (int64_t)((npy.size - start) / kiln_dtype_size(dtype)),
                                dtype};
    skip_unreadable(t, member);
}
