/* Work that a thread which waits on a file hands to the main one, where handlers run. */
#ifndef RUNNER_MAIN_THREAD_CALLS_H
#define RUNNER_MAIN_THREAD_CALLS_H

/* It is never joined, and ends with the runner. */
void start_thread(void *(*run)(void *data), void *data);

/* Returns once `function` has run; or never, if the run ends first. */
void call_on_main_thread(void (*function)(void *data), void *data);
/* For the main thread, whenever it is woken. */
void run_pending_call(void);

#endif
