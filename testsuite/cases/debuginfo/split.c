/* A module with functions that are split as gcc would split them. Writing to its parameter calls them. */
#include <linux/module.h>

static int total;

static noinline void weigh_rest(int amount) __asm__("weigh.part.0");
static noinline void count_rest(int amount) __asm__("count.part.0");

static __used noinline void weigh_rest(int amount)
{
	WRITE_ONCE(total, READ_ONCE(total) + amount);
}

static __used noinline void count_rest(int amount)
{
	WRITE_ONCE(total, READ_ONCE(total) - amount);
}

/* This one goes on in its piece. */
static __used noinline void weigh(int amount)
{
	if (amount)
		weigh_rest(amount);
}

static __used noinline void count(int amount)
{
	WRITE_ONCE(total, amount);
}

static int split_store(const char *text, const struct kernel_param *parameter)
{
	weigh(text[0]);
	weigh_rest(text[0]);
	count(text[0]);
	count_rest(text[0]);
	return 0;
}

static const struct kernel_param_ops operations = { .set = split_store };
module_param_cb(call, &operations, NULL, 0200);
MODULE_DESCRIPTION("A module for stapy's tests to probe");
MODULE_LICENSE("GPL");
