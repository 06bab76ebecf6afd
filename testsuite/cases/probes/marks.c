/* Marks whose arguments are wherever the compiler likes, and then in each form that it might use. */
#include <sys/sdt.h>

struct parcel {
	char label[8];
	short weight;
	long long cents;
};

int numbers[4] = { 10, -20, 30, -40 };
static long long total = -6000000000LL;

__attribute__((noipa)) void ship(struct parcel *parcel, int index, unsigned char grade, long long big)
{
	STAP_PROBE(post, opened);
	STAP_PROBE4(post, constants, 42, -5, 4000000000U, -6000000000LL);
	STAP_PROBE4(post, registers, index, grade, (signed char)grade, big);
	STAP_PROBE3(post, members, parcel->weight, parcel->cents, parcel);
	STAP_PROBE2(post, elements, numbers[index], &numbers[1]);
	STAP_PROBE1(bank, total__changed, total);
	STAP_PROBE12(post, twelve, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, index, big);
}

/* As if a tool had since moved the file's sections down by 64 KB. */
#define FORM(name, operands)								\
	"1: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n"				\
	".4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"					\
	"2: .dc.a 1b + 0x10000, _.stapsdt.base + 0x10000, 0\n"				\
	".asciz \"form\"\n.asciz \"" #name "\"\n.asciz \"" operands "\"\n3: .balign 4\n.popsection\n"

__attribute__((noipa)) void forms(void)
{
#if defined(__x86_64__)
	register long minus_two asm("rax") = -2, two asm("r9") = 2, mixed asm("rcx") = 0x1234567890ab;
	register int *base asm("rsi") = numbers;

	asm volatile(FORM(register, "-8@%%rax") FORM(narrow, "2@%%ax") FORM(byte, "-1@%%cl")
		     FORM(high_byte, "1@%%ch") FORM(numbered, "-4@%%r9d") FORM(constant, "-4@$-0x10")
		     FORM(memory, "-4@(%%rsi)") FORM(offset, "-4@12(%%rsi)")
		     FORM(indexed, "-4@12(%%rsi,%%rax,4)") FORM(unscaled, "-4@2(%%rsi,%%r9)")
		     FORM(symbol, "-4@numbers(%%rip)") FORM(after, "-4@numbers+4(%%rip)")
		     FORM(before, "-4@8+numbers(%%rip)") FORM(table, "-4@numbers(,%%r9,4)")
		     FORM(absolute, "-4@numbers+12") FORM(unsized, "%%rax")
		     FORM(address, "8@$numbers+4")
		     FORM(mixed, "8f@%%xmm0 -4@%%fs:x@tpoff -4@%%eax")
		     : : "r"(minus_two), "r"(two), "r"(mixed), "r"(base) : "memory");
#elif defined(__aarch64__)
	register long minus_two asm("x0") = 0xfffffffe, two asm("x9") = 2;
	register int *base asm("x1") = numbers, *last asm("x2") = &numbers[3];
	register long page asm("x3") = (long)numbers & -4096;

	asm volatile(FORM(register, "-4@x0") FORM(narrow, "2@w0") FORM(zero, "8@xzr") FORM(constant, "-4@-16")
		     FORM(memory, "-4@[x1]") FORM(offset, "-4@[x1, 12]") FORM(hashed, "-4@[x2, #-8]")
		     FORM(indexed, "-4@[x1, x9, lsl 2]") FORM(extended, "-4@[x2, w0, sxtw 2]")
		     FORM(unscaled, "2@[x2, x9]") FORM(low_bits, "-4@[x3, #:lo12:numbers]")
		     FORM(address, "8@numbers+4")
		     FORM(mixed, "8f@v0 -4@[x1, #:lo12:.LANCHOR9] -4@x0")
		     : : "r"(minus_two), "r"(two), "r"(base), "r"(last), "r"(page) : "memory");
#else
	register long long pair asm("r4") = -6000000000LL;
	register long minus_two asm("r0") = -2, two asm("ip") = 2;
	register int *base asm("r1") = numbers, *last asm("sl") = &numbers[3];

	asm volatile(FORM(register, "-4@r0") FORM(narrow, "2@r0") FORM(pair, "-8@r4") FORM(alias, "4@ip")
		     FORM(constant, "-8@#-16") FORM(memory, "-4@[r1]") FORM(offset, "-4@[sl, #-8]")
		     FORM(indexed, "-4@[sl, r0, lsl #2]") FORM(subtracted, "-4@[sl, -ip, lsl #2]")
		     FORM(unscaled, "2@[sl, ip]") FORM(moved, "-4@[r1, #4]!")
		     FORM(address, "4@#numbers+4")
		     FORM(mixed, "8f@d0 4@#.LC9 -4@r0")
		     : : "r"(pair), "r"(minus_two), "r"(two), "r"(base), "r"(last) : "memory");
#endif
}

int main(int argc, char **argv)
{
	struct parcel parcel = { "box", -300, 5000000000LL };

	/* BPF on older kernels reads only resident pages. */
	*(volatile int *)numbers = 10;
	total -= argc > 9;
	ship(&parcel, 3, 200, -7000000000LL);
	forms();
	return 0;
}
