m4_define([<KILN_EACH>], [<m4_patsubst(KILN_NAMES, [< *\([^ ]+\)>], [<$1
>])>])
m4_divert(0)m4_dnl
// The binary operators, generated from the names of the files in templates/binary/.
#include "binary/entry.h"

KILN_EACH([<extern const kiln_binary_entry kiln_binary_\1_entry;>])
const kiln_binary_entry *const kiln_binary_entries[] = {
KILN_EACH([<    &kiln_binary_\1_entry,>])};
const int kiln_binary_entry_count = KILN_COUNT_OF(kiln_binary_entries);
