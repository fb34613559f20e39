// Finds optimizers by name.
#include "embedding/optimizer_code.h"

#include <stdio.h>
#include <string.h>

int kiln_optimizer_count(void) {
    int count = 0;
    while (kiln_built_in_optimizers[count])
        count++;
    return count;
}

const kiln_optimizer *kiln_optimizer_at(int index) {
    return index >= 0 && index < kiln_optimizer_count() ? kiln_built_in_optimizers[index] : NULL;
}

kiln_status kiln_optimizer_find(const char *name, const kiln_optimizer **optimizer) {
    KILN_REQUIRE(optimizer, "optimizer is null");
    *optimizer = NULL;
    KILN_REQUIRE(name, "name is null");
    char known[768] = "";
    size_t length = 0;
    for (int i = 0; (*optimizer = kiln_optimizer_at(i)); i++) {
        if (strcmp((*optimizer)->name, name) == 0)
            return KILN_OK;
        if (length < sizeof known)
            length +=
                snprintf(known + length, sizeof known - length, "%s%s", i ? ", " : "", (*optimizer)->name);
    }
    return kiln_fail(KILN_INVALID_ARGUMENT, "there is no optimizer '%s'; there are %s", name, known);
}
