#include "dashboard/history.h"
#include "net/log.h"

void history_add(struct server *server, const struct ended_job *job)
{
    ARENA(arena);
    (void)server;
    LOG("job", "job", job->id, "user", job->token->name, "team", job->token->team, "file",
        job->graph->label, "end", job->fault ? job->fault->text : "done", "ms",
        arena_printf(&arena, "%lld", (long long)job->ms));
}
