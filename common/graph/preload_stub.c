/* Loaded into stages. cicc's stub file is complete when its front end ends, but the tail waits in a
 * stdio buffer until the optimiser is done too. Line buffering lets the host compile start early.
 * This runs on the client's C library, however old, so it uses only the oldest of its calls. */
#undef _FILE_OFFSET_BITS
#include <stdio.h>
#include <string.h>

FILE *fopen(const char *path, const char *mode)
{
    static const char suffix[] = ".stub.c";
    FILE *file = fopen64(path, mode);
    size_t n = strlen(path);
    if (file && mode[0] == 'w' && n >= sizeof suffix &&
        strcmp(path + n - (sizeof suffix - 1), suffix) == 0)
        setvbuf(file, NULL, _IOLBF, 0);
    return file;
}
