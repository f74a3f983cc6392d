#include "dashboard/endpoints.h"
#include "dashboard/metrics.h"

/* The figures name no team, job or worker, so any token may read those of the whole farm. */
static bool get_metrics(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    JSON(farm, scheduler_describe(server->scheduler, NULL));
    (void)err;
    request->type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_write(server->dashboard->metrics, farm, store_root_size(server->stores),
                  &request->message);
    return true;
}

static const struct route routes[] = {
    { "GET", "/metrics", ANY_TOKEN, get_metrics },
    { "GET", "/", ANYONE, page_get_html },
    { "GET", "/page.css", ANYONE, page_get_css },
    { "GET", "/page.js", ANYONE, page_get_js },
    { "GET", "/page.svg", ANYONE, page_get_icon },
    { "GET", "/v1/history", CLIENTS, recent_list },
    { "GET", "/v1/history/jobs/*", CLIENTS, recent_get },
    { "GET", "/v1/history/reports/*", CLIENTS, resources_get },
    { "POST", "/v1/tokens", CLIENTS, invite_create, .most_plain_bytes = 1 << 10 },
    { 0 },
};

const struct service dashboard_service = { routes, history_start, history_stop };
