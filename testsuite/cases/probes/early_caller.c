/* Its constructor reaches a mark of another file, whose own start-up code has not run yet. */
int restock(int count);

__attribute__((constructor)) static void early(void)
{
	restock('e');
}
