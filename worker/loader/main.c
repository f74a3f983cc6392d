/* The only file that the kernel executes for a job under Landlock. The kernel would look for a
 * program and its interpreter among the worker's files, so this maps both in the kernel's stead,
 * from the job's own. It stays in the process, to do the two calls that the warden cannot do from
 * outside: execve and chdir. The process has another C library, so this uses none. */
#include "loader.h"
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(performance-no-int-to-ptr): addresses come from the kernel and from ELF headers
#define HIDDEN __attribute__((visibility("hidden")))
HIDDEN long system_call(long a, long b, long c, long d, long e, long f, long number);
HIDDEN _Noreturn void enter(Elf64_Addr code, long *stack);
HIDDEN void return_from_signal(void);
HIDDEN _Noreturn void start(long *stack);

#define TEXT_OF(number) #number
#define NUMBER(macro) TEXT_OF(macro)
// clang-format off
#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#define ARGUMENT(context, n) (context)->uc_mcontext.gregs[(n) == 0 ? REG_RDI : (n) == 1 ? REG_RSI : REG_RDX]
#define RESULT(context) (context)->uc_mcontext.gregs[REG_RAX]
__asm__(".pushsection .text\n.globl _start\n"
        "_start: mov %rsp, %rdi; call start\n"
        "system_call: mov %rcx, %r10; mov 8(%rsp), %rax; syscall; ret\n"
        "enter: mov %rsi, %rsp; xor %edx, %edx; xor %ebp, %ebp; jmp *%rdi\n"
        "return_from_signal: mov $" NUMBER(SYS_rt_sigreturn) ", %eax; syscall\n"
        ".popsection");
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#define ARGUMENT(context, n) (context)->uc_mcontext.regs[n]
#define RESULT(context) (context)->uc_mcontext.regs[0]
__asm__(".pushsection .text\n.globl _start\n"
        "_start: mov x0, sp\n bl start\n"
        "system_call: mov x8, x6\n svc 0\n ret\n"
        "enter: mov sp, x1\n mov x16, x0\n mov x0, 0\n mov x29, 0\n mov x30, 0\n br x16\n"
        "return_from_signal: mov x8, " NUMBER(SYS_rt_sigreturn) "\n svc 0\n"
        ".popsection");
#else
#error "CUDA runs on x86_64 and aarch64"
#endif
// clang-format on

#define CALL_WITH(number, a, b, c, d, e, f, ...)                                                   \
    system_call((long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f), number)
#define CALL(name, ...) CALL_WITH(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

enum { MOST_SEGMENTS = 64, HAS_RESTORER = 0x04000000, CANNOT_RUN = 127 };

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Addr base, segments_address;
    const Elf64_Phdr *interpreter;
};

static bool read_at(long fd, void *into, size_t size, size_t offset)
{
    return CALL(pread64, fd, into, size, offset) == (long)size;
}

static bool read_header(long fd, Elf64_Ehdr *header)
{
    header->e_machine = EM_NONE;
    return read_at(fd, header, sizeof *header, 0) && header->e_machine == OWN_MACHINE &&
           header->e_ident[EI_MAG0] == ELFMAG0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_phnum <= MOST_SEGMENTS;
}

