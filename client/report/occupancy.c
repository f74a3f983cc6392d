#include "report/occupancy.h"

enum {
    KIB = 1024,
    REGISTERS_PER_SM = 64 * KIB,
    REGISTER_UNIT = 256, /* a warp gets a multiple of this */
    SCHEDULERS = 4,
    NO_LIMIT = INT32_MAX,
};

/* One multiprocessor. Barriers are 0 where they never limit occupancy. */
static const struct sm {
    unsigned arch;
    int warps, blocks, shared_kib, barriers;
} sms[] = {
    { 50, 64, 32, 64, 0 },    { 52, 64, 32, 96, 0 },    { 53, 64, 32, 64, 0 },
    { 60, 64, 32, 64, 0 },    { 61, 64, 32, 96, 0 },    { 62, 64, 32, 64, 0 },
    { 70, 64, 32, 96, 0 },    { 72, 64, 32, 96, 0 },    { 75, 32, 16, 64, 0 },
    { 80, 64, 32, 164, 0 },   { 86, 48, 16, 100, 0 },   { 87, 48, 16, 164, 0 },
    { 88, 48, 16, 100, 0 },   { 89, 48, 24, 100, 0 },   { 90, 64, 32, 228, 64 },
    { 100, 64, 32, 228, 64 }, { 101, 48, 24, 228, 24 }, { 103, 64, 32, 228, 64 },
    { 107, 32, 16, 228, 16 }, { 110, 48, 24, 228, 24 }, { 120, 48, 24, 100, 24 },
    { 121, 48, 24, 100, 24 },
};

static const struct sm *sm_of(const struct kernel *kernel)
{
    for (size_t i = 0; i < COUNT(sms); i++)
        if (sms[i].arch == kernel->arch.number)
            return &sms[i];
    return NULL;
}

bool occupancy_is_known(const struct kernel *kernel)
{
    return sm_of(kernel) && kernel->registers != UNKNOWN && kernel->shared != UNKNOWN &&
           kernel->barriers != UNKNOWN;
}

static int64_t round_up(int64_t number, int64_t unit)
{
    return (number + unit - 1) / unit * unit;
}

/* Each scheduler has its own share of the registers, and a warp lives on one scheduler. */
static int64_t blocks_by_registers(const struct sm *sm, int64_t registers, int64_t warps)
{
    int64_t per_warp = round_up(registers * WARP_SIZE, REGISTER_UNIT),
            per_block = sm->arch == 53 || sm->arch == 62 ? REGISTERS_PER_SM / 2 : REGISTERS_PER_SM,
            schedulers = sm->arch == 60 ? SCHEDULERS / 2 : SCHEDULERS;
    if (per_warp * round_up(warps, SCHEDULERS) > per_block)
        return 0;
    return per_warp ? REGISTERS_PER_SM / schedulers / per_warp * schedulers / warps : NO_LIMIT;
}

static int64_t blocks_by_shared(const struct sm *sm, int64_t bytes)
{
    /* From sm_80 on, the driver takes 1 KiB in each block. */
    int64_t per_block = sm->arch >= 80 ? round_up(bytes + KIB, 128) : round_up(bytes, 256);
    if (sm->arch < 70 && per_block > 48 * KIB)
        return 0;
    return per_block ? sm->shared_kib * KIB / per_block : NO_LIMIT;
}

static bool is_in_bounds(const struct kernel *kernel, int64_t block_size)
{
    return block_size <= MOST_THREADS && block_size <= (kernel->max_threads ?: MOST_THREADS) &&
           block_size == (kernel->required_threads ?: block_size);
}

struct occupancy occupancy_at(const struct kernel *kernel, int64_t block_size,
                              int64_t dynamic_shared)
{
    const struct sm *sm = sm_of(kernel);
    int64_t warps = round_up(block_size, WARP_SIZE) / WARP_SIZE;
    /* Of equal limits the first is named: easing a later one alone would gain nothing. */
    const struct {
        const char *name;
        int64_t blocks;
    } limits[] = {
        { "launch bounds", is_in_bounds(kernel, block_size) ? NO_LIMIT : 0 },
        { "warps", sm->warps / warps },
        { "blocks", sm->blocks },
        { "registers", blocks_by_registers(sm, kernel->registers, warps) },
        { "shared memory", blocks_by_shared(sm, kernel->shared + dynamic_shared) },
        { "barriers",
          sm->barriers && kernel->barriers ? sm->barriers / kernel->barriers : NO_LIMIT },
    };
    size_t least = 0;
    for (size_t i = 1; i < COUNT(limits); i++)
        if (limits[i].blocks < limits[least].blocks)
            least = i;
    int64_t blocks = limits[least].blocks;
    return (struct occupancy){ block_size, blocks, blocks * warps, sm->warps, limits[least].name };
}

struct occupancy occupancy_best(const struct kernel *kernel, int64_t dynamic_shared)
{
    int64_t largest = kernel->required_threads ?: kernel->max_threads;
    if (!largest || largest > MOST_THREADS)
        largest = MOST_THREADS;
    struct occupancy best = occupancy_at(kernel, largest, dynamic_shared);
    for (int64_t size = round_up(largest, WARP_SIZE) - WARP_SIZE; size; size -= WARP_SIZE) {
        struct occupancy other = occupancy_at(kernel, size, dynamic_shared);
        if (other.warps > best.warps)
            best = other;
    }
    return best;
}
