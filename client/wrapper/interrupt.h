/* interrupt.h: Ctrl-C and its kin end the wrapper's children and leave no scratch files and no
 * partial output. The farm's work ends when the sockets to the agent close. */
#pragma once

/* From now on a signal removes `scratch` before it ends the process. Call before other threads. */
void interrupt_watch(const char *scratch);
/* Between these two, a signal waits. */
void interrupt_hold(void);
void interrupt_allow(void);
