/* The ways of spelling an address. The tapsets backtraces.stp and symbols.stp have these numbers. */
#ifndef SP_NAME_STYLES_H
#define SP_NAME_STYLES_H

enum sp_name_style {
	SP_STYLE_ADDRESS,	/* 0x4004f6 */
	SP_STYLE_BRIEF,		/* main+0x16 */
	SP_STYLE_SIMPLE,	/* main+0x16 [ls] */
	SP_STYLE_DATA,		/* main+0x16/0x40 [/bin/ls] */
	SP_STYLE_FULL,		/*  0x4004f6 : main+0x16/0x40 [/bin/ls] */
	SP_STYLE_FULL_WITH_LINE,/*  0x4004f6 : main+0x16/0x40 at /src/ls.c:7 [/bin/ls] */
	SP_STYLE_SYMBOL,	/* main */
	SP_STYLE_MODULE,	/* /bin/ls */
	SP_STYLE_FILE,		/* /src/ls.c */
	SP_STYLE_LINE,		/* 7 */
	SP_STYLE_FILE_AND_LINE,	/* /src/ls.c:7 */
};

#endif
