/* confine.h: what the kernel lets the warden and its job do, whatever the warden decides. */
#pragma once
#include "order.h"

/* Leaves this process no capability, and of the files only those of the order and /proc. */
bool confine_warden(const struct order *order, struct err *err);
/* A Landlock ruleset that allows the loader and no other file; or -1. */
int confine_rules_for_job(const struct order *order);
bool confine_by(int rules);
