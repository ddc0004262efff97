/* The product of small matrices, for the convolutions of images that have their channels last. */

#include "vectors.h"

#define ROWS (LANES / 2) /* ROWS x PARTS sums fill eight registers */
#define PARTS (16 / LANES)
#define AT(pointer) (*(floats *)(pointer))

/* Add the product of a [ROWS, inner], with the given strides, and 16 columns of b [inner, n]. */
INLINE void accumulate(floats sums[ROWS][PARTS], int64_t inner, int64_t n, const float *a,
                       int64_t a_row, int64_t a_column, const float *b) {
    EACH(k, inner) UNROLLED(r, ROWS) UNROLLED(p, PARTS)
        sums[r][p] += a[r * a_row + k * a_column] * AT(b + k * n + p * LANES);
}

/* c [m, n] becomes a b, or grows by it. m is a multiple of ROWS, and n of 16. */
INLINE void multiply(int64_t m, int64_t inner, int64_t n, const float *a, int64_t a_row,
                     int64_t a_column, const float *b, float *c, int grow) {
    for (int64_t j = 0; j < n; j += 16) for (int64_t i = 0; i < m; i += ROWS) {
        floats sums[ROWS][PARTS] = {0};
        if (grow) UNROLLED(r, ROWS) UNROLLED(p, PARTS)
            sums[r][p] = AT(c + (i + r) * n + j + p * LANES);
        accumulate(sums, inner, n, a + i * a_row, a_row, a_column, b + j);
        UNROLLED(r, ROWS) UNROLLED(p, PARTS) AT(c + (i + r) * n + j + p * LANES) = sums[r][p];
    }
}

/* As in torch, a NaN stays. */
INLINE floats relu(floats value) { return (floats)(~(value < 0) & (ints)value); }
