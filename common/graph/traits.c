#include "graph/traits.h"

struct strs stage_traits(const struct stage *stage, struct arena *arena)
{
    (void)stage, (void)arena;
    return (struct strs){ 0 };
}