static bool map_segment(long fd, const Elf64_Phdr *segment, Elf64_Addr base, size_t page)
{
    Elf64_Addr begin = base + segment->p_vaddr, first_page = begin & -page;
    Elf64_Addr data_end = begin + segment->p_filesz, end = begin + segment->p_memsz;
    Elf64_Addr zero_pages = segment->p_filesz ? (data_end + page - 1) & -page : first_page;
    int access = (segment->p_flags & PF_R ? PROT_READ : 0) |
                 (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                 (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (segment->p_filesz && CALL(mmap, first_page, data_end - first_page, access,
                                  MAP_PRIVATE | MAP_FIXED, fd, segment->p_offset & -page) < 0)
        return false;
    for (Elf64_Addr at = data_end; end > data_end && access & PROT_WRITE && at < zero_pages; at++)
        *(volatile char *)at = 0;
    return end <= zero_pages || CALL(mmap, zero_pages, end - zero_pages, access,
                                     MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1) >= 0;
}

/* Takes the addresses that the segments will need, and sets the image's base. */
static bool reserve(struct image *image, size_t page)
{
    Elf64_Addr low = -1UL, high = 0, alignment = page;
    bool is_fixed = image->header.e_type == ET_EXEC;
    for (const Elf64_Phdr *at = image->segments; at < image->segments + image->header.e_phnum; at++)
        if (at->p_type == PT_LOAD) {
            low = at->p_vaddr < low ? at->p_vaddr & -page : low;
            high = at->p_vaddr + at->p_memsz > high ? at->p_vaddr + at->p_memsz : high;
            alignment = !is_fixed && at->p_align > alignment ? at->p_align : alignment;
        }
    long place = CALL(mmap, is_fixed ? low : 0, high - low + alignment - page, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (is_fixed ? MAP_FIXED_NOREPLACE : 0), -1);
    image->base = ((Elf64_Addr)place - low + alignment - 1) & -alignment;
    return place >= 0;
}

static bool map_image(long fd, struct image *image, size_t page)
{
    const Elf64_Ehdr *header = &image->header;
    if (!read_header(fd, &image->header) ||
        !read_at(fd, image->segments, header->e_phnum * sizeof(Elf64_Phdr), header->e_phoff) ||
        !reserve(image, page))
        return false;
    for (const Elf64_Phdr *at = image->segments; at < image->segments + header->e_phnum; at++) {
        if (at->p_type == PT_INTERP)
            image->interpreter = at;
        if (at->p_type != PT_LOAD)
            continue;
        if (header->e_phoff - at->p_offset < at->p_filesz)
            image->segments_address = image->base + at->p_vaddr + header->e_phoff - at->p_offset;
        if (!map_segment(fd, at, image->base, page))
            return false;
    }
    return true;
}

static bool map_interpreter(const Elf64_Phdr *named_by, struct image *image, size_t page)
{
    static char path[PATH_MAX];
    if (named_by->p_filesz >= sizeof path ||
        !read_at(LOADER_PROGRAM_FD, path, named_by->p_filesz, named_by->p_offset))
        return false;
    long fd = CALL(openat, AT_FDCWD, path, O_RDONLY);
    return map_image(fd, image, page) && CALL(close, fd) == 0;
}

static long execute(long path, long argv, long env)
{
    Elf64_Ehdr header;
    long failure = CALL(faccessat, AT_FDCWD, path, X_OK);
    long program = failure ? failure : CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (program < 0)
        return program;
    failure = read_header(program, &header) ? CALL(dup3, program, LOADER_PROGRAM_FD, 0) : -ENOEXEC;
    CALL(close, program);
    long loader = failure < 0 ? failure : CALL(openat, AT_FDCWD, LOADER_PATH, O_RDONLY | O_CLOEXEC);
    if (loader < 0)
        return loader;
    failure = CALL(execveat, loader, "", argv, env, AT_EMPTY_PATH);
    CALL(close, loader);
    return failure;
}

static long change_dir(long path)
{
    long dir = CALL(openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return dir;
    long failure = CALL(fchdir, dir);
    CALL(close, dir);
    return failure;
}

static void on_trap(int number, siginfo_t *info, ucontext_t *context)
{
    (void)number;
    if (info->si_syscall == SYS_execve)
        RESULT(context) = execute(ARGUMENT(context, 0), ARGUMENT(context, 1), ARGUMENT(context, 2));
    else if (info->si_syscall == SYS_chdir)
        RESULT(context) = change_dir(ARGUMENT(context, 0));
}

static void catch_traps(void)
{
    const unsigned long trap = 1UL << (SIGSYS - 1);
    /* The kernel's own layout: handler, flags, restorer and mask. */
    const unsigned long action[] = { (unsigned long)on_trap, SA_SIGINFO | SA_NODEFER | HAS_RESTORER,
                                     (unsigned long)return_from_signal, 0 };
    CALL(rt_sigaction, SIGSYS, action, 0, sizeof trap, LOADER_MARK);
    CALL(rt_sigprocmask, SIG_UNBLOCK, &trap, 0, sizeof trap);
}

/* The auxiliary vector follows the arguments and the environment. */
static Elf64_Addr *auxiliary(long *stack, Elf64_Addr type)
{
    static Elf64_Addr absent;
    long *at = stack + 1 + stack[0] + 1;
    while (*at++)
        continue;
    for (Elf64_auxv_t *entry = (Elf64_auxv_t *)at; entry->a_type; entry++)
        if (entry->a_type == type)
            return &entry->a_un.a_val;
    return &absent;
}

static void take_name(const char *path)
{
    const char *name = path;
    for (const char *at = path; at && *at; at++)
        name = *at == '/' ? at + 1 : name;
    CALL(prctl, PR_SET_NAME, name);
}

void start(long *stack)
{
    static const char complaint[] = "rnvcc-warden: cannot load the program or its interpreter\n";
    static struct image program, interpreter;
    size_t page = *auxiliary(stack, AT_PAGESZ);
    if (!map_image(LOADER_PROGRAM_FD, &program, page) ||
        (program.interpreter && !map_interpreter(program.interpreter, &interpreter, page))) {
        CALL(write, STDERR_FILENO, complaint, sizeof complaint - 1);
        CALL(exit_group, CANNOT_RUN);
    }
    *auxiliary(stack, AT_PHDR) = program.segments_address;
    *auxiliary(stack, AT_PHNUM) = program.header.e_phnum;
    *auxiliary(stack, AT_ENTRY) = program.base + program.header.e_entry;
    *auxiliary(stack, AT_BASE) = interpreter.base;
    *auxiliary(stack, AT_EXECFN) = (Elf64_Addr)stack[1];
    CALL(fcntl, LOADER_PROGRAM_FD, F_SETFD, FD_CLOEXEC);
    take_name((const char *)stack[1]);
    catch_traps();
    const struct image *first = program.interpreter ? &interpreter : &program;
    enter(first->base + first->header.e_entry, stack);
}
// NOLINTEND(performance-no-int-to-ptr)
