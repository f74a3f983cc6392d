#include "api.h"
#include "base/clock.h"
#include "net/daemon.h"

struct store api_team_store(const struct request *request, const char *team)
{
    const struct server *server = request->context;
    return (struct store){ server->stores, team };
}

static bool health(struct request *request, struct err *err)
{
    (void)err;
    request->type = PLAIN_TEXT;
    request->status = daemon_is_stopping() ? 503 : 200;
    buf_add_text(&request->message, daemon_is_stopping() ? "stopping\n" : "ok\n");
    return true;
}

static bool ca_certificate(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    (void)err;
    request->type = PLAIN_TEXT;
    buf_add_text(&request->message, server->authority.certificate);
    return true;
}

static bool status(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    const struct token *token = &request->token;
    if (!scheduler_check(server->scheduler, err))
        return false;
    request->json = scheduler_describe(server->scheduler, token->team);
    json_object_set_new(request->json, "version", json_string(RNVCC_VERSION));
    json_object_set_new(request->json, "time", json_integer(clock_wall_ms() / 1000));
    json_object_set_new(request->json, "token",
                        json_pack("{s:o,s:s,s:s,s:b,s:b}", "name", json_text(token->name), "role",
                                  role_name(token->role), "team", token->team, "publish",
                                  token->may_publish, "gpu", token->may_use_gpus));
    return true;
}

static const struct route routes[] = {
    { "GET", "/healthz", ANYONE, health },
    { "GET", "/ca.pem", ANYONE, ca_certificate },
    { "GET", "/v1/status", ANY_TOKEN, status },
    { "POST", "/v1/jobs", CLIENTS, api_run_job },
    { "POST", "/v1/blobs/find", CLIENTS, api_find_blobs },
    { "POST", "/v1/blobs/put", CLIENTS, api_put_blobs },
    { "POST", "/v1/blobs/get", CLIENTS, api_get_blobs },
    { "POST", "/v1/records/find", CLIENTS, api_find_records },
    { "POST", "/v1/records/add", CLIENTS, api_add_record },
    { "POST", "/v1/work/poll", WORKERS, api_poll },
    { "POST", "/v1/work/leave", WORKERS, api_leave },
    { "POST", "/v1/work/blobs", WORKERS, api_task_blobs },
    { "POST", "/v1/work/report", WORKERS, api_task_report },
    { 0 },
};

const struct service core_service = { routes };
