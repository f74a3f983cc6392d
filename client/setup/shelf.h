/* shelf.h: the folder of pulled toolkits. Each is whole or absent. */
#pragma once
#include "setup/download.h"

struct shelf {
    struct arena *arena;
    const char *dir;
    struct err *err;
};

/* A name is a version, so it is safe as a file's name and on a terminal. */
bool shelf_is_name(const char *name);
/* The oldest version first. */
struct strs shelf_names(const struct shelf *shelf);
struct strs shelf_libraries(const struct shelf *shelf, const char *name);
/* The toolkit that rnvcc falls back on; NULL if there is none. */
const char *shelf_current(const struct shelf *shelf);

/* Brings the toolkit, with these libraries and those that it has already, and makes it the current
 * one. `download` comes with its farm and name. */
bool shelf_pull(const struct shelf *shelf, struct download *download, const struct strs *libraries);
bool shelf_remove(const struct shelf *shelf, const char *name);
