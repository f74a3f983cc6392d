/* endpoints.h: the page, and what it and `rnvcc top` ask for (docs/monitoring.md). */
#pragma once
#include "dashboard/history.h"
#include "dashboard/summary.h"

api_handler page_get_html, page_get_css, page_get_js, page_get_icon;
api_handler recent_list, recent_get, resources_get, invite_create;

/* The caller's team's job whose key is the request's tail. */
bool recent_find(struct request *request, struct summary *job, struct err *err);
