/* A job's resource report, made when somebody asks for it. cubins/main.c reads the cubins. */
#include "base/proc.h"
#include "base/thread.h"
#include "dashboard/endpoints.h"

enum { MOST_INPUT_BYTES = 256 << 20, MOST_OUTPUT_BYTES = 64 << 20 };

static bool gather(const struct request *request, const struct summary *job, struct buf *input,
                   struct err *err)
{
    struct store store = api_team_store(request, request->token.team);
    put_bytes(input, job->messages);
    EACH (id, &job->cubins) {
        VIEW(cubin);
        if (!store_view(&store, id, &cubin, err))
            return err_set(err, ERR_NOT_FOUND, "the job's machine code has left the farm's cache");
        if (input->n + cubin.bytes.n > MOST_INPUT_BYTES)
            return err_set(err, ERR_LIMIT,
                           "the job's machine code is past the limit of %d MiB; use 'rnvcc report'",
                           MOST_INPUT_BYTES >> 20);
        put_bytes(input, cubin.bytes);
    }
    return true;
}

static bool is_small_enough(void *context, const struct proc *proc, struct capture *capture)
{
    (void)context, (void)proc;
    return capture->out.n + capture->errors.n <= MOST_OUTPUT_BYTES;
}

bool resources_get(struct request *request, struct err *err)
{
    /* One at a time, so that reports cannot take the server's memory. */
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    BUF(input);
    CAPTURE(capture);
    struct summary job;
    if (!recent_find(request, &job, err))
        return false;
    LOCKED(&turn);
    if (!gather(request, &job, &input, err))
        return false;
    FD(in, file_in_memory("cubins", buf_span(&input)));
    if (in < 0)
        return err_errno(err, "cannot hold the job's machine code");
    struct proc proc = { .argv = STRS(path_sibling(&request->arena, "rnvcc-cubins")),
                         .env = (const char *const[]){ NULL },
                         .in = in };
    capture.watch = is_small_enough;
    if (!proc_capture(&proc, &capture, err))
        return false;
    struct span out = buf_span(&capture.out), said = span_trim(buf_span(&capture.errors));
    if (capture.status < 0)
        said = span_of("it takes too much time or memory; use 'rnvcc report'");
    return (!capture.status && (request->json = json_loadb(out.at, out.n, 0, NULL))) ||
           err_set(err, ERR_INVALID, "cannot read the job's machine code: %.*s", (int)said.n,
                   said.at);
}
