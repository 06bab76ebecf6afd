/*
 * Runs code in a process that has just mapped the data of a probed file, before it returns to user
 * space. So it comes before every constructor, whichever file that is in.
 */
#ifndef SP_LOAD_HOOK_H
#define SP_LOAD_HOOK_H

/*
 * `on_load` may sleep, and may also be called when nothing was loaded. On a kernel without kprobes
 * it is never called, and this is false. Both can be repeated.
 */
bool sp_start_load_hook(void (*on_load)(void));
void sp_stop_load_hook(void);

#endif
