/* api.h: the server's parts, and the endpoints of rnvcc's own protocol (docs/protocol.md). */
#pragma once
#include "authority.h"
#include "http.h"
#include "net/chunk.h"
#include "net/join.h"
#include "scheduler.h"

struct server {
    struct authority authority;
    struct join join; /* with no secret */
    struct tokens *tokens;
    struct store_root *stores;
    struct chunk_index *chunks;
    struct scheduler *scheduler;
    const char *data_dir;
    struct strs offered_toolkits;

    /* Each service's own state. */
    struct compiles *compiles;
    struct dashboard *dashboard;
    struct toolkits *toolkits;
};

/* A group of endpoints. `start` runs before the first request and `stop` after the last; either
 * may be NULL. */
struct service {
    const struct route *routes;
    bool (*start)(struct server *server, struct arena *arena, struct err *err);
    void (*stop)(struct server *server);
};
extern const struct service core_service, compile_service, dashboard_service, toolkit_service;

struct store api_team_store(const struct request *request, const char *team);

typedef bool api_handler(struct request *request, struct err *err);
api_handler api_run_job;
api_handler api_find_blobs, api_put_blobs, api_get_blobs, api_find_records, api_add_record;
api_handler api_poll, api_leave, api_task_blobs, api_task_report;
