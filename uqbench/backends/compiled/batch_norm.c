/* The passes of relu(BatchNorm(h) + skip) over activations [pixels, channels]. */

#include "matrices.h"

#define BLOCK 128 /* pixels summed before they join the total, which limits the rounding */
#define TERM(k) AT(terms + k * channels + c)

typedef struct {
    int64_t pixels, channels, rectifies;
} Sizes;

/* With u = a - terms[0] and v = b - terms[1], add u to totals[0] and u v to totals[1].
   Unless `gate` is null, a counts as zero where the gate is, and is written so to `gated`. */
void sums(const Sizes *sizes, const float *a, const float *b, const float *terms, const float *gate,
          float *gated, float *totals) {
    const int64_t pixels = sizes->pixels, channels = sizes->channels;
    for (int64_t first = 0; first < pixels; first += BLOCK)
        for (int64_t c = 0; c < channels; c += LANES) {
            floats plain = {0}, products = {0};
            for (int64_t i = first; i < first + BLOCK && i < pixels; i++) {
                int64_t at = i * channels + c;
                floats u = AT(a + at) - TERM(0);
                if (gate) AT(gated + at) = u = (floats)((AT(gate + at) != 0) & (ints)u);
                plain += u;
                products += u * (AT(b + at) - TERM(1));
            }
            AT(totals + c) += plain;
            AT(totals + channels + c) += products;
        }
}

/* result = (a - terms[0]) terms[1] + terms[2], plus b terms[3] unless b is null. It may be b. */
void combine(const Sizes *sizes, const float *a, const float *b, const float *terms,
             float *result) {
    const int64_t pixels = sizes->pixels, channels = sizes->channels, rectifies = sizes->rectifies;
    EACH(i, pixels) for (int64_t c = 0; c < channels; c += LANES) {
        int64_t at = i * channels + c;
        floats value = (AT(a + at) - TERM(0)) * TERM(1) + TERM(2);
        if (b) value += AT(b + at) * TERM(3);
        AT(result + at) = rectifies ? relu(value) : value;
    }
}
