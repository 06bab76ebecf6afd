/* ARM instructions with conditions, in each place that needs another way of probing. */
int passes(int number);

__asm__(
"	.syntax unified\n"
"	.arm\n"
"	.type passes, %function\n"
"passes:\n"
"	cmp	r0, #2\n"
"after_comparison:\n"
"	moveq	r1, #1\n"
"among_conditions:\n"
"	movgt	r1, #2\n"
"	movlt	r1, #3\n"
"	mov	r2, r0\n"
"before_plain_code:\n"
"	addeq	r1, r1, #1\n"
"	tst	r0, #1\n"
"	mov	r3, #0\n"
"branch:\n"
"	bne	1f\n"
"	cmp	r0, #4\n"
"	mov	r3, r0\n"
"before_join:\n"
"	moveq	r1, #4\n"
"1:	cmp	r0, #1\n"
"	beq	at_join\n"
"	cmp	r0, #3\n"
"at_join:\n"
"	subseq	r1, r1, #1\n"
"	cmp	r0, #9\n"
"	bhi	2f\n"
"	cmp	r0, #2\n"
"	bxvs	lr\n"
"	movlt	r1, #5\n"
"between_joins:\n"
"	movge	r1, #6\n"
"2:	cmp	r0, #4\n"
"	mov	r3, #1\n"
"leaving:\n"
"	bxeq	lr\n"
"	bx	lr\n"
"	.size passes, . - passes\n");

int main(void)
{
	int sum = 0;

	for (int number = 0; number < 5; number++)
		sum += passes(number);
	return sum != 10;
}
