#include "smoke/program.h"
#include "base/env.h"

/* What the driver and the sanitizer load. They must come from the program's own C library. */
static const char *const companions[] = { "libdl.so.2",    "libm.so.6",    "libpthread.so.0",
                                          "librt.so.1",    "libutil.so.1", "libgcc_s.so.1",
                                          "libstdc++.so.6" };

static bool is_driver(const char *name)
{
    return text_matches(name, STRS("libcuda.so*", "libnvidia-*"));
}

static void add_library(struct tree_builder *builder, const char *path, struct strs *env)
{
    tree_add_library(builder, path, env);
    for (size_t i = 0; text_is(path_base(path), "libc.so.6") && i < COUNT(companions); i++)
        tree_add_library(
            builder,
            path_join(builder->call->arena, path_dir(builder->call->arena, path), companions[i]),
            env);
}

/* A line is "NAME => PATH (ADDRESS)", "NAME => not found", or "PATH (ADDRESS)". */
static bool add_listed(struct tree_builder *builder, struct span line, struct strs *env,
                       struct err *err)
{
    char *name = (char *)span_copy(builder->call->arena, span_trim(line)).at;
    char *arrow = strstr(name, " => "), *path = arrow ? arrow + strlen(" => ") : name,
         *address = strstr(path, " (0x");
    if (arrow)
        *arrow = '\0';
    if (address)
        *address = '\0';
    if (is_driver(path_base(name)))
        return true;
    if (text_is(path, "not found"))
        return err_set(err, ERR_NOT_FOUND,
                       "the program needs %s, which is not found here; set LD_LIBRARY_PATH", name);
    if (address && strchr(path, '/'))
        add_library(builder, path, env);
    return true;
}

bool program_add(struct tree_builder *builder, const char *path, struct strs *env, struct err *err)
{
    VIEW(file);
    CAPTURE(listing);
    if (!view_open(&file, path, err))
        return false;
    if (!span_starts(file.bytes, "\177ELF"))
        return err_set(err, ERR_INVALID, "'%s' is neither a Linux program nor a .cu file", path);
    tree_add_code(builder, path);
    /* It fails for a static program, which needs nothing. */
    if (!proc_capture(&(struct proc){ .argv = STRS("/usr/bin/ldd", "--", path) }, &listing, err))
        return false;
    for (struct span rest = buf_span(&listing.out), line;
         !listing.status && span_next_line(&rest, &line);)
        if (!add_listed(builder, line, env, err))
            return false;
    return true;
}
