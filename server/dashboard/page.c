/* The page's files. They are the same for every farm and hold none of its data, so they need no
 * token: a browser cannot send one with an address. */
#include "base/embed.h"
#include "dashboard/endpoints.h"

EMBED(html, PAGE_HTML_PATH)
EMBED(css, PAGE_CSS_PATH)
EMBED(js, PAGE_JS_PATH)
EMBED(icon, PAGE_SVG_PATH)

/* With trusted types and no policy for them, no script can turn text into markup. */
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

static bool send_file(struct request *request, const char *type, struct span bytes)
{
    strs_add_all(&request->arena, &request->headers,
                 STRS("Content-Security-Policy", policy, "Referrer-Policy", "no-referrer",
                      "Cache-Control", "no-cache"));
    request->type = type;
    buf_add_span(&request->message, bytes);
    return true;
}

bool page_get_html(struct request *request, struct err *err)
{
    (void)err;
    return send_file(request, "text/html; charset=utf-8", html());
}

bool page_get_css(struct request *request, struct err *err)
{
    (void)err;
    return send_file(request, "text/css; charset=utf-8", css());
}

bool page_get_js(struct request *request, struct err *err)
{
    (void)err;
    return send_file(request, "text/javascript; charset=utf-8", js());
}

bool page_get_icon(struct request *request, struct err *err)
{
    (void)err;
    return send_file(request, "image/svg+xml", icon());
}
