/* What the runtimes share about user memory that is valid, but not resident. */
#ifndef SP_PAGE_FAULTS_H
#define SP_PAGE_FAULTS_H

/* The most pages that one hit faults in. */
#define SP_MOST_RESTARTS 64

#define SP_STAND_INS " of user memory gave a stand-in, such as 0 or an address, because"
#define SP_ABSENT_PAGE_ADVICE "read it once the program has used it, as in a return probe"

#endif
