// The list of built-in optimizers. NAMES has their names, with + between.
m4_divert(0)[<//>] Generated from templates/optimizer/registry.m4 and the names of the optimizers' templates.
#include "embedding/registry.h"

KILN_FOR([<NAME>], [<extern const kiln_optimizer kiln_description_of_[<>]NAME;
>], m4_translit(NAMES, +, [<,>]))
const kiln_optimizer *const kiln_built_in_optimizers[] = {
KILN_FOR([<NAME>], [<    &kiln_description_of_[<>]NAME,
>], m4_translit(NAMES, +, [<,>]))    NULL,
};
