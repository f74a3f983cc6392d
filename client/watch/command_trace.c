#include "ctl/command.h"

bool command_trace(struct invocation *invocation)
{
    return err_set(&invocation->err, ERR_INVALID, "this command is not built yet");
}
