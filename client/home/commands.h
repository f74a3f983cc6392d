/* commands.h: the subcommands. The wrapper needs their names; rnvcc-ctl runs them. */
#pragma once

#define COMMANDS(X)                                                                                \
    X(up, "start a farm on this machine and log in to it")                                         \
    X(down, "stop that farm and the agent")                                                        \
    X(login, "read a join string from standard input and keep it")                                 \
    X(status, "show the farm and its workers")                                                     \
    X(stats, "count calls, stages and bytes")                                                      \
    X(explain, "say why recent calls missed the cache or stayed local")                            \
    X(config, "show or change the settings")                                                       \
    X(shim, "make a stand-in toolkit folder whose nvcc is rnvcc")                                  \
    X(archs, "print the farm's GPUs for CMAKE_CUDA_ARCHITECTURES")                                 \
    X(report, "show what each kernel costs: registers, memory, spills, occupancy")                 \
    X(smoke, "run a file's kernel tests on a GPU of the pool")                                     \
    X(run, "run a whole program on a GPU of the pool")                                             \
    X(top, "watch the farm's workers, queue and jobs")                                             \
    X(trace, "show where the last build's time went")                                              \
    X(toolchain, "list the farm's CUDA toolkits, or bring one here")                               \
    X(doctor, "check the set-up, and say how to mend it")                                          \
    X(help, "list these commands")
