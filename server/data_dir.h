/* data_dir.h: what a running server leaves in its data folder for the token commands. */
#pragma once

#define URL_FILE "url"
/* The URL of its Redis, if it has one. A password from the environment is on a second line. */
#define QUEUE_FILE "queue"
/* Present if it serves an operator's certificate, which join strings do not pin. */
#define UNPINNED_FILE "unpinned"
