#include "loader/kernel/kernel_image.h"
#include "loader/loader.h"
#include "loader/machine.h"
#include "module/anchor.h"
#include "runner/report.h"

u64 kernel_bias;
bool kernel_bias_is_known;

void find_kernel_image(void)
{
	u64 text = sp_loader.text_address ? symbol_address(TEXT_SYMBOL, NULL) : 0;

	kernel_bias_is_known = text;
	if (text)
		kernel_bias = text - sp_loader.text_address;
	else if (sp_loader.needs_kernel_bias)
		die("the script reads the kernel's variables, but /proc/kallsyms does not show where "
		    "they are; " HOW_TO_SEE_ADDRESSES);
}

s64 sp_kernel_anchor(sp_unused struct sp_context *c)
{
	return sp_loader.anchor_address + kernel_bias;
}
