/* What workers ask and tell. A worker reaches a team's store only through a task that it holds. */
#include "api.h"
#include "base/clock.h"
#include "long_messages.h"
#include "net/pack.h"
#include <sys/eventfd.h>

enum { MOST_OFFER_BYTES = 256 << 10 };

static struct worker_name get_worker(struct request *request)
{
    return (struct worker_name){ request->token.id, get_text(&request->in) };
}

bool api_poll(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct poll poll = { .team = request->token.team, .offer = get_bytes(&request->in) };
    struct wire in = { poll.offer, false };
    struct worker_offer offer;
    if (poll.offer.n > MOST_OFFER_BYTES)
        return err_set(err, ERR_LIMIT, "the worker's offer is past the limit of %d KiB",
                       MOST_OFFER_BYTES >> 10);
    poll.running = task_ids_decode(&request->in, &request->arena);
    offer_decode(&in, &request->arena, &offer);
    if (!wire_end(&request->in, "the poll", err) || !wire_end(&in, "the worker's offer", err))
        return false;
    FD(wake, poll.wake = eventfd(0, EFD_CLOEXEC));
    if (wake < 0)
        return err_errno(err, "cannot wait for work");
    poll.name = (struct worker_name){ request->token.id, offer.session };
    if (!scheduler_poll(server->scheduler, &poll, err))
        return false;
    request_wait(request, wake, HEARTBEAT_MS);
    scheduler_take_orders(server->scheduler, &poll, &request->message);
    return true;
}

bool api_leave(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct worker_name name = get_worker(request);
    bool gone = get_below(&request->in, 2);
    return wire_end(&request->in, "the farewell", err) &&
           scheduler_retire(server->scheduler, &name, gone, err);
}

struct held_task {
    struct worker_name worker;
    uint64_t id;
    struct store store;
    struct stage stage;
};

static bool get_task(struct request *request, struct held_task *task, struct err *err)
{
    const struct server *server = request->context;
    task->worker = get_worker(request);
    task->id = get_number(&request->in);
    task->store = api_team_store(request, NULL);
    return scheduler_find_task(server->scheduler, &task->worker, task->id, &request->arena,
                               &task->store.owner, &task->stage, err);
}

bool api_task_blobs(struct request *request, struct err *err)
{
    struct held_task task;
    if (!get_task(request, &task, err))
        return false;
    struct digests ids = get_digests(&request->in, &request->arena);
    return wire_end(&request->in, "the list of blobs", err) &&
           pack_from_store(&request->message, &task.store, &ids, err);
}

bool api_task_report(struct request *request, struct err *err)
{
    const struct server *server = request->context;
    struct held_task task;
    struct event event = { 0 };
    if (!get_task(request, &task, err))
        return false;
    event_decode(&request->in, &request->arena, &event);
    if (event.result.outputs.n != (event.kind == EVENT_RESULT ? task.stage.outputs.n : 0) ||
        (event.worker && strlen(event.worker) > MOST_OFFER_BYTES))
        return err_set(err, ERR_INVALID, "the result does not fit its stage");
    if (!pack_unpack(&request->in, &task.store, NULL, err))
        return false;
    event.result.worker = request->token.name;
    if (event.kind == EVENT_RESULT)
        result_save(&task.store, &task.stage, &event.result);
    return long_messages_set_down(&event, &task.store, err) &&
           scheduler_report(server->scheduler, &task.worker, task.id, &event, err);
}
