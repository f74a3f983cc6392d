#include "report/page.h"
#include "base/embed.h"
#include "base/file.h"
#include "gpu/name.h"

#define PLACE "@REPORT@"
enum { LABEL_WIDTH = 64 };

EMBED(page_template, REPORT_PAGE_PATH)

/* With no '<' in the data, no name can end the script element that holds it. */
static int add_escaped(const char *text, size_t size, void *page)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<')
            buf_add_text(page, "\\u003c");
        else
            buf_add(page, &text[i], 1);
    }
    return 0;
}

bool page_write(const json_t *report, const char *path, struct err *err)
{
    ARENA(arena);
    BUF(page);
    JSON(labels, json_array());
    const json_t *rows = json_object_get(report, "kernels");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *name = json_member_text(json_array_get(rows, i), "name");
        json_array_append_new(labels, json_text(name_shorten(&arena, name, LABEL_WIDTH)));
    }
    JSON(data, json_pack("{sO sO}", "report", report, "labels", labels));
    const char *text = span_copy(&arena, page_template()).at, *place = strstr(text, PLACE);
    buf_add(&page, text, (size_t)(place - text));
    json_dump_callback(data, add_escaped, &page, JSON_COMPACT | JSON_REAL_PRECISION(6));
    buf_add_text(&page, place + strlen(PLACE));
    return file_replace(path, buf_span(&page), 0666, err);
}
