/* deeds.h: how the warden answers each kind of call. */
#pragma once
#include "request.h"

/* files.c */
request_handler file_open, file_create, file_stat, file_stat_system, file_access, file_read_link,
    file_make_dir, file_make_link, file_make_pipe, file_remove, file_rename, file_hard_link,
    file_set_mode, file_set_times, file_truncate, file_tell_dir;
/* processes.c */
request_handler process_tell_system, process_tell_pid, process_signal, process_adjust;
/* sockets.c */
request_handler socket_make, socket_attach;
