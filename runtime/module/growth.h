#ifndef SP_GROWTH_H
#define SP_GROWTH_H

void sp_prepare_growth(void);
/* After the last handler, and before the arrays are freed. */
void sp_stop_growth(void);

#endif
