// Opens a plug-in, and refuses one that does not fit this library.
#include "embedding/plugin.h"
#include "embedding/registry.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The loader would map a file that was cut short, and crash on reading it.
static kiln_status require_whole_file(const char *path) {
    struct stat status;
    FILE *file = NULL;
    KILN_REQUIRE(stat(path, &status) != 0 || S_ISREG(status.st_mode), "the plug-in %s is not a file", path);
    KILN_REQUIRE((file = fopen(path, "rbe")), "cannot open the plug-in %s: %s", path, strerror(errno));
    ElfW(Ehdr) header;
    const bool is_elf =
        fread(&header, sizeof header, 1, file) == 1 && !memcmp(header.e_ident, ELFMAG, SELFMAG);
    fclose(file);
    KILN_REQUIRE(is_elf, "%s is not a plug-in; kiln-build-optimizer makes one from a template", path);
    KILN_REQUIRE(header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize <= (uint64_t)status.st_size,
                 "the plug-in %s is cut short; copy or build it again", path);
    return KILN_OK;
}

// For a name that it has seen, dlopen returns the old code even if the file has been rebuilt since. So each
// call spells the path in a new way, which makes it look at the file.
static void *open_afresh(const char *absolute_path) {
    static unsigned calls;
    char spelling[2 * 32 + PATH_MAX], *end = spelling;
    for (unsigned bits = __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED); bits > 0; bits /= 2)
        end = stpcpy(end, bits % 2 ? "/." : "//");
    snprintf(end, PATH_MAX, "%s", absolute_path);
    return dlopen(spelling, RTLD_NOW | RTLD_LOCAL);
}

static kiln_status require_compatible(const char *path, const kiln_plugin *plugin) {
    KILN_REQUIRE(plugin, "%s is a library, but not an optimizer plug-in", path);
    KILN_REQUIRE(strcmp(plugin->version, KILN_VERSION) == 0,
                 "the plug-in %s was built for Kiln %s, but this is Kiln %s; build it again", path,
                 plugin->version, KILN_VERSION);
    KILN_REQUIRE(plugin->layout == KILN_LAYOUT,
                 "the plug-in %s was built against other headers than this library; build it again with the "
                 "script that came with this one",
                 path);
    return KILN_OK;
}

kiln_status kiln_optimizer_load(const char *path, const kiln_optimizer **optimizer) {
    KILN_REQUIRE(optimizer, "optimizer is null");
    *optimizer = NULL;
    KILN_REQUIRE(path, "path is null");
    KILN_TRY(require_whole_file(path));
    char absolute_path[PATH_MAX];
    KILN_REQUIRE(realpath(path, absolute_path), "cannot open the plug-in %s: %s", path, strerror(errno));
    void *library = open_afresh(absolute_path);
    KILN_REQUIRE(library, "cannot load the plug-in %s: %s", path, dlerror());

    const kiln_plugin *plugin = dlsym(library, "kiln_plugin_entry");
    kiln_status status = require_compatible(path, plugin);
    if (status == KILN_OK)
        status = kiln_register_plugin(plugin);
    if (status != KILN_OK) {
        dlclose(library);
        return status;
    }
    *optimizer = plugin->optimizer;
    return KILN_OK;
}
