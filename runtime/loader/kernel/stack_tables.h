/* Lays out bpf/stacks/stack_tables.h for the event handlers. */
#ifndef LOADER_STACK_TABLES_H
#define LOADER_STACK_TABLES_H

/* Before the object is loaded. It is linked only with sp_stack_tables_family. */
void size_stack_tables(void) __attribute__((__weak__));

/* Hands where the event handlers have found code to core/stacks/unloaded_code.h. */
void take_seen_code(void);

#endif
