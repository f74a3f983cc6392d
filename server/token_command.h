/* token_command.h: `rnvcc-server token create|list|revoke`. */
#pragma once

/* The file in the data directory where a running server leaves its URL. */
#define URL_FILE "url"

/* `argv` holds the words after "token". Gives the exit status. */
int token_command(char **argv);
