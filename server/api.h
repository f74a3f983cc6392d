/* api.h: the server's endpoints (docs/protocol.md). */
#pragma once
#include "authority.h"
#include "http.h"
#include "net/chunk.h"
#include "scheduler.h"

struct server {
    struct authority authority;
    struct store_root *stores;
    struct chunk_index *chunks;
    struct scheduler *scheduler;
};

extern const struct route api_routes[];
struct store api_team_store(const struct request *request, const char *team);

typedef bool api_handler(struct request *request, struct err *err);
api_handler api_run_job;
api_handler api_find_blobs, api_put_blobs, api_get_blobs, api_find_records, api_add_record;
api_handler api_poll, api_leave, api_task_blobs, api_task_report;
