#include <linux/delay.h>
#include <linux/kernel.h>
#include <linux/printk.h>
#include <linux/time64.h>

#include "module/compat/compat.h"
#include "module/memory/guru.h"

#define LONGEST_WAIT_S 10

void sp_busy_wait(struct sp_context *c, s64 microseconds)
{
	if (microseconds > LONGEST_WAIT_S * USEC_PER_SEC) {
		sp_fail(c, "a delay may last at most %d seconds", SP_NUMBER(LONGEST_WAIT_S));
	} else if (microseconds > 0) {
		mdelay((u32)microseconds / 1000);
		udelay((u32)microseconds % 1000);
	}
}

void sp_panic(sp_unused struct sp_context *c, struct sp_str message)
{
	panic("%.*s", (int)message.length, message.text);
}

void sp_log_in_kernel(struct sp_context *c, s64 level, struct sp_str message)
{
	if (level < LOGLEVEL_EMERG || level > LOGLEVEL_DEBUG)
		sp_fail(c, "there is no log level %d: they go from 0 to 7", SP_NUMBER(level));
	else
		printk(KERN_SOH "%d%.*s\n", (int)level, (int)message.length, message.text);
}

void sp_log_stack(sp_unused struct sp_context *c)
{
	dump_stack();
}

/* trace_printk() would make the kernel log a warning about debugging code as the module loads. */
void sp_log_in_ftrace(sp_unused struct sp_context *c, sp_unused struct sp_str line)
{
#ifdef CONFIG_TRACING
	sp_trace_puts(line.text, line.length);
#endif
}
