/* A histogram as text. */
#include "core/values/arithmetic.h"
#include "core/maps/histogram.h"

#define BAR_WIDTH 50
#define MARGIN 2	/* empty rows shown next to a row that is not */

struct chart {
	struct sp_histogram shape;
	const char *counts;
	int first;
	int last;
	int label_width;
	int count_width;
	u64 scale;	/* values for each @ */
};

static u64 count_of(const struct chart *chart, int bucket)
{
	u64 count;

	__builtin_memcpy(&count, chart->counts + bucket * sizeof(count), sizeof(count));
	return count;
}

/* '<' or '>' for a bucket of values out of range, else 0. */
static char mark_of(const struct chart *chart, int bucket)
{
	if (!chart->shape.width)
		return 0;
	return bucket == 0 ? '<' : bucket == chart->shape.buckets - 1 ? '>' : 0;
}

static s64 label_of(const struct chart *chart, int bucket)
{
	const struct sp_histogram *shape = &chart->shape;
	char mark = mark_of(chart, bucket);

	if (shape->width)
		return shape->low + (u64)shape->width * (bucket - 1 + (mark == '<') - (mark == '>'));
	if (bucket < SP_ZERO_BUCKET)
		return -(1ULL << (SP_ZERO_BUCKET - 1 - bucket));
	return bucket == SP_ZERO_BUCKET ? 0 : 1ULL << (bucket - SP_ZERO_BUCKET - 1);
}

static int width_of(s64 number)
{
	u64 rest = sp_magnitude(number);
	int width = 1 + (number < 0);

	while ((rest = sp_unsigned_quotient(rest, 10)))
		width++;
	return width;
}

static int larger(int a, int b)
{
	return a > b ? a : b;
}

static bool is_near_values(const struct chart *chart, int bucket)
{
	int near;

	for (near = larger(bucket - MARGIN, 0); near <= bucket + MARGIN; near++)
		if (near < chart->shape.buckets && count_of(chart, near))
			return true;
	return false;
}

/* Buckets of negative logarithms, and those out of range, are no part of the margin. */
static bool may_be_margin(const struct chart *chart, int bucket, int direction)
{
	if (bucket < 0 || bucket >= chart->shape.buckets || mark_of(chart, bucket))
		return false;
	return chart->shape.width || direction > 0 || bucket != SP_ZERO_BUCKET - 1;
}

static void choose_rows(struct chart *chart)
{
	u64 highest = 0;
	int i;

	for (i = 0; i < chart->shape.buckets; i++) {
		u64 count = count_of(chart, i);

		if (!count)
			continue;
		if (!highest)
			chart->first = i;
		chart->last = i;
		if (count > highest)
			highest = count;
	}
	for (i = 0; i < MARGIN; i++) {
		chart->first -= may_be_margin(chart, chart->first - 1, -1);
		chart->last += may_be_margin(chart, chart->last + 1, 1);
	}
	chart->scale = highest ? sp_unsigned_quotient(highest - 1, BAR_WIDTH) + 1 : 1;
	chart->count_width = width_of(highest);
}

/* As in SystemTap, a linear chart leaves room for labels from `low` to a step past its last row. */
static void choose_label_width(struct chart *chart)
{
	const struct sp_histogram *shape = &chart->shape;
	s64 top = shape->width ? shape->low : label_of(chart, chart->first);
	s64 bottom = shape->width ? (s64)(shape->low + (u64)shape->width * chart->last) :
				    label_of(chart, chart->last);

	chart->label_width = larger(sizeof("value") - 1,
				    larger(width_of(top) + (mark_of(chart, chart->first) == '<'),
					   width_of(bottom) + (mark_of(chart, chart->last) == '>')));
}

static bool put_number(struct sp_sink *sink, s64 number)
{
	const union sp_value value = { .number = number };

	return sp_format(sink, "%d", &value);
}

static bool draw_row(struct sp_sink *sink, const struct chart *chart, int bucket)
{
	s64 label = label_of(chart, bucket), count = count_of(chart, bucket);
	int bar = sp_unsigned_quotient(count, chart->scale);
	char mark = mark_of(chart, bucket);

	return sp_repeat(sink, ' ', chart->label_width - width_of(label) - !!mark) &&
	       sp_repeat(sink, mark, !!mark) && put_number(sink, label) &&
	       sink->write(sink, " |", 2) && sp_repeat(sink, '@', bar) &&
	       sp_repeat(sink, ' ', BAR_WIDTH - bar + 1 + chart->count_width - width_of(count)) &&
	       put_number(sink, count) && sink->write(sink, "\n", 1);
}

static bool draw_heading(struct sp_sink *sink, const struct chart *chart)
{
	return sp_repeat(sink, ' ', chart->label_width - 5) && sink->write(sink, "value |", 7) &&
	       sp_repeat(sink, '-', BAR_WIDTH) && sink->write(sink, " count\n", 7);
}

static bool draw_gap(struct sp_sink *sink, const struct chart *chart)
{
	return sp_repeat(sink, ' ', chart->label_width) && sink->write(sink, " ~\n", 3);
}

bool sp_draw_histogram(struct sp_sink *sink, struct sp_str blob)
{
	struct chart chart = { .counts = blob.text + sizeof(chart.shape) };
	bool in_gap = false;
	int bucket;

	if (blob.length < sizeof(chart.shape))
		return true;
	__builtin_memcpy(&chart.shape, blob.text, sizeof(chart.shape));
	if ((u64)chart.shape.buckets > SP_MAX_BUCKETS ||
	    (u64)chart.shape.buckets > (blob.length - sizeof(chart.shape)) / sizeof(u64))
		return true;
	choose_rows(&chart);
	choose_label_width(&chart);
	if (!draw_heading(sink, &chart))
		return false;
	for (bucket = chart.first; bucket <= chart.last; bucket++) {
		bool is_shown = is_near_values(&chart, bucket);

		if (is_shown && in_gap && !draw_gap(sink, &chart))
			return false;
		if (is_shown && !draw_row(sink, &chart, bucket))
			return false;
		in_gap = !is_shown;
	}
	return sink->write(sink, "\n", 1);
}
