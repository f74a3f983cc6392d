#include "plan/shell.h"
#include "base/env.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define BLANKS " \t\r\n"

struct splitter {
    struct arena *arena;
    const struct strs *variables;
    const char *at;
    struct buf word;
    bool exact;
};

static void expand(struct splitter *splitter, bool quoted)
{
    size_t n = strspn(splitter->at + 1, NAME_LETTERS);
    const char *value =
        env_get(splitter->variables, arena_copy(splitter->arena, splitter->at + 1, n));
    if (value && quoted)
        buf_add_text(&splitter->word, value);
    else
        buf_add(&splitter->word, splitter->at, n + 1);
    splitter->exact &= value && quoted;
    splitter->at += n + 1;
}

static void read_quoted(struct splitter *splitter)
{
    char quote = *splitter->at++;
    while (*splitter->at && *splitter->at != quote) {
        const char *at = splitter->at;
        if (quote == '"' && *at == '$') {
            expand(splitter, true);
            continue;
        }
        if (quote == '"' && *at == '\\' && at[1] && strchr("$`\"\\", at[1]))
            splitter->at++;
        splitter->exact &= !(quote == '"' && *at == '`');
        buf_add(&splitter->word, splitter->at++, 1);
    }
    splitter->exact &= *splitter->at == quote;
    splitter->at += *splitter->at == quote;
}

static void read_word(struct splitter *splitter)
{
    splitter->exact &= !strchr("#~", *splitter->at);
    while (*splitter->at && !strchr(BLANKS, *splitter->at)) {
        char c = *splitter->at;
        if (c == '"' || c == '\'') {
            read_quoted(splitter);
        } else if (c == '$') {
            expand(splitter, false);
        } else {
            splitter->exact &= !strchr("`;&|<>()*?[{", c) && (c != '\\' || splitter->at[1]);
            splitter->at += c == '\\' && splitter->at[1];
            buf_add(&splitter->word, splitter->at++, 1);
        }
    }
}

bool shell_split(struct arena *arena, const char *line, const struct strs *variables,
                 struct strs *words)
{
    struct splitter splitter = { arena, variables, line, { 0 }, true };
    while (*(splitter.at += strspn(splitter.at, BLANKS))) {
        splitter.word.n = 0;
        read_word(&splitter);
        strs_add(arena, words, arena_copy(arena, splitter.word.at, splitter.word.n));
    }
    buf_release(&splitter.word);
    return splitter.exact;
}
