/* A library with a thread-local variable, and with calls of its own. */
__thread int shelved = 100;

__attribute__((noipa)) static int tally(int count) { return shelved += count; }

int shelve(int count) { return tally(count) + 1; }
