/* What the backend layer logs, as a tool's notes on standard error. */
#ifndef KEYCAP_TOOLS_NOTES_H
#define KEYCAP_TOOLS_NOTES_H

/* Keeps only the last line from now on: while connecting, a line matters only if that fails. */
void notes_hold(void);
/* Prints the line that is kept, if any, as the cause of a failure. */
void notes_print_held(void);
/* Drops the line that is kept, and prints later ones as they come. */
void notes_release(void);

#endif
