#include "watch/screen.h"
#include "base/clock.h"
#include "base/file.h"
#include <langinfo.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

/* The alternate screen, with no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

struct screen {
    int signals;
    bool reads_keys;
    struct termios before;
};

struct screen_size screen_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
        return (struct screen_size){ 100, SIZE_MAX };
    return (struct screen_size){ size.ws_col ?: 80, size.ws_row ?: 24 };
}

const char *screen_fit(struct arena *arena, const char *text, size_t width)
{
    BUF(out);
    size_t used = 0;
    for (size_t left = strlen(text); left;) {
        wchar_t character;
        size_t size = mbrtowc(&character, text, left, &(mbstate_t){ 0 });
        int columns = size <= left ? wcwidth(character) : -1;
        struct span shown = columns < 0 ? span_of("?") : (struct span){ text, size };
        size_t taken = columns < 0 ? 1 : (size_t)columns;
        if (used + taken > width)
            break;
        buf_add_span(&out, shown);
        used += taken;
        size = size <= left ? size : 1;
        text += size;
        left -= size;
    }
    return arena_printf(arena, "%s%*s", out.at ?: "", (int)(width - used), "");
}

bool screen_has_blocks(void)
{
    return text_is(nl_langinfo(CODESET), "UTF-8");
}

static void enter(struct screen *screen)
{
    if ((screen->reads_keys = tcgetattr(STDIN_FILENO, &screen->before) == 0)) {
        struct termios keys = screen->before;
        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    fd_write(STDOUT_FILENO, span_of(ENTER));
}

static void leave(const struct screen *screen)
{
    fd_write(STDOUT_FILENO, span_of(LEAVE));
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->before);
}

struct screen *screen_open(struct arena *arena, struct err *err)
{
    static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH };
    struct screen *screen = NEW(arena, struct screen, 1);
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaddset(&set, numbers[i]);
    if ((screen->signals = signalfd(-1, &set, SFD_CLOEXEC)) < 0) {
        err_errno(err, "cannot watch for signals");
        return NULL;
    }
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    enter(screen);
    return screen;
}

void screen_close(struct screen *screen)
{
    leave(screen);
    fd_close(&screen->signals);
}

void screen_show(const struct strs *lines)
{
    BUF(out);
    buf_add_text(&out, "\033[H");
    EACH (line, lines)
        buf_printf(&out, "%s\033[K%s", line == lines->at ? "" : "\n", *line);
    /* Clearing from the last column would take that column's character too. */
    if (lines->n < screen_size().rows)
        buf_add_text(&out, "\n\033[J");
    fd_write(STDOUT_FILENO, buf_span(&out));
}

static enum screen_event take_signal(struct screen *screen)
{
    struct signalfd_siginfo info;
    if (read(screen->signals, &info, sizeof info) != sizeof info ||
        (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGTSTP))
        return SCREEN_QUIT;
    if (info.ssi_signo == SIGTSTP) {
        leave(screen);
        raise(SIGSTOP);
        enter(screen);
    }
    return SCREEN_NEEDS_DRAWING;
}

enum screen_event screen_wait(struct screen *screen, int64_t deadline_ms)
{
    struct pollfd watched[] = { { screen->signals, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
    int64_t left_ms = deadline_ms - clock_ms();
    char key;
    if (poll(watched, screen->reads_keys ? 2 : 1, left_ms > 0 ? (int)left_ms : 0) <= 0)
        return SCREEN_TIME_IS_UP;
    if (watched[0].revents)
        return take_signal(screen);
    return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q' ? SCREEN_QUIT
                                                                        : SCREEN_NEEDS_DRAWING;
}
