/* filter.h: the text edits that free the host compile from the device code.
 * The host compiler turns text without kernel bodies and without a fatbin into assembly. The real
 * fatbin is spliced into that, and the assembler then writes the object that nvcc would have. */
#pragma once
#include "base/text.h"

/* cudafe++'s output, less the device code that it leaves in `#if 0` blocks. */
void filter_no_bodies(struct span text, struct buf *out);
/* A .fatbin.c with a marker in place of its data. False if it has no such data. */
bool filter_hollow(struct span text, struct buf *out);
/* The assembly with the data of `fatbin_c` in place of the marker. False unless it has one. */
bool filter_splice(struct span assembly, struct span fatbin_c, struct buf *out);
/* Whether a stub file that cicc may still be writing has reached its last line. */
bool filter_stub_looks_complete(struct span tail);
