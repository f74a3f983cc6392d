/* token_command.h: `rnvcc-server token create|list|revoke`. */
#pragma once

int token_command(char **argv);
