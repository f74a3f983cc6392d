/* Part of both preloaded libraries: gives a tool huge pages (huge_pages.h).
 * This runs on the client's C library, however old, so it uses only calls of glibc 2.17. */
#undef _FILE_OFFSET_BITS
#include "graph/huge_pages.h"
#include <limits.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The heap's first pages stay small, so that a small program clears no huge one. */
enum { SMALL_HEAP = 1 << 20, RESERVED_HEAP = 1 << 30 };

/* Not malloc, since cicc brings its own. */
void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void glibc_free(void *memory) __asm__("__libc_free");

static bool is_wanted;

/* The heap grows by steps too small for a huge page, so it is grown once and never trimmed. */
__attribute__((constructor)) static void reserve_heap(void)
{
    /* A shell has its own getenv, which is not ready yet. */
    if (!(is_wanted = secure_getenv(HUGE_PAGES_SIGNAL)))
        return;
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_MMAP_MAX, 0);
    char *heap = glibc_malloc(RESERVED_HEAP);
    if (!heap)
        return;
    size_t skipped = SMALL_HEAP + (-(uintptr_t)(heap + SMALL_HEAP) % HUGE_PAGE);
    madvise(heap + skipped, RESERVED_HEAP - 2 * HUGE_PAGE, MADV_HUGEPAGE);
    glibc_free(heap);
}

/* gcc's collector and cicc's allocator map their memory themselves. */
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void *mapped = (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    if (is_wanted && mapped != MAP_FAILED && flags & MAP_ANONYMOUS && size >= HUGE_PAGE)
        madvise(mapped, size, MADV_HUGEPAGE);
    return mapped;
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));
