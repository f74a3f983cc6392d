#include "graph/huge_pages.h"
#include "base/env.h"
#include "base/file.h"
#include <glob.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { STRICT_OVERCOMMIT = 2, LARGEST_PAGE_ORDER = 10 };

/* UINT32_MAX, the kernel's own "none", if it has no such setting. */
static uint32_t kernel_setting(const char *path)
{
    BUF(text);
    struct err ignored;
    return file_read(path, &text, &ignored) ? (uint32_t)strtoul(text.at, NULL, 10) : UINT32_MAX;
}

static bool is_unlimited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

/* The heap is reserved ahead, which must not take away from what the tool may allocate. */
static bool address_space_is_free(void)
{
    return is_unlimited(RLIMIT_AS) && is_unlimited(RLIMIT_DATA) &&
           kernel_setting("/proc/sys/vm/overcommit_memory") != STRICT_OVERCOMMIT;
}

static bool has_balloon(void)
{
    glob_t devices;
    bool found =
        glob("/sys/bus/{virtio/drivers/virtio_balloon/virtio,vmbus/drivers/hv_balloon/*-}*",
             GLOB_BRACE, NULL, &devices) == 0;
    globfree(&devices);
    return found;
}

/* Such a guest gets each fresh huge page back from its host in small ones, which is far slower. */
static bool gives_free_pages_to_host(void)
{
    return kernel_setting("/sys/module/page_reporting/parameters/page_reporting_order") <=
               LARGEST_PAGE_ORDER &&
           has_balloon();
}

bool huge_pages_help(void)
{
    const char *choice = env_value("RNVCC_HUGE_PAGES");
    if (text_is(choice, "off") || !address_space_is_free())
        return false;
    return text_is(choice, "on") ||
           (kernel_setting("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size") == HUGE_PAGE &&
            !gives_free_pages_to_host());
}
