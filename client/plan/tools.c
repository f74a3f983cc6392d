#include "plan/tools.h"

#define OPTIONS(...)                                                                               \
    (const struct tool_option[])                                                                   \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }
#define FLAGS(...)                                                                                 \
    (const char *const[])                                                                          \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
#define FRONT_END_OPTIONS                                                                          \
    { "--orig_src_file_name", ROLE_TEXT, NULL }, { "--orig_src_path_name", ROLE_TEXT, NULL },      \
    {                                                                                              \
        "--module_id_file_name", ROLE_MODULE_ID, NULL                                              \
    }

const struct tool_info tool_table[TOOLS] = {
    [TOOL_PREPROCESS] = { .options = OPTIONS({ "-o", ROLE_RESULT, NULL }), .has_colours = true },
    [TOOL_CUDAFE] = {
        "cudafe++",
        OPTIONS(FRONT_END_OPTIONS, { "--gen_c_file_name", ROLE_OUTPUT, NULL },
                { "--stub_file_name", ROLE_INCLUDED, NULL }),
        .has_colours = true,
    },
    [TOOL_CICC] = {
        "cicc",
        OPTIONS(FRONT_END_OPTIONS, { "-o", ROLE_RESULT, NULL }, { "-olto", ROLE_OUTPUT, NULL },
                { "--gen_c_file_name", ROLE_BYPRODUCT, NULL },
                { "--gen_device_file_name", ROLE_BYPRODUCT, NULL },
                { "--stub_file_name", ROLE_STUB, NULL }, { "--include_file_name", ROLE_INCLUDED, NULL }),
        .records_times = FLAGS("-g", "-generate-line-info"),
        .reads_sources = FLAGS("-show-src"),
        .has_colours = true,
    },
    [TOOL_PTXAS] = {
        "ptxas",
        OPTIONS({ "-o", ROLE_RESULT, NULL }),
        .records_names = FLAGS("-g", "--device-debug"),
        .records_times = FLAGS("-g", "--device-debug", "-lineinfo", "--generate-line-info"),
    },
    [TOOL_FATBINARY] = {
        "fatbinary",
        OPTIONS({ "--create=", ROLE_RESULT, "=" }, { "--embedded-fatbin=", ROLE_RESULT, "=" },
                { "--image3=", ROLE_INPUT, ",file=" }, { "--image2=", ROLE_INPUT, ",file=" },
                { "--image=", ROLE_INPUT, ",file=" }, { "--ident=", ROLE_TEXT, "=" }),
    },
    [TOOL_HOST] = {
        .options = OPTIONS({ "-o", ROLE_RESULT, NULL }),
        .records_names = FLAGS("-flto*", "-frecord-*", "-grecord-*"),
        .stays_local = FLAGS("-march=native", "-mtune=native", "-mcpu=native", "--coverage",
                             "-coverage", "-ftest-coverage", "-fprofile*", "-fauto-profile*",
                             "-fbranch-probabilities", "-fcoverage*", "-fcs-profile*", "-gsplit-dwarf*",
                             "-save-temps*", "--save-temps*", "-ftime-*", "-fmem-report*", "-fdump-*",
                             "-fstack-usage", "-fcallgraph-info*", "-fopt-info*", "-fsave-*",
                             "-foptimization-record*", "-fdiagnostics-format*", "-fplugin*",
                             "-fpass-plugin*", "-fmodule*", "-specs*", "--specs*", "-wrapper", "-M*",
                             "-Wp,-M*", "-Wa,-a*", "-Wa,--MD*", "-aux-info*", "-dump*", "-S", "-v",
                             "-###", "-H", "-time*", "@*"),
        .no_splice = FLAGS("-g*", "-flto*", "-E", "-fsyntax-only", "-frecord-*"),
        .has_colours = true,
    },
};

const char *tool_flag(const struct strs *words, const char *const *flags)
{
    EACH (word, words)
        if (text_matches(*word, flags))
            return *word;
    return NULL;
}
