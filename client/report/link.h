/* link.h: gives separable kernels the figures that they have after a device link. */
#pragma once
#include "report/scan.h"

/* Drops each unlinked kernel that was also found linked. Then links the scan's pieces, for each
 * architecture that needs it. Where a link fails, that is printed and the figures stay unknown. */
bool link_kernels(struct scan *scan, const struct strs *flags, const char *dir, struct err *err);
